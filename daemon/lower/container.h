/*
 * Values that are not tensors: sequences, and the empty optional. An optional that holds something
 * is simply that thing. Only the functions here take them.
 *
 * A sequence is a list of stacks: tensors whose first axis counts neighbouring items of one shape.
 * So its length and shapes are known to the host, and an even split is one view however long.
 */
#ifndef TKD_LOWER_CONTAINER_H
#define TKD_LOWER_CONTAINER_H

#include "lower/value.h"

enum {
    MAX_STACKS = 4096 /* Every pause records them all. */
};

struct container {
    bool is_sequence;
    int count;
    struct value **stacks; /* None has a first axis of 0. */
};

struct value *v_nothing(struct lowering *lowering);
/* Stacks without items are left out. The rest must have one dtype. */
struct value *v_sequence(struct lowering *lowering, struct value *const *stacks, int count);

static inline bool v_is_sequence(const struct value *x)
{
    return x->container && x->container->is_sequence;
}

static inline bool v_is_nothing(const struct value *x)
{
    return x->container && !x->container->is_sequence;
}

/* "a tensor", "a sequence" or "an empty optional". */
const char *v_kind_name(const struct value *x);
/* Returns x, or fails. `what` names it. */
struct value *v_expect_tensor(struct value *x, const char *what);

/* Positions count from 0 and must be in range. */
int64_t sequence_length(const struct value *sequence);
struct value *sequence_at(const struct value *sequence, int64_t position);
/* With `erased` items from `position` on left out, and the tensor `item`, if any, in their place.
 */
struct value *sequence_splice(const struct value *sequence, int64_t position, int64_t erased,
                              struct value *item);
/* The same items in fewer stacks, so that n turns of a loop that each add one leave log n. */
struct value *sequence_compact(const struct value *sequence);

#endif
