/*
 * Proves that dispatches ran. When a job faults or times out, some drivers tell GL nothing: the
 * fence signals, and memory keeps what it held. So each work group counts itself as it ends.
 */
#ifndef TKD_GPU_COUNTER_H
#define TKD_GPU_COUNTER_H

#include "gpu/gpu.h"

enum {
    COUNTER_BINDING = 0 /* As in shaders/main.glsl. */
};

/* All zeros is one that has counted no group. */
struct group_counter {
    unsigned name;
    uint32_t expected;
};

/* A program that only counts itself. */
unsigned probe_create(const struct gpu *gpu);
/* For a dispatch of this many groups. On false, gpu_check() says why not. */
bool counter_bind(struct gpu *gpu, struct group_counter *counter, uint32_t groups);
/* Waits for the work, and fails with `unavailable` unless every group has finished. */
bool counter_check(struct gpu *gpu, unsigned probe, struct group_counter *counter,
                   struct error *error);
void counter_destroy(struct group_counter *counter);

#endif
