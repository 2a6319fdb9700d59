#include "walk/walk.h"

#include <assert.h>

#include "lower/build.h"
#include "lower/container.h"
#include "walk/checkpoint.h"

static struct value *slot_value(struct walk *walk, int id)
{
    if (id == NO_SLOT)
        return NULL;
    const struct constant *constant = walk->start->graph->slots[id].constant;
    if (constant && !walk->slots[id]) {
        walk->slots[id] = v_tensor(walk->lowering, &constant->tensor);
        walk->slots[id]->view.storage->constant = constant;
        walk->slots[id]->view.storage->packed_bits = own_packed_bits(constant->tensor.dtype);
    }
    return walk->slots[id];
}

static struct value **slot_values(struct walk *walk, const int *ids, int count)
{
    struct value **values = LOWER_NEW(walk->lowering, struct value *, count);
    for (int i = 0; i < count; i++)
        values[i] = slot_value(walk, ids[i]);
    return values;
}

static void check_kinds(const struct call *call, struct value **values, int count, const char *what)
{
    for (int i = 0; i < count && !call->takes_containers; i++)
        REQUIRE(call, !values[i] || !values[i]->container, "%s %d must be a tensor, not %s", what,
                i, v_kind_name(values[i]));
}

static void lower_node(struct walk *walk, struct walk_frame *frame)
{
    struct lowering *lowering = walk->lowering;
    const struct graph *graph = walk->start->graph;
    const struct node *node = lowering->node = &frame->block->nodes[frame->node];
    const struct op *op = walk->find_op(node);
    lowering->context =
        lower_format(lowering, "%s", node_text(graph, frame->block, frame->node).text);
    struct call call = {.lowering = lowering,
                        .node = node,
                        .opset = MAX(node->opset, OLDEST_OPSET),
                        .variant = op->variant,
                        .input_count = node->input_count,
                        .output_count = node->output_count,
                        .inputs = slot_values(walk, node->inputs, node->input_count),
                        .outputs = LOWER_NEW(lowering, struct value *, node->output_count),
                        .frame = frame,
                        .takes_containers = op->takes_containers,
                        .off_spec = off_spec_status(graph)};
    check_kinds(&call, call.inputs, call.input_count, "input");
    call_output(&call, 0, op->lower(&call));
    for (int i = 0; i < node->output_count; i++) {
        int id = node->outputs[i];
        if (id == NO_SLOT)
            continue;
        REQUIRE(&call, call.outputs[i] || graph->slots[id].last_use < 0,
                "there is no output %d with these inputs and attributes", i);
        walk->slots[id] = call.outputs[i];
    }
}

static struct value **lower_block(struct walk *walk, const struct block *block,
                                  struct value *const *inputs)
{
    struct walk_frame *frame = &walk->frames[walk->depth++];
    if (walk->restored == 0) {
        assert(inputs || block->input_count == 0);
        *frame = (struct walk_frame){walk, block};
        for (int i = 0; i < block->input_count; i++)
            if (block->inputs[i] != NO_SLOT)
                walk->slots[block->inputs[i]] = inputs[i];
    } else if (walk->restored == walk->depth) {
        walk->restored = 0;
    }
    while (frame->node < block->node_count) {
        lower_node(walk, frame);
        *frame = (struct walk_frame){walk, block, frame->node + 1};
    }
    walk->depth--;
    return slot_values(walk, block->outputs, block->output_count);
}

struct value **call_block(struct call *call, const struct block *block, struct value *const *inputs)
{
    const char *context = call->lowering->context;
    struct value **outputs = lower_block(call->frame->walk, block, inputs);
    call->lowering->context = context;
    call->lowering->node = call->node;
    check_kinds(call, outputs, block->output_count, "its graph's output");
    return outputs;
}

/* Row-major, and with its own dtype's format on the device. */
static struct value *as_stored(struct value *x)
{
    return value_is_widened(x) ? v_copy(x) : v_contiguous(x);
}

static noreturn void ask(struct call *call, struct value *value, int asked)
{
    struct walk *walk = call->frame->walk;
    if (dtype_is_float(value->dtype))
        value = v_real(value);
    walk->question = as_stored(value);
    walk->asked = asked;
    longjmp(walk->pause, 1);
}

