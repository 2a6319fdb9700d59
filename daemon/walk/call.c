/* A node's inputs and outputs, as its lowering function gets at them. */
#include "walk/call.h"

#include <stdio.h>

struct value *call_input(const struct call *call, int index)
{
    return index < call->input_count ? call->inputs[index] : NULL;
}

void call_output(struct call *call, int index, struct value *value)
{
    if (index < call->output_count && value)
        call->outputs[index] = value;
}

int call_axis(const struct call *call, int64_t axis, int rank)
{
    if (axis < -rank || axis >= rank) {
        /* ONNX Runtime seldom looks at the axis of a scalar or of an empty tensor. */
        const struct value *x = call_input(call, 0);
        bool moot = rank == 0 || (x && v_count(x) == 0);
        lower_fail(call->lowering, moot ? call->off_spec : STATUS_INVALID_ARGUMENT,
                   "axis %" PRId64 " is out of range for rank %d", axis, rank);
    }
    return (int)(axis < 0 ? axis + rank : axis);
}

struct ints call_read_ints(struct call *call, struct value *value)
{
    if (!value)
        return (struct ints){0};
    v_expect(value, INTEGERS | BOOLS, "sizes, axes and counts");
    value = call_read(call, value);
    int count = (int)v_count(value);
    int64_t *items = LOWER_NEW(call->lowering, int64_t, count);
    for (int i = 0; i < count; i++)
        items[i] = v_element(value, i).i;
    return (struct ints){count, items};
}

struct floats call_read_floats(struct call *call, struct value *value)
{
    if (!value)
        return (struct floats){0};
    value = call_read(call, value);
    int count = (int)v_count(value);
    double *items = LOWER_NEW(call->lowering, double, count);
    for (int i = 0; i < count; i++) {
        union scalar item = v_element(value, i);
        items[i] = dtype_is_float(value->dtype) ? item.f : (double)item.i;
    }
    return (struct floats){count, items};
}

static struct value *single(const struct call *call, struct value *value)
{
    REQUIRE(call, value, "an input that is needed here was omitted");
    REQUIRE_BY_SPEC(call, v_count(value) == 1, "expected one number, not shape %s",
                    shape_text(&value->shape).text);
    return value;
}

int64_t call_read_int(struct call *call, struct value *value)
{
    return call_read_ints(call, single(call, value)).items[0];
}

double call_read_float(struct call *call, struct value *value)
{
    return call_read_floats(call, single(call, value)).items[0];
}

struct node_text node_text(const struct graph *graph, const struct block *block, int index)
{
    const struct node *node = &block->nodes[index];
    struct node_text result;
    if (!graph->is_model)
        (void)snprintf(result.text, sizeof result.text, "%.60s", node->op);
    else if (node->name[0])
        (void)snprintf(result.text, sizeof result.text, "node \"%.120s\" (%.60s)", node->name,
                       node->op);
    else
        (void)snprintf(result.text, sizeof result.text, "node %d (%.60s)", index, node->op);
    return result;
}

enum status off_spec_status(const struct graph *graph)
{
    return graph->is_model ? STATUS_UNSUPPORTED : STATUS_INVALID_ARGUMENT;
}
