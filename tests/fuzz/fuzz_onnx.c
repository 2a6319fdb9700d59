/* Loads an ONNX file, and plans it segment by segment with made-up answers. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "fuzz/fuzz.h"
#include "onnx/onnx.h"
#include "proto/util/macros.h"
#include "support/onnx/planning.h"

enum {
    MOST_SEGMENTS = 6,
    LARGEST_FREE_DIM = 3,
};

static bool shapes_are_in_range(const struct graph *graph, int64_t free_dim)
{
    struct error error;
    for (int i = 0; i < graph->main.input_count; i++) {
        struct tensor input = declared_tensor(&graph->inputs[i], free_dim);
        if (!shape_check(&input.shape, &error))
            return false;
    }
    return true;
}

/*
 * A request's own data may be anything. What the device computes, such as a count, has a range
 * that only its op knows, and 0 and 1 are in all of them.
 */
static struct tensor make_answer(const struct export *question, unsigned *seed)
{
    struct tensor answer = question->tensor;
    size_t item = dtype_size(answer.dtype), bytes = tensor_bytes(&answer);
    char *data = malloc(MAX(bytes, 1));
    bool is_free = question->port != NO_PORT && answer.dtype != DTYPE_BOOL;
    for (size_t at = 0; at < bytes; at += item) {
        int64_t value = is_free ? fuzz_integer(seed, 2) : (int64_t)fuzz_pick(seed, 2);
        float real = (float)value;
        memcpy(data + at, answer.dtype == DTYPE_FLOAT32 ? (void *)&real : &value, item);
    }
    answer.data = data;
    return answer;
}

static struct plan *plan_next(const struct plan *paused, enum test_device device, unsigned *seed,
                              struct error *error)
{
    int count = paused->graph->main.output_count;
    struct wanted_output *outputs = calloc((size_t)count + 1, sizeof *outputs);
    for (int i = 0; i < count; i++)
        outputs[i].position = i;
    struct tensor answer = make_answer(paused->results, seed);
    struct segment_start start = {paused->graph, outputs, count, NULL, paused->checkpoint, &answer};
    struct plan *plan = plan_build(&start, test_limits(device), error);
    free((void *)answer.data);
    free(outputs);
    return plan;
}

static void plan_segments(struct graph *graph, unsigned seed, struct error *error)
{
    enum test_device device = (enum test_device)fuzz_pick(&seed, DEVICE_COUNT);
    int64_t free_dim = (int64_t)fuzz_pick(&seed, LARGEST_FREE_DIM + 1);
    if (!shapes_are_in_range(graph, free_dim))
        return;
    struct plan *plan = plan_declared(graph, free_dim, device, error);
    for (int segments = 1; plan; segments++) {
        ENSURE(plan_keeps_limits(plan, test_limits(device)));
        bool goes_on = plan->checkpoint && segments < MOST_SEGMENTS;
        struct plan *next = goes_on ? plan_next(plan, device, &seed, error) : NULL;
        plan_free(plan);
        plan = next;
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    unsigned seed = 0;
    for (size_t i = 0; i < size; i++)
        seed = seed % 65521 * 31 + data[i];
    struct error error = {STATUS_OK};
    struct onnx_file file = {"weights", data, size};
    struct graph *graph = onnx_load(data, size, &file, 1, &error);
    if (graph)
        plan_segments(graph, seed, &error);
    graph_release(graph);
    if (error.code == STATUS_INTERNAL)
        fuzz_fail(error.message, __FILE__, __LINE__);
    return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed)
{
    return mutate_protobuf(data, size, most, seed);
}
