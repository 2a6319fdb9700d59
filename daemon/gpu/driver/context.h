/* A headless GL context on the best device, or the named one. */
#ifndef TKD_GPU_DRIVER_CONTEXT_H
#define TKD_GPU_DRIVER_CONTEXT_H

#include <epoxy/egl.h>
#include <epoxy/gl.h>
#include <stdbool.h>

#include "proto/util/error.h"

struct context {
    EGLDisplay display;
    EGLContext handle;
    bool robust;       /* It reports resets. */
    size_t own_memory; /* As in struct device_info. */
    struct cache_index *cache_indexes;
};

/* Leaves the chosen device's context current. */
bool context_open(const char *device, struct context *context, struct error *error);
void context_close(struct context *context);

#endif
