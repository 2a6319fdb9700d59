/*
 * emit_shaders FOLDER MODEL...: writes the shaders of the models' plans as whole files, for a
 * validator to read. The files of shaders/ are only parts of shaders.
 */
#include <stdio.h>
#include <stdlib.h>

#include "onnx/onnx.h"
#include "plan/print.h"
#include "support/onnx/planning.h"

enum {
    WIDENED_ONE_IN = 11
};

/* Few of ONNX's models have float64. Those that this spoils are not planned. */
static void widen_inputs(struct graph *graph)
{
    struct declaration *inputs = (struct declaration *)graph->inputs;
    for (int i = 0; i < graph->main.input_count; i++)
        if (inputs[i].dtype == DTYPE_FLOAT32)
            inputs[i].dtype = DTYPE_FLOAT64;
}

int main(int argc, char **argv)
{
    int emitted = 0;
    for (int i = 2; i < argc; i++) {
        /* Devices take turns, which covers each kernel on each at a quarter of the cost. */
        enum test_device device = (enum test_device)(i % DEVICE_COUNT);
        struct error error;
        struct graph *graph = onnx_load_path(argv[i], &error);
        if (graph && i % WIDENED_ONE_IN == 0)
            widen_inputs(graph);
        struct plan *plan = graph ? plan_declared(graph, 1, device, &error) : NULL;
        const char *version = shader_version(test_limits(device), device == DEVICE_HARDWARE);
        if (plan && !save_shaders(argv[1], plan, version)) {
            perror(argv[1]);
            return EXIT_FAILURE;
        }
        emitted += plan != NULL;
        plan_free(plan);
        graph_release(graph);
    }
    return emitted > 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
