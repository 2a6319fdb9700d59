/* Arguments that ops of many families take: dtypes, shapes, lists of axes and indices. */
#ifndef TKD_OPS_COMMON_ARGUMENTS_H
#define TKD_OPS_COMMON_ARGUMENTS_H

#include "walk/call.h"

/* An attribute that holds one of ONNX's TensorProto.DataType numbers. */
enum dtype attr_dtype(const struct call *call, const char *name, enum dtype otherwise);

/* A list that was the attribute `name` and later became an input. Empty if neither is given. */
struct ints call_list(struct call *call, const char *name, int input);
/* Fails if the shape is past the limits. */
struct shape call_checked_shape(const struct call *call, struct shape shape);
struct shape call_shape(const struct call *call, struct ints dims);

struct axes {
    int count;
    int items[MAX_RANK];
    unsigned set; /* Of AXIS() bits. */
};

/* Distinct axes of a tensor of `rank`, in the order given. */
struct axes call_axes(const struct call *call, struct ints list, int rank);
/* The same, but an empty list means the first `count`. */
struct axes call_axes_or_first(const struct call *call, struct ints list, int rank, int count);
/* AXIS() bits, from a list that may repeat an axis. */
unsigned call_axis_set(const struct call *call, struct ints list, int rank);

/* An input of one element as a scalar, or NULL if it is omitted. */
struct value *call_scalar(const struct call *call, int input, const char *what);
/* Whether the node names this output. */
bool has_output(const struct call *call, int index);
void call_expect_rank(const struct call *call, const struct value *x, int low, int high,
                      const char *what);

/* int32 positions along an axis of `size`. Negative ones count from the end; the rest must fit. */
struct value *checked_positions(struct value *indices, int64_t size);

#endif
