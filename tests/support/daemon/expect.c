#include "support/daemon/expect.h"

#include <inttypes.h>

const char *op_difference(struct tensor actual, struct tensor expected)
{
    if (!tensor_difference(actual, expected, 0, 0))
        return NULL;
    return tensor_difference(actual, expected, 1e-4, 1e-5 * tensor_magnitude(&expected));
}

void expect_op(struct tensor expected, const char *op, const char *attrs,
               const struct tensor *inputs, size_t count)
{
    struct reply reply = wire_op(shared_wire, op, attrs, inputs, count);
    const char *trouble = *reply.message ? test_format("%s: %s", reply.code, reply.message)
                                         : op_difference(reply_output(reply, "0"), expected);
    ck_assert_msg(!trouble, "%s %s of %s %s and %zu more: %s", op, attrs ? attrs : "{}",
                  dtype_name(inputs->dtype), shape_text(&inputs->shape).text, count - 1, trouble);
}

void expect_scan(struct tensor x, struct scan scan)
{
    EXPECT_OP(reference_scan(x, scan), scan_op(scan), scan_attrs(scan), x);
}

void expect_pad(struct tensor x, const struct padding *padding)
{
    EXPECT_OP(reference_pad(x, padding), padding_op(padding), padding_attrs(padding, x.shape.rank),
              x);
}

void expect_gather(struct tensor x, struct tensor indices, int axis, int batch_dims)
{
    EXPECT_OP(reference_gather(x, indices, axis, batch_dims), "gather",
              test_format("{axis: %d, batch_dims: %d}", axis, batch_dims), x, indices);
}

void expect_segment_sum(struct tensor x, struct tensor ids, int64_t segments)
{
    EXPECT_OP(reference_segment_sum(x, ids, segments), "unsorted_segment_sum",
              test_format("{num_segments: %" PRId64 "}", segments), x, ids);
}
