// A running fold along one line, or one chunk of a long line, starting from its seed.
// An invocation walks one line, or four neighbouring ones. With LANES_ALONG_RUN it instead takes
// four terms of its one line at a time.
//
// With LOCKSTEP the group has a barrier after each term, so that llvmpipe goes through memory row by row.

#if LANES_ALONG_RUN
#define STEP 4
#define BEFORE(total, after) VALUE(total.w, after.xyz)

// Only the last lane of a total goes on.
VALUE fold_on(VALUE total, VALUE next)
{
    next.x = FOLD(total.w, next.x);
    next.y = FOLD(next.x, next.y);
    next.z = FOLD(next.y, next.z);
    next.w = FOLD(next.z, next.w);
    return next;
}
#else
#define STEP 1
#define BEFORE(total, after) total

VALUE fold_on(VALUE total, VALUE next) { return FOLD_LANES(total, next); }
#endif

void compute()
{
    int item = start();
#if LOCKSTEP
    item = min(item, ITEMS - 1); // All must reach each barrier, so those past the last repeat its work.
#else
    if (item >= ITEMS)
        return;
#endif
    locate_outer(item);

    VALUE total = seed();
#if KEYED
    int segment = key();
#endif
    for (INNER = 0; INNER < RUN_LENGTH; INNER += STEP) {
#if KEYED
        int previous = segment;
        segment = key();
        if (segment != previous)
            total = IDENTITY;
#endif
        VALUE after = fold_on(total, term());
        finish(EXCLUSIVE == 1 ? BEFORE(total, after) : after);
        total = after;
#if LOCKSTEP
        barrier();
#endif
    }
}
