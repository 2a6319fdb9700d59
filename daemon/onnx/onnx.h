/*
 * ONNX files to graphs. Safe from any thread.
 *
 * The graph is indexed. Its nodes are sorted, those that repeat another or that no output
 * needs are gone, functions are
 * inlined, and initializers and Constant nodes are constant slots. Its ops have not been checked:
 * that is ops_check_graph(). The loaders return NULL on failure.
 */
#ifndef TKD_ONNX_ONNX_H
#define TKD_ONNX_ONNX_H

#include "graph/graph.h"

/* A file of external data, under the location by which the model knows it. */
struct onnx_file {
    const char *location;
    const void *data;
    size_t size;
    const int *fd; /* If not NULL, it is read from here, and may change meanwhile. */
};

/* The files that a model needs and was not given: each once, and none outside its folder. */
struct onnx_missing {
    struct arena arena; /* Holds them. The caller frees it. */
    const char **locations;
    size_t count;
};

/* The graph's large weights point into `bytes` until bulk_spill(). It owns all else. */
struct graph *onnx_load(const void *bytes, size_t size, const struct onnx_file *files,
                        size_t file_count, struct error *error);
/*
 * The same, but with `overloaded` if the reservation does not pay for the graph and its making.
 * `missing` is empty unless the model was refused for want of files.
 */
struct graph *onnx_load_within(struct reservation *reservation, const void *bytes, size_t size,
                               const struct onnx_file *files, size_t file_count,
                               struct onnx_missing *missing, struct error *error);

/*
 * Reads external data from the folder of `path`, and never from outside it or through a link.
 * Fails if any of the files changes meanwhile. The graph keeps the file until bulk_spill().
 */
struct graph *onnx_load_path(const char *path, struct error *error);

/* The dtype for one of TensorProto.DataType's numbers. */
bool onnx_dtype(int64_t element_type, enum dtype *dtype, struct error *error);

#endif
