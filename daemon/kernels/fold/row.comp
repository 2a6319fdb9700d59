// Softmax and the norms: folds each row once or twice, and then stores a result for each element.
// Each pass computes its terms anew, from loads that the cache still holds.
//
// If CLUSTERED, 2^CLUSTER_BITS neighbouring invocations take turns along a row, and each of them
// ends a pass with the same total.

int member = 0, cluster = 1;

#define FOR_EACH_STEP for (int next = member; next < STEPS; next += cluster)

#if HAS_LANES
#define BY_LANE(F, a, b) VALUE(F(a.x, b.x), F(a.y, b.y), F(a.z, b.z), F(a.w, b.w))
#define OF_LANES(F, a) F(F(a.x, a.y), F(a.z, a.w))
#else
#define BY_LANE(F, a, b) F(a, b)
#define OF_LANES(F, a) a
#endif

#if CLUSTERED
shared float totals[GROUP_SIZE];

// A tree. In a round the members that read write only their own place, which no other reads.
#define OF_CLUSTER(F, total) \
    totals[IN_GROUP] = total; \
    shared_barrier(); \
    for (int apart = cluster >> 1; apart > 0; apart >>= 1) { \
        if (member < apart) \
            totals[IN_GROUP] = F(totals[IN_GROUP], totals[IN_GROUP + apart]); \
        shared_barrier(); \
    } \
    total = totals[IN_GROUP - member]; \
    shared_barrier();
#else
#define OF_CLUSTER(F, total)
#endif

#define PASS(F, identity, term, take) \
    { \
        VALUE own = identity; \
        FOR_EACH_STEP { \
            locate_step(next); \
            VALUE terms = term(); \
            own = BY_LANE(F, own, terms); \
        } \
        float total = OF_LANES(F, own); \
        OF_CLUSTER(F, total) \
        take(total); \
    }

void compute_row(int row, bool stores)
{
    locate_outer(row);
#ifdef PRIOR_FOLD
    PASS(PRIOR_FOLD, PRIOR_IDENTITY, prior_term, take_prior)
#endif
    PASS(FOLD, IDENTITY, term, take_folded)
    if (!stores)
        return;
    FOR_EACH_STEP {
        locate_step(next);
        finish();
    }
}

void compute()
{
#if CLUSTERED
    int item = start();
    cluster = 1 << CLUSTER_BITS;
    member = item & (cluster - 1);
    // All must reach each barrier, so those past the last row repeat its folds.
    compute_row(min(item, ITEMS - 1) >> CLUSTER_BITS, item < ITEMS);
#else
    FOR_EACH_ITEM(item)
        compute_row(item, true);
#endif
}
