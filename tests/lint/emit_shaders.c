/*
 * emit_shaders FOLDER MODEL...: writes the shaders of the models' plans as whole files, for a
 * validator to read. The files of shaders/ are only parts of shaders.
 */
#include <stdio.h>
#include <stdlib.h>

#include "onnx/onnx.h"
#include "support/onnx/planning.h"

enum {
    WIDENED_ONE_IN = 11
};

static void emit(const char *folder, const struct shader *shader, enum test_device device)
{
    char path[4096];
    snprintf(path, sizeof path, "%s/%s-%016llx.comp", folder, shader->kernel,
             (unsigned long long)shader->hash.low);
    FILE *file = fopen(path, "w");
    if (!file) {
        perror(path);
        exit(EXIT_FAILURE);
    }
    fputs(shader_version(test_limits(device), device == DEVICE_HARDWARE), file);
    for (int i = 0; i < shader->part_count; i++)
        fputs(shader->parts[i], file);
    fclose(file);
}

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
        for (const struct dispatch *at = plan ? plan->dispatches : NULL; at; at = at->next) {
            emit(argv[1], at->shader, device);
            emitted++;
        }
        plan_free(plan);
        graph_release(graph);
    }
    return emitted > 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
