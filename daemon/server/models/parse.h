/* Reads and checks a model on a worker thread, so that neither clients nor the GPU wait for it. */
#ifndef TKD_SERVER_MODELS_PARSE_H
#define TKD_SERVER_MODELS_PARSE_H

#include "onnx/onnx.h"
#include "server/models/registry.h"

/* The caller sets `admit`, `done` and either `path` or the bytes, which last until `done`. */
struct parse {
    const char *path;
    const void *bytes;
    size_t size;
    const struct onnx_file *files;
    size_t file_count;
    bool any_ops; /* The graph will not be run, so its ops need not be supported. */
    struct reservation reservation; /* Its pool is optional, and pays while bytes are read. */
    /* May refuse a new graph, before its weights are written out. */
    bool (*admit)(struct parse *parse, const struct graph *graph, struct error *error);
    /* Gets NULL and the error, or a graph that only model_create() keeps. It may free the parse. */
    void (*done)(struct parse *parse, struct graph *graph, struct error *error);
    struct onnx_missing missing; /* For `done` to read. */

    struct registry *registry;
    uv_work_t work;
    bool cancelled;
    struct graph *graph;
    struct error error;
};

void parse_start(struct registry *registry, struct parse *parse);
/* Skips the work that has not begun. `done` is called either way. */
void parse_cancel(struct parse *parse);

#endif
