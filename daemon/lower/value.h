/*
 * Tensors while a graph is lowered, and everything that ops can do with them.
 *
 * A value is a strided view, so reshaping, slicing, transposing and broadcasting cost nothing.
 * The other functions add primitives, which the planner fuses: a chain of small calls here is one
 * kernel, and what depends on weights alone is computed once. Where all operands are known to the
 * host and the result is tiny, it is computed at once.
 *
 * Values never change. Empty ones are fine everywhere. Axes count from 0 and must be in range.
 * Wrong dtypes, shapes that do not fit together and sizes past the limits fail the request.
 */
#ifndef TKD_LOWER_VALUE_H
#define TKD_LOWER_VALUE_H

#include "ir/lowering.h"

struct value {
    struct lowering *lowering;
    enum dtype dtype;
    struct shape shape;
    struct view view;
    struct container *container; /* NULL for a tensor; see container.h. */
};

static inline int64_t v_count(const struct value *x)
{
    return shape_count(&x->shape);
}

/* The product of the dimensions from `first` up to, and without, `end`. */
int64_t v_extent(const struct value *x, int first, int end);
/* Fails unless the dtype is in the set. `what` names the value, as in "the indices". */
void v_expect(const struct value *x, enum dtype_set set, const char *what);
/* What two shapes broadcast to, by NumPy's rule. */
struct shape v_broadcast_shape(struct lowering *lowering, struct shape a, struct shape b);

/* ---- Sources (source.c) ---- */

/* Scalars. Their values are uniforms, so they cause no compilation. */
struct value *v_number(struct lowering *lowering, enum dtype dtype, double number);
struct value *v_integer(struct lowering *lowering, enum dtype dtype, int64_t number);
struct value *v_like(const struct value *x, double number);
/* Vectors, copied. */
struct value *v_integers(struct lowering *lowering, enum dtype dtype, const int64_t *items,
                         int64_t count);
struct value *v_numbers(struct lowering *lowering, enum dtype dtype, const double *items,
                        int64_t count);
/* The data must last as long as the lowering. */
struct value *v_tensor(struct lowering *lowering, const struct tensor *tensor);
/* int32 0, 1, 2 ..., which takes no memory. */
struct value *v_iota(struct lowering *lowering, int64_t count);
/* The same along `axis` of a tensor of `rank` whose other dimensions are 1. */
struct value *v_coordinate(struct lowering *lowering, int rank, int axis, int64_t count);
/* uint32 [2], which each request brings to each segment. Two fresh ones are unrelated. */
struct value *v_entropy(struct lowering *lowering, enum entropy kind);

/* Whether the host knows the elements now. call_read() gets them in any case. */
bool v_known(const struct value *x);
/* Of a known value, counted in row-major order. */
union scalar v_element(const struct value *x, int64_t index);

/* ---- Views (view.c) ---- */

/* Copies only if no strides can express the new shape. */
struct value *v_reshape(struct value *x, struct shape shape);
struct value *v_flatten(struct value *x);
/* As [before, x[axis], after]. */
struct value *v_around(struct value *x, int axis);
/* Dimension i of the result is dimension order[i] of x. */
struct value *v_permute(struct value *x, const int *order);
struct value *v_move_axis(struct value *x, int from, int to);
struct value *v_unsqueeze(struct value *x, int axis);
/* Position `index` of the axis, which goes. */
struct value *v_select(struct value *x, int axis, int64_t index);
/* `count` positions from `start`, `step` apart. They must all exist. */
struct value *v_slice(struct value *x, int axis, int64_t start, int64_t count, int64_t step);
struct value *v_flip(struct value *x, int axis);
/* Broadcasts to exactly `shape`. */
struct value *v_expand(struct value *x, struct shape shape);
/* Where two axes of one size agree. The second goes. */
struct value *v_diagonal(struct value *x, int axis, int other);
/* Sliding windows: `axis` counts those that fit whole, and a new last axis walks within one. */
struct value *v_windows(struct value *x, int axis, int64_t size, int64_t stride, int64_t dilation);
/*
 * The same memory as elements of another dtype, lowest bits first along the last axis (words.c).
 * NULL for a request's tensor, for one that the device holds widened, and if no view can say it.
 */
struct value *v_reinterpret(struct value *x, enum dtype dtype);

/* ---- Element by element, with broadcasting (map.c); ir/scalar.h has the ops ---- */

struct value *v_unary(enum scalar_op op, struct value *x);
/* Both of one dtype. Integers wrap. */
struct value *v_binary(enum scalar_op op, struct value *a, struct value *b);
/* v_binary() with a number of x's dtype on the right. */
struct value *v_with(enum scalar_op op, struct value *x, double number);
struct value *v_where(struct value *condition, struct value *then, struct value *otherwise);
/* Floats truncate toward 0, integers wrap, and what is not 0 is true. Widening is free. */
struct value *v_cast(struct value *x, enum dtype dtype);
/* Floats as a narrow float, or whole ones as integers. What is out of range goes to its end. */
struct value *v_saturate(struct value *x, enum dtype dtype);
/* Between dtypes of 32 bits, or of 64. */
struct value *v_bitcast(struct value *x, enum dtype dtype);
/* Any integer as int32, saturating. Pass indices and bounds through it before any arithmetic. */
struct value *v_index(struct value *x);
/* v_index(x), and fails the request with "WHAT 7 is outside [LOW, HIGH]" if an element is. */
struct value *v_check_range(struct value *x, int64_t low, int64_t high, const char *what);

static inline struct value *v_real(struct value *x)
{
    return v_cast(x, real_dtype(x->dtype));
}

static inline struct value *v_add(struct value *a, struct value *b)
{
    return v_binary(OP_ADD, a, b);
}

