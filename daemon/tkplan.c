/* tkplan: shows how a model is planned, stage by stage. It needs neither a daemon nor a device. */
#include <errno.h>
#include <getopt.h>
#include <stdlib.h>
#include <string.h>

#include "device/family.h"
#include "graph/signature.h"
#include "onnx/onnx.h"
#include "ops/ops.h"
#include "plan/passes.h"
#include "plan/print.h"

static const char usage[] =
    "Usage: tkplan [--family NAME] [--shaders FOLDER] MODEL.onnx [INPUT=1,3,224,224]...\n"
    "Prints the model's primitives, regions and dispatches. Free dimensions are 1 unless given.\n"
    "  --family NAME     " FAMILY_NAMES " (default amd)\n"
    "  --shaders FOLDER  also write each whole shader there\n";

static bool parse_shape(const char *text, struct shape *shape, struct error *error)
{
    *shape = (struct shape){0};
    for (const char *at = text; *at;) {
        char *end;
        int64_t extent = strtoll(at, &end, 10);
        if (end == at || shape->rank == MAX_RANK)
            return error_set(error, STATUS_INVALID_ARGUMENT, "\"%s\" is no shape", text);
        shape->dims[shape->rank++] = extent;
        at = end + (*end == ',');
    }
    return true;
}

/* `shapes` ends with NULL. */
static bool choose_inputs(const struct graph *graph, char **shapes, struct tensor *inputs,
                          struct error *error)
{
    for (int i = 0; i < graph->main.input_count; i++) {
        inputs[i] = (struct tensor){graph->inputs[i].dtype, graph->inputs[i].shape};
        for (int axis = 0; axis < inputs[i].shape.rank; axis++)
            if (inputs[i].shape.dims[axis] == FREE_DIM)
                inputs[i].shape.dims[axis] = 1;
    }
    for (; *shapes; shapes++) {
        const char *equals = strrchr(*shapes, '=');
        if (!equals)
            return error_set(error, STATUS_INVALID_ARGUMENT, "\"%s\" is not INPUT=SHAPE", *shapes);
        int i = signature_input(graph, *shapes, (size_t)(equals - *shapes), error);
        if (i < 0 || !parse_shape(equals + 1, &inputs[i].shape, error) ||
            !shape_check(&inputs[i].shape, error) ||
            !signature_bind(&graph->inputs[i], &inputs[i], error))
            return false;
    }
    return true;
}

static struct plan *trace_model(struct graph *graph, char **shapes,
                                const struct device_limits *limits, struct error *error)
{
    const struct block *main = &graph->main;
    struct tensor *inputs = ARENA_NEW(&graph->arena, struct tensor, (size_t)main->input_count);
    struct wanted_output *outputs =
        ARENA_NEW(&graph->arena, struct wanted_output, (size_t)main->output_count);
    if (!inputs || !outputs) {
        error_no_memory(error);
        return NULL;
    }
    if (!ops_check_graph(graph, error) || !choose_inputs(graph, shapes, inputs, error))
        return NULL;
    for (int i = 0; i < main->output_count; i++)
        outputs[i].position = i;
    struct segment_start start = {graph, outputs, main->output_count, inputs};
    return plan_trace(&start, limits, stdout, error);
}

static bool show_model(char **arguments, const struct family *family, const char *folder,
                       struct error *error)
{
    struct device_limits limits = family_usual_limits(family);
    struct graph *graph = onnx_load_path(arguments[0], error);
    struct plan *plan = graph ? trace_model(graph, arguments + 1, &limits, error) : NULL;
    bool shown = plan != NULL;
    if (plan)
        print_plan(stdout, plan);
    if (plan && folder && !save_shaders(folder, plan, shader_version(&limits, false)))
        shown = error_set(error, STATUS_INVALID_ARGUMENT, "%s: %s", folder, strerror(errno));
    plan_free(plan);
    graph_release(graph);
    return shown;
}

int main(int argc, char **argv)
{
    static const struct option options[] = {{"family", required_argument, NULL, 'f'},
                                            {"shaders", required_argument, NULL, 's'},
                                            {"help", no_argument, NULL, 'h'},
                                            {0}};
    const char *family = "amd", *folder = NULL;
    int option;
    while ((option = getopt_long(argc, argv, "", options, NULL)) == 'f' || option == 's')
        *(option == 'f' ? &family : &folder) = optarg;
    if (option != -1 || optind == argc || !family_named(family)) {
        (void)fputs(usage, option == 'h' ? stdout : stderr);
        return option == 'h' ? EXIT_SUCCESS : 2;
    }
    struct error error;
    if (show_model(argv + optind, family_named(family), folder, &error))
        return EXIT_SUCCESS;
    (void)fprintf(stderr, "tkplan: %s\n", error.message);
    return EXIT_FAILURE;
}
