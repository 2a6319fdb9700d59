/*
 * What ops must give, in the plainest C. Floats are summed as doubles, and integers wrap.
 * Arguments must be valid, and axes not negative.
 */
#ifndef TKD_TESTS_REFERENCE_H
#define TKD_TESTS_REFERENCE_H

#include "graph/tensor.h"

struct scan {
    int axis;
    bool product, exclusive, reverse;
};

enum border {
    BORDER_CONSTANT,
    BORDER_REFLECT,
    BORDER_SYMMETRIC,
};

struct padding {
    int64_t widths[MAX_RANK][2];
    enum border border;
    double value;
};

struct tensor reference_scan(struct tensor x, struct scan scan);
struct tensor reference_pad(struct tensor x, const struct padding *padding);
struct tensor reference_add_n(const struct tensor *inputs, size_t count);
struct tensor reference_gather(struct tensor x, struct tensor indices, int axis, int batch_dims);
struct tensor reference_segment_sum(struct tensor x, struct tensor ids, int64_t segments);
/* Of float32 matrices, or of equally many of each. */
struct tensor reference_matmul(struct tensor a, struct tensor b);

/* The same calls as the daemon takes them: an op's name, and attributes for wire_op(). */
const char *scan_op(struct scan scan);
const char *scan_attrs(struct scan scan);
const char *padding_op(const struct padding *padding);
const char *padding_attrs(const struct padding *padding, int rank);

#endif
