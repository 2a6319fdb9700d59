/*
 * Copies between buffers by a kernel. A driver's own copy could be lost without a trace, and on
 * Mali and VideoCore it is done by the CPU, after waiting for the device.
 */
#ifndef TKD_GPU_COPY_H
#define TKD_GPU_COPY_H

#include "gpu/counter.h"

/* Well within what one binding reaches, and one launch's groups. */
#define MAX_COPY_BYTES (64 * MIB)

unsigned copier_create(const struct gpu *gpu);
/* `to` is a multiple of the device's alignment, and `from` of a word. Whole words are copied. */
void copier_run(const struct gpu *gpu, unsigned copier, struct location to, struct location from,
                size_t bytes, struct group_counter *counter);

#endif
