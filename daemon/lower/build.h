/* How the functions of value.h make their primitives. Ops do not need this. */
#ifndef TKD_LOWER_BUILD_H
#define TKD_LOWER_BUILD_H

#include "lower/value.h"

enum {
    /* The host computes results up to this size, which is enough for shape arithmetic. */
    MAX_HOST_ELEMENTS = 64,
    /* The most that one invocation folds. Longer folds go in chunks, for the sake of parallel work
     * and of rounding, and because llvmpipe cuts loops short. */
    LONGEST_FOLD = 1024,
    /* The most that one group does. */
    LONGEST_ROW = 65536,
    LONGEST_COUNT = 4096, /* For count_at_once(), where nothing is rounded. */
};

/* The order of a tensor's axes in memory, outermost first. */
struct layout {
    int axes[MAX_RANK];
};

struct layout layout_row_major(void);
/* Results keep their operands' order, so that channels-last data stays so. */
struct layout layout_like(const struct value *x);

/* A row-major view of a whole storage. */
struct value *value_of(struct lowering *lowering, struct storage *storage, enum dtype dtype,
                       struct shape shape);
/* Room for a result, which primitives must then fill. */
struct value *value_new(struct lowering *lowering, enum dtype dtype, struct shape shape,
                        struct layout layout, bool on_host);
struct value *value_scalar(struct lowering *lowering, enum dtype dtype, union scalar scalar);
/* The identity of a fold of x. */
struct value *value_identity(enum scalar_op op, const struct value *x);
/* Whether the host should compute a result of `shape` from x. */
bool value_is_tiny(const struct value *x, struct shape shape);
/* Whether x has 64 bits only by a cast that is made as it is read. Nothing may write through it. */
bool value_is_widened(const struct value *x);
/* Whether x is a weight of narrow elements, or is computed from one element by element. */
bool is_packed_weight(const struct value *x);
/* x, or a copy if it is widened. */
struct value *value_as_stored(struct value *x);
/* Copies x into a view of the same shape. */
void value_assign(struct value *target, struct value *x);
/* x, or a copy with a border of zeros. Whatever computes x then writes it straight into place. */
struct value *value_framed(struct value *x, const int64_t *before, const int64_t *after,
                           struct layout layout);
/* x [n, c, spatial...] without any zeros that v_pad() put round its spatial axes. Adds up widths.
 */
struct value *value_unpadded(struct value *x, int64_t *before, int64_t *after);
/* x, rearranged if a fold over `axes` would reach further than a binding does. */
struct value *value_within_reach(struct value *x, unsigned axes);

/* A primitive that writes `out`, with an outer dimension for each axis of it. */
struct prim *prim_begin(enum prim_kind kind, const struct value *out);
void prim_set_fold(struct lowering *lowering, struct prim *prim, enum scalar_op op,
                   enum dtype dtype);
/* These three add an expression, and return its number. The first is a lookup with a `position`. */
int prim_read(struct prim *prim, const struct value *x, struct view view, const int *position);
int prim_load(struct prim *prim, const struct value *x);
int prim_apply(struct lowering *lowering, struct prim *prim, enum scalar_op op, enum dtype dtype,
               const int *args);
/*
 * Adds a load of x, which is not widened, whose axes are the first dimensions (window.c). `along`
 * has an entry for each, of size 0 for no windows; at most three may leave x. Each size above 1
 * adds a serial dimension.
 */
int prim_load_windows(struct prim *prim, struct value *x, const struct sliding *along,
                      union scalar fill);
/* What a load sees along the dimensions in `order`, as a value's axes. */
struct value *value_of_load(struct lowering *lowering, const struct prim *prim,
                            const struct expr *load, const int *order, int count);
/* Adds the primitive to the segment, or runs it now if its result is the host's. */
void prim_finish(struct lowering *lowering, struct prim *prim);

/* Adds the stages of a primitive that has a `long_fold`, which take its place (reduce.c). */
void lower_long_fold(const struct prim *prim);
/* The sums of integers along the last axis, which goes, in one primitive (reduce.c). */
struct value *count_at_once(struct value *x);

/*
 * Rows `at` of a v_scan() down the rows of x [n, width] that starts anew wherever the sorted
 * `keys` [n] change (scan.c). A negative position counts as 0.
 */
struct value *scan_by_key(enum scalar_op op, struct value *x, struct value *keys, struct value *at);

/*
 * Finishes a PRIM_MATMUL that has its dimensions (matmul.c). `left` is a load over them, and
 * `right` is [the outer dimensions, the serial ones, the column], as 3 axes.
 */
void contract(struct prim *prim, int left, const struct value *right);
/* Has a product with a `coding` read `words` [outer, columns, rows] as its RIGHT. */
void read_coded(struct prim *prim, const struct value *words);
/* v_matmul(), for a product that `convolves`. */
struct value *multiply(struct value *a, struct value *b, bool convolves);
/* With zeros at the end of an axis. */
struct value *value_padded_to_multiple(struct value *x, int axis, int64_t unit);
/* x, or a copy with zeros after its last axis, such that it can be read in aligned vec4s. */
struct value *value_in_vec4s(struct value *x);

/* The bits that the device stores for each element, as an unsigned integer (words.c). */
struct value *value_bits(struct value *x);
/* Packs those along the last axis in uint32, after filling it up to a multiple of `unit`. */
struct value *value_in_words(struct value *x, int bits, int64_t unit);
/* If x [1, rows, length] is all of a storage of the host, that; else NULL. */
struct tied_table *value_table(const struct value *x);

/* v_convolve() in fewer products, for a result of `shape` (winograd.c). */
bool suits_winograd(const struct value *weights, const struct convolution *how, struct shape shape);
struct value *convolve_winograd(struct value *x, struct value *weights,
                                const struct convolution *how, struct shape shape);

enum {
    /* The longest sum of one matmul kernel, well within llvmpipe's 65,535 turns of loops. */
    MAX_DEPTH = 65536
};

#endif
