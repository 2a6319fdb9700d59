/* A count of the host's memory that several threads draw on. It allocates nothing. */
#ifndef TKD_PROTO_UTIL_RESERVATION_H
#define TKD_PROTO_UTIL_RESERVATION_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

struct host_pool {
    _Atomic uint64_t used;
    uint64_t limit;
};

/* What one piece of work has drawn, for whichever thread is doing it. */
struct reservation {
    struct host_pool *pool; /* NULL for no limit. */
    uint64_t most;          /* That it may take; 0 for the whole pool. */
    uint64_t taken;
    uint64_t wanted; /* In all, when it was last refused; or 0. */
};

/* `reservation` may be NULL, for no limit. */
static inline bool reservation_take(struct reservation *reservation, uint64_t bytes)
{
    if (!reservation || !reservation->pool)
        return true;
    struct host_pool *pool = reservation->pool;
    uint64_t used = atomic_load(&pool->used);
    bool greedy = reservation->most && bytes > reservation->most - reservation->taken;
    do {
        if (greedy || bytes > pool->limit || used > pool->limit - bytes) {
            reservation->wanted = reservation->taken + bytes;
            return false;
        }
    } while (!atomic_compare_exchange_weak(&pool->used, &used, used + bytes));
    reservation->taken += bytes;
    return true;
}

/* Gives back all that was taken. */
static inline void reservation_return(struct reservation *reservation)
{
    if (!reservation || reservation->taken == 0)
        return;
    atomic_fetch_sub(&reservation->pool->used, reservation->taken);
    reservation->taken = 0;
}

#endif
