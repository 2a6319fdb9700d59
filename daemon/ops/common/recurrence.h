/* Walking along sequences with a state: what Scan, the recurrent layers and linear attention share.
 */
#ifndef TKD_OPS_COMMON_RECURRENCE_H
#define TKD_OPS_COMMON_RECURRENCE_H

#include "walk/call.h"

enum {
    MAX_TURNS = 250000, /* Of a loop, and steps of a sequence. */
};

struct recurrence {
    struct call *call;
    int state_count, sequence_count, result_count;
    /* The first states, then one or more equally long sequences, with time as their first axis. */
    struct value **inputs;
    /* So many steps are unrolled. Longer sequences replay a segment of that many. */
    int unroll;
    /* From the states and an item of each sequence, gives the next states and the results. */
    struct value **(*step)(const struct recurrence *recurrence, struct value **inputs);
    const void *context;
};

/* The last states, then each result stacked along a new first axis. May use call_repeat(). */
struct value **recur(const struct recurrence *recurrence);

/* Zeros for `count` items like this one, along a new first axis, that v_scatter_into() can fill. */
struct value *empty_stack(struct value *item, int64_t count);
/* Writes `items` into a stack from the int32 scalar `start` on. */
void stack_put(struct value *stack, struct value *start, struct value *items);

/*
 * For each `time`, the one that takes its place when a sequence of `length` runs backwards.
 * Padding stays where it is.
 */
struct value *reversed_time(struct value *time, struct value *length);

#endif
