// Folds terms over the serial dimensions, which are walked as RUNS runs along the last of them.
// An item is one result, or four neighbouring ones. With LANES_ALONG_RUN an invocation instead
// takes four terms of its one result at a time.
//
// With CLUSTERED, 2^CLUSTER_BITS neighbouring invocations take turns along each run, so that they read
// neighbouring memory, and then fold their totals in a tree.

#define STEP (1 + 3 * LANES_ALONG_RUN)

VALUE fold_runs(int member, int cluster)
{
    VALUE total = IDENTITY;
    for (int run = 0; run < RUNS; run++) {
        locate_run(run);
        for (INNER = member * STEP; INNER < RUN_LENGTH; INNER += cluster * STEP) {
            VALUE next = term();
            total = FOLD_LANES(total, next);
        }
    }
    return total;
}

void finish_lanes(VALUE total)
{
#if LANES_ALONG_RUN
    finish(FOLD(FOLD(total.x, total.y), FOLD(total.z, total.w)));
#else
    finish(total);
#endif
}

#if CLUSTERED
shared VALUE totals[GROUP_SIZE];

void compute()
{
    int item = start(), cluster = 1 << CLUSTER_BITS, member = item & (cluster - 1);
    VALUE total = IDENTITY;
    if (item < ITEMS) {
        locate_outer(item >> CLUSTER_BITS);
        total = fold_runs(member, cluster);
    }
    // Those that hand over their totals in one round write nothing in the next.
    for (int keepers = cluster >> 1; keepers > 0; keepers >>= 1) {
        if (member >= keepers && member < 2 * keepers)
            totals[IN_GROUP] = total;
        shared_barrier();
        if (member < keepers) {
            VALUE other = totals[IN_GROUP + keepers];
            total = FOLD_LANES(total, other);
        }
    }
    if (item < ITEMS && member == 0)
        finish_lanes(total);
}
#else
void compute()
{
    FOR_EACH_ITEM(item) {
        locate_outer(item);
        finish_lanes(fold_runs(0, 1));
    }
}
#endif
