/* Runs an op on the shared daemon and compares the result with its reference. */
#ifndef TKD_TESTS_EXPECT_H
#define TKD_TESTS_EXPECT_H

#include "support/daemon/reference.h"
#include "support/daemon/tkd.h"
#include "support/tensors.h"

/* Floats may be off by 1e-4 of their value plus 1e-5 of the largest expected magnitude. */
const char *op_difference(struct tensor actual, struct tensor expected);

void expect_op(struct tensor expected, const char *op, const char *attrs,
               const struct tensor *inputs, size_t count);
#define EXPECT_OP(expected, op, attrs, ...)                        \
    expect_op(expected, op, attrs, (struct tensor[]){__VA_ARGS__}, \
              COUNT_OF(((struct tensor[]){__VA_ARGS__})))

void expect_scan(struct tensor x, struct scan scan);
void expect_pad(struct tensor x, const struct padding *padding);
void expect_gather(struct tensor x, struct tensor indices, int axis, int batch_dims);
void expect_segment_sum(struct tensor x, struct tensor ids, int64_t segments);

#endif
