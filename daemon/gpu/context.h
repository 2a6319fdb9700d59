/* What the files of gpu/ share. */
#ifndef TKD_GPU_CONTEXT_H
#define TKD_GPU_CONTEXT_H

#include <epoxy/egl.h>
#include <epoxy/gl.h>

#include "gpu/gpu.h"

/*
 * llvmpipe compiles a program again for each texture buffer whose size is, or is not, a power of
 * two, and whose range has, or has not, a 0 as the second byte of its size. So every buffer is an
 * odd number of bytes long and, unless it is wrapped, has room for its ranges to be stretched.
 */
enum {
    STRETCH = 0x100
};

struct context {
    EGLDisplay display;
    EGLContext handle;
    bool robust; /* It reports resets. */
};

struct gpu {
    struct context context;
    struct device_info info;
    const char *version_line;
    struct gpu_stats stats;
    bool lost;

    struct program *programs, *by_age; /* A hash table, and a list with the stalest first. */
    GLuint textures[MAX_BINDINGS];     /* One on each unit, to look at buffers through. */
    struct buffer spare;               /* Bound by the empty run that finishes a compilation. */
    GLsync slice;                      /* The end of the one in flight. */
};

/* Leaves the chosen device's context current. */
bool context_open(const char *device, struct context *context, struct error *error);
void context_close(struct context *context);
bool renderer_is_software(const char *renderer);

void forget_programs(struct gpu *gpu);
bool can_wrap_memory(void);
/* Returns how many cores llvmpipe computes on. */
int spread_workers(void);

#endif