static inline struct value *v_sub(struct value *a, struct value *b)
{
    return v_binary(OP_SUB, a, b);
}

static inline struct value *v_mul(struct value *a, struct value *b)
{
    return v_binary(OP_MUL, a, b);
}

static inline struct value *v_div(struct value *a, struct value *b)
{
    return v_binary(OP_DIV, a, b);
}

static inline struct value *v_clamp(struct value *x, double low, double high)
{
    return v_with(OP_MIN, v_with(OP_MAX, x, low), high);
}

/* ---- Moving elements (copy.c, lookup.c, pad.c) ---- */

/* Row-major without gaps; x itself if it is so already. */
struct value *v_contiguous(struct value *x);
/* The same, in device memory of its own, so that nothing of x is known to the host. */
struct value *v_copy(struct value *x);
struct value *v_concat(struct value *const *parts, int count, int axis);

/*
 * x at computed positions. `indices` has an entry for each axis of x: NULL to walk that axis as
 * usual, or int32 positions along it, which are clamped. Indexed axes count as size 1, and then x
 * and all the indices broadcast together, at x's rank.
 */
struct value *v_lookup(struct value *x, struct value *const *indices);
/* x[:axis] + indices[batch_dims:] + x[axis + 1:], for int32 indices, which are clamped. */
struct value *v_gather(struct value *x, int axis, struct value *indices, int batch_dims);
/*
 * Writes `updates` into `target` at the int32 positions `index` along `axis`, dropping those out of
 * range. `index` broadcasts to `updates`, whose other axes match the target's. No two updates may
 * collide. This alone changes a value: the target comes from v_copy(), or was carried by
 * call_repeat(), and nothing in this segment has read it yet.
 */
void v_scatter_into(struct value *target, int axis, struct value *index, struct value *updates);

enum border {
    BORDER_CONSTANT,
    BORDER_EDGE,
    BORDER_REFLECT,   /* Without the edge itself. */
    BORDER_SYMMETRIC, /* With it. */
    BORDER_WRAP,
};

/* Of any width. Negative widths crop first. `fill` is a scalar, or NULL for 0. */
struct value *v_pad(struct value *x, const int64_t *before, const int64_t *after,
                    enum border border, struct value *fill);

/* ---- Folds by OP_ADD, OP_MUL, OP_MIN or OP_MAX (reduce.c, scan.c, sort.c) ---- */

#define AXIS(axis) (1U << (axis))

/* Over a set of AXIS() bits, which stay with size 1. An empty fold gives the op's identity. */
struct value *v_reduce(enum scalar_op op, struct value *x, unsigned axes);
/*
 * float32 [2]: the most of -x and of x over all its floats, and at least 0. A NaN makes one of them
 * NaN. Whatever computes x finds them on its way, so they take no pass of their own.
 */
struct value *v_peaks(struct value *x);
/* Removes axes of size 1. */
struct value *v_squeeze(struct value *x, unsigned axes);

enum scan_flags {
    SCAN_EXCLUSIVE = 1,
    SCAN_REVERSE = 2,
};

struct value *v_scan(enum scalar_op op, struct value *x, int axis, unsigned flags);

/* The int32 positions that put the last axis in order; stable, and NaN is the largest. */
struct value *v_argsort(struct value *x, bool descending);
/* The first k of those, which must exist, for much less work (select.c). */
struct value *v_top_k(struct value *x, int64_t k, bool descending);
/*
 * Folds row i of x [n, width] into row ids[i] of a result [segments, width], in a fixed order.
 * Rows with ids out of range are dropped, and segments without rows give the op's identity.
 */
struct value *v_segment_fold(enum scalar_op op, struct value *x, struct value *ids,
                             int64_t segments);
/* int32 [segments]: the last i with ids[i] equal to each segment, or -1. */
struct value *v_segment_last(struct value *ids, int64_t segments);

/* ---- Windows over the spatial axes of [n, c, spatial...] (window.c) ---- */

/* Along one axis: tap k of window i is at i * stride + k * dilation - before, or in the padding. */
struct sliding {
    int64_t count, size, stride, dilation, before;
};

/* As [n, c, windows..., taps...]. `along` has an entry for each spatial axis, `fill` as above. */
struct value *v_padded_windows(struct value *x, const struct sliding *along, struct value *fill);
/* Folds each window, padded with the op's identity. `weights` [1, c, taps...] or NULL scale it. */
struct value *v_fold_windows(enum scalar_op op, struct value *x, struct value *weights,
                             const struct sliding *along);

/* ---- Sums of products, for floats and integers (matmul.c, convolve.c) ---- */

/* [..., m, k] by [..., k, n]. The leading axes broadcast. */
struct value *v_matmul(struct value *a, struct value *b);

enum {
    MAX_SPATIAL = 3
};

struct convolution {
    int64_t groups;
    int64_t strides[MAX_SPATIAL], dilations[MAX_SPATIAL];
    int64_t before[MAX_SPATIAL], after[MAX_SPATIAL]; /* Zero padding; negative crops. */
};

/* [n, c, spatial...] with [m, c / groups, kernel...]. Most results lie channels-last in memory. */
struct value *v_convolve(struct value *x, struct value *weights, const struct convolution *asked);

/* ---- Shortcuts, which are right only for finite numbers (shortcut.c) ---- */

/* False for floats once the request has broken an assumption. */
bool v_may_take_shortcut(const struct value *x);
/*
 * A scalar 0, which the shortcut must add to its result. If sums of products of these floats could
 * be infinite or NaN, computing it has the segment planned and run again. `x` may be NULL.
 */
struct value *v_assume_finite(struct value *x, struct value *weights);

#endif
