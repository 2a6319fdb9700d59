#include "support/onnx/planning.h"

#include "device/family.h"
#include "ops/ops.h"
#include "proto/util/size.h"

const struct device_limits *test_limits(enum test_device device)
{
    static struct device_limits limits[DEVICE_COUNT];
    struct device_limits usual = {
        .bindings = 8, .group_size = 1024, .binding_bytes = 128 * MIB, .alignment = 64};
    limits[DEVICE_BASELINE] = family_limits(family_named("generic"), BASELINE_LIMITS);
    limits[DEVICE_HARDWARE] = family_limits(family_named("amd"), usual);
    limits[DEVICE_SMALL] = family_limits(family_named("mali"), usual);
    usual.bindings = MAX_BINDINGS;
    usual.texture_buffers = usual.whole_groups = usual.exact_division = true;
    usual.cores = 2;
    limits[DEVICE_LLVMPIPE] = family_limits(family_named("llvmpipe"), usual);
    return &limits[device];
}

struct tensor declared_tensor(const struct declaration *declaration, int64_t size)
{
    struct tensor tensor = {declaration->dtype, declaration->shape};
    for (int i = 0; i < tensor.shape.rank; i++)
        if (tensor.shape.dims[i] == FREE_DIM)
            tensor.shape.dims[i] = size;
    return tensor;
}

struct plan *plan_declared(struct graph *graph, int64_t size, enum test_device device,
                           struct error *error)
{
    struct arena arena = {0};
    const struct block *block = &graph->main;
    struct tensor *inputs = ARENA_NEW(&arena, struct tensor, (size_t)block->input_count);
    struct wanted_output *outputs =
        ARENA_NEW(&arena, struct wanted_output, (size_t)block->output_count);
    struct plan *plan = NULL;
    if (!inputs || !outputs) {
        error_no_memory(error);
    } else if (ops_check_graph(graph, error)) {
        for (int i = 0; i < block->input_count; i++)
            inputs[i] = declared_tensor(&graph->inputs[i], size);
        for (int i = 0; i < block->output_count; i++)
            outputs[i].position = i;
        struct segment_start start = {graph, outputs, block->output_count, inputs};
        plan = plan_build(&start, test_limits(device), error);
    }
    arena_free(&arena);
    return plan;
}

bool plan_keeps_limits(const struct plan *plan, const struct device_limits *limits)
{
    bool fits = true;
    for (const struct dispatch *at = plan->dispatches; at; at = at->next) {
        fits &= at->binding_count <= limits->bindings;
        for (int i = 0; i < at->binding_count; i++) {
            const struct binding *binding = &at->bindings[i];
            const struct region *region = &plan->regions[binding->region];
            fits &= binding->bytes <= limits->binding_bytes &&
                    binding->start + binding->bytes <= region->bytes &&
                    (region->offset + binding->start) % limits->alignment == 0;
        }
    }
    return fits;
}
