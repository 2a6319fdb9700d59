/* A count of the host's memory that several threads draw on. It allocates nothing. */
#ifndef TKD_PROTO_UTIL_RATION_H
#define TKD_PROTO_UTIL_RATION_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

struct host_pool {
    _Atomic uint64_t used;
    uint64_t limit;
};

/* What one piece of work has drawn, for whichever thread is doing it. */
struct ration {
    struct host_pool *pool; /* NULL for no limit. */
    uint64_t most;          /* That it may take; 0 for the whole pool. */
    uint64_t taken;
    uint64_t wanted; /* In all, when it was last refused; or 0. */
};

/* `ration` may be NULL, for no limit. */
static inline bool ration_take(struct ration *ration, uint64_t bytes)
{
    if (!ration || !ration->pool)
        return true;
    struct host_pool *pool = ration->pool;
    uint64_t used = atomic_load(&pool->used);
    bool greedy = ration->most && bytes > ration->most - ration->taken;
    do {
        if (greedy || bytes > pool->limit || used > pool->limit - bytes) {
            ration->wanted = ration->taken + bytes;
            return false;
        }
    } while (!atomic_compare_exchange_weak(&pool->used, &used, used + bytes));
    ration->taken += bytes;
    return true;
}

/* Gives back all that was taken. */
static inline void ration_return(struct ration *ration)
{
    if (!ration || ration->taken == 0)
        return;
    atomic_fetch_sub(&ration->pool->used, ration->taken);
    ration->taken = 0;
}

#endif
