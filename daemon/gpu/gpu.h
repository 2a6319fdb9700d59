/*
 * The device: its limits and its health. It, and all else in gpu/, belongs to the thread that
 * opened it. No header outside driver/ shows GL to those who include it.
 */
#ifndef TKD_GPU_GPU_H
#define TKD_GPU_GPU_H

#include <stdint.h>

#include "device/family.h"
#include "proto/util/error.h"

struct gpu {
    struct context *context;
    struct device_info info;
    const char *version_line;     /* Of every shader. */
    struct staging_style staging; /* The family's, as far as the driver offers it. */
    bool synchronous;             /* The host does the work, or maps memory and so waits for it. */
    int cpu_cores; /* If the CPU does the work, be it behind a layer such as zink; else 0. */
    bool has_timers, compiles_in_parallel;
    bool lost;
    unsigned deferred; /* A GL error that gpu_check() has yet to report. */
};

bool gpu_open(struct gpu *gpu, const struct device_options *options, struct error *error);
void gpu_close(struct gpu *gpu);
/* Whether all went well since the last call. Once the device is lost, it never does. */
bool gpu_check(struct gpu *gpu, struct error *error);
/* These two go round a call that may be tried again, to tell its failure from earlier ones. */
void gpu_defer_errors(struct gpu *gpu);
bool gpu_call_succeeded(struct gpu *gpu, struct error *error);

/* A program of the daemon's own, which needs no cache. Its source has no #version line. */
unsigned gpu_link_builtin(const struct gpu *gpu, const char *source);

/* Lets later dispatches, maps and copies see what earlier dispatches wrote. */
void gpu_barrier(void);
void gpu_finish(void);

#endif
