/* Tensors that stay on the device between requests, each in a buffer of its own. */
#ifndef TKD_ENGINE_MEMORY_RESIDENT_H
#define TKD_ENGINE_MEMORY_RESIDENT_H

#include "graph/tensor.h"

struct memory;
struct resident;

/* The bytes that resident_create() takes. */
size_t resident_size(const struct memory *memory, const struct tensor *like);
struct resident *resident_create(struct memory *memory, const struct tensor *like,
                                 struct error *error);
/* The name of its buffer. */
unsigned resident_buffer(const struct resident *resident);

/*
 * These five are for any thread. The memory goes back at the GPU thread's next engine_prepare() or
 * engine_trim().
 */
struct resident *resident_retain(struct resident *resident);
void resident_release(struct resident *resident);
int resident_holders(const struct resident *resident);
/* Its dtype and shape; `data` is NULL. */
const struct tensor *resident_tensor(const struct resident *resident);
size_t resident_bytes(const struct resident *resident);

#endif
