/*
 * Proves that dispatches ran. When a job faults or times out, some drivers tell GL nothing: the
 * fence signals, and memory keeps what it held. So each work group counts itself as it ends.
 */
#ifndef TKD_GPU_COUNTER_H
#define TKD_GPU_COUNTER_H

#include "gpu/buffer.h"

enum {
    COUNTER_BINDING = 0 /* As in shaders/main.glsl. */
};

/* It goes with the context. */
struct group_counter {
    unsigned name;
    uint32_t expected;
};

bool counter_create(struct gpu *gpu, struct group_counter *counter, struct error *error);
/* For a dispatch of this many groups. */
void counter_bind(struct group_counter *counter, uint32_t groups);
/* Makes the count and what is expected agree again. */
void counter_reset(struct group_counter *counter);

/* A program of one group, which counts itself and writes the count to a word in a buffer. */
unsigned probe_create(const struct gpu *gpu);
void probe_run(unsigned probe, struct group_counter *counter, struct location report);

#endif
