/*
 * The only buffers that the host maps on a GPU. Each is used in one direction, and only while the
 * device has no work for it, so a map never waits.
 */
#ifndef TKD_GPU_STAGING_H
#define TKD_GPU_STAGING_H

#include "gpu/buffer.h"

/* It goes with the context. */
struct staging_buffer {
    unsigned name;
    bool uploads;
    char *persistent; /* Its memory, if that stays mapped. */
};

bool staging_create(struct gpu *gpu, size_t bytes, bool uploads, struct staging_buffer *staging,
                    struct error *error);
/* One range at a time. NULL on failure. */
void *staging_map(struct gpu *gpu, const struct staging_buffer *staging, size_t offset,
                  size_t bytes, struct error *error);
void staging_unmap(const struct staging_buffer *staging);
/* Lets the host see what dispatches have written to it, once a later fence has signalled. */
void staging_barrier(const struct staging_buffer *staging);

#endif