struct value *call_read(struct call *call, struct value *value)
{
    int read = call->frame->reads++;
    if (v_count(value) > MAX_READ_ELEMENTS)
        lower_fail(call->lowering, STATUS_TOO_LARGE,
                   "a list of shape %s is past the limit of %d numbers",
                   shape_text(&value->shape).text, MAX_READ_ELEMENTS);
    if (v_known(value))
        return value;
    if (read >= MAX_READS)
        UNSUPPORTED(call, "it depends on more than %d values that are not constant", MAX_READS);
    if (!call->frame->answers[read])
        ask(call, value, read);
    struct value *answer = call->frame->answers[read];
    answer->dtype = value->dtype;
    if (!value_is_tiny(answer, answer->shape))
        return answer;
    *value = *answer; /* So that the next node to need it does not pause again. */
    return value;
}

/* A whole storage on the device, so that each turn of a loop looks like the one before. */
static struct value *hidden(struct value *x)
{
    if (x->container)
        return v_is_sequence(x) ? sequence_compact(x) : x;
    const struct storage *storage = x->view.storage;
    bool whole = !v_known(x) && x->view.offset == 0 && storage->count == v_count(x);
    return whole ? as_stored(x) : v_copy(x);
}

void call_repeat(struct call *call, struct value *const *carried, int count, struct value *signal)
{
    struct walk_frame *frame = call->frame;
    struct value **kept = LOWER_NEW(call->lowering, struct value *, count);
    for (int i = 0; i < count; i++)
        kept[i] = carried[i] ? hidden(carried[i]) : NULL;
    *frame = (struct walk_frame){frame->walk, frame->block, frame->node, .resumed = {kept, count}};
    ask(call, v_reshape(signal, SCALAR_SHAPE), ASKED_SIGNAL);
}

struct resumed call_resumed(const struct call *call)
{
    return call->frame->resumed;
}

bool call_is_nested(const struct call *call)
{
    return call->frame != call->frame->walk->frames;
}

static struct value **input_ports(struct walk *walk)
{
    int count = walk->start->graph->main.input_count;
    struct value **ports = LOWER_NEW(walk->lowering, struct value *, count);
    for (int i = 0; i < count; i++) {
        ports[i] = v_tensor(walk->lowering, &walk->start->inputs[i]);
        struct storage *storage = ports[i]->view.storage;
        storage->source = v_count(ports[i]) > 0 ? SOURCE_PORT : SOURCE_HOST;
        storage->port = i;
        if (storage->source == SOURCE_PORT && !walk->start->widened_inputs)
            storage->packed_bits = own_packed_bits(storage->dtype);
    }
    return ports;
}

static struct value *as_result(struct value *x, bool keep)
{
    if (x->container)
        lower_fail(x->lowering, STATUS_UNSUPPORTED,
                   "an output is %s, and replies hold only tensors", v_kind_name(x));
    if (!keep && value_is_tiny(x, x->shape))
        return x;
    const struct storage *storage = x->view.storage;
    /* An input that is only kept needs no kernel, unless it must be converted. */
    bool passes_through = keep && storage->source == SOURCE_PORT && storage->dtype == x->dtype &&
                          !storage->packed_bits && !value_is_tiny(x, x->shape);
    return storage->source == SOURCE_COMPUTED || passes_through ? as_stored(x) : v_copy(x);
}

static struct segment_end walk_to_end(struct walk *walk)
{
    const struct segment_start *start = walk->start;
    struct value **outputs =
        lower_block(walk, &start->graph->main, start->checkpoint ? NULL : input_ports(walk));
    struct segment_end end = {LOWER_NEW(walk->lowering, struct value *, start->output_count),
                              start->output_count};
    for (int i = 0; i < start->output_count; i++)
        end.results[i] = as_result(outputs[start->outputs[i].position], start->outputs[i].keep);
    return end;
}

static struct segment_end paused(struct walk *walk)
{
    struct segment_end end = {&walk->question, 1};
    checkpoint_save(walk, &end);
    return end;
}

struct segment_end lower_segment(struct lowering *lowering, const struct segment_start *start,
                                 op_finder *find_op)
{
    struct walk *walk = LOWER_NEW(lowering, struct walk, 1);
    walk->lowering = lowering;
    walk->start = start;
    walk->find_op = find_op;
    walk->slots = LOWER_NEW(lowering, struct value *, start->graph->slot_count);
    if (start->checkpoint)
        checkpoint_restore(walk, start->checkpoint, start->answer);
    if (setjmp(walk->pause))
        return paused(walk);
    return walk_to_end(walk);
}
