/* Shapes, and tensors in host memory. */
#ifndef TKD_GRAPH_TENSOR_H
#define TKD_GRAPH_TENSOR_H

#include <stdbool.h>
#include <stdint.h>

#include "proto/dtype.h"
#include "proto/util/error.h"

/* Kernels index with 32-bit integers. No tensor, and no dimension, has more elements than this. */
#define MAX_ELEMENTS (INT64_C(1) << 30)

struct shape {
    int rank;
    int64_t dims[MAX_RANK];
};

#define SHAPE(...) \
    ((struct shape){sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t), {__VA_ARGS__}})
#define SCALAR_SHAPE ((struct shape){0})

struct tensor {
    enum dtype dtype;
    struct shape shape;
    const void *data; /* Little-endian and row-major; packed below 8 bits; not always aligned. */
};

/* Refuses negative dimensions and sizes past MAX_ELEMENTS. The functions below rely on it. */
bool shape_check(const struct shape *shape, struct error *error);
int64_t shape_count(const struct shape *shape);
bool shape_equal(const struct shape *a, const struct shape *b);

/* "[2, 3]", for messages: printf("%s", shape_text(&shape).text). */
struct shape_text {
    char text[MAX_RANK * 22 + 3];
};
struct shape_text shape_text(const struct shape *shape);

size_t tensor_bytes(const struct tensor *tensor);

#endif
