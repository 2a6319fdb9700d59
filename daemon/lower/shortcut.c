/*
 * Some fast lowerings subtract, or multiply by zeros that the definition does not have. They are
 * right only while everything stays finite. The device checks that beside the work, so nothing
 * waits for it; a request that fails the check runs the segment again, planned without shortcuts.
 */
#include <math.h>

#include "lower/build.h"

enum {
    HEADROOM = 16 /* A shortcut may add up this many sums of products. */
};

bool v_may_take_shortcut(const struct value *x)
{
    return !x->lowering->options.plain || !dtype_is_float(x->dtype);
}

/* At least 1, and at least any signed sum of the elements. */
static struct value *bound_of(struct value *x)
{
    struct value *sizes = v_unary(OP_ABS, v_cast(x, DTYPE_FLOAT32));
    /* In the order of memory, which takes the fewest dispatches. */
    sizes = value_of(x->lowering, sizes->view.storage, DTYPE_FLOAT32, SHAPE(v_count(x)));
    return v_with(OP_ADD, v_reshape(v_reduce(OP_ADD, sizes, AXIS(0)), SCALAR_SHAPE), 1);
}

struct value *v_assume_finite(struct value *x, struct value *weights)
{
    struct lowering *lowering = weights->lowering;
    struct value *bound = v_with(OP_MUL, bound_of(weights), HEADROOM);
    if (x)
        bound = v_mul(bound, bound_of(x));
    /* Copied, since a check on the host would fail the request. */
    struct value *finite = v_with(OP_LESS, v_copy(bound), INFINITY);
    struct value *zero = v_check_range(v_cast(v_unary(OP_NOT, finite), DTYPE_INT32), 0, 0, "");
    lowering->faults[lowering->fault_count - 1].wants_plain = true;
    return v_cast(zero, weights->dtype);
}
