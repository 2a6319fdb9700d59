/* Turns the result in a reply into the values and tensors that callers read. Knows no socket. */
#ifndef TKCLIENT_RESULT_H
#define TKCLIENT_RESULT_H

#include "client/lib/failure.h"
#include "proto/tensor.h"
#include "proto/util/arena.h"

/* Outputs in a room, and inputs that the library copies, start at multiples of this. */
#define TENSOR_ALIGNMENT ((size_t)64)

struct tk_value {
    tk_kind kind;
    uint32_t length;
    union {
        bool boolean;
        struct {
            int64_t integer; /* At most INT64_MAX; `real` has the true size. */
            double real;
        };
        const char *bytes;     /* Terminated. */
        const tk_value *items; /* A map's keys and values alternate. */
    };
};

/* An output, or an input of a request. */
struct tk_tensor {
    const char *name;
    struct wire_tensor wire; /* Its `data` is set for shared memory too. */
    uint64_t connection;     /* Of a resident tensor: the only one on which its id means it. */
};

/* The shared memory that a request offered for its outputs. All zeros is none. */
struct room {
    uint64_t id, offset;
    size_t size;
    const char *data;
};

/* All zeros is an empty result. */
struct result {
    struct arena arena;
    const tk_value *root;
    tk_tensor *outputs;
    size_t output_count;
};

/* A copy that lasts as long as the result, or NULL if memory runs out. */
const tk_value *result_keep(struct result *result, const msgpack_object *value);
/* Copies a result map, so that the bytes it was unpacked from can go. */
bool result_copy(struct result *result, const msgpack_object *map, struct failure *failure);
/* After result_copy() of the same map, checks and lists the outputs of an op or inference. */
bool result_find_outputs(struct result *result, const msgpack_object *map, const struct room *room,
                         uint64_t connection, struct failure *failure);
void result_free(struct result *result);

#endif
