#include "support/planning.h"

#include "base/size.h"
#include "ops/ops.h"

const struct device_limits *test_limits(enum test_device device)
{
    static struct device_limits limits[DEVICE_COUNT];
    limits[DEVICE_BASELINE] = BASELINE_LIMITS;
    limits[DEVICE_HARDWARE] = (struct device_limits){
        .bindings = 8, .group_size = 256, .binding_bytes = 128 * MIB, .alignment = 64};
    limits[DEVICE_LLVMPIPE] = limits[DEVICE_HARDWARE];
    limits[DEVICE_LLVMPIPE].bindings = MAX_BINDINGS;
    limits[DEVICE_LLVMPIPE].software = limits[DEVICE_LLVMPIPE].texture_buffers = true;
    limits[DEVICE_LLVMPIPE].cores = 2;
    limits[DEVICE_LLVMPIPE].lanes = 8;
    limits[DEVICE_LLVMPIPE].variants = SOFTWARE_VARIANTS;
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
