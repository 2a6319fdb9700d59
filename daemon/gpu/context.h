/* What the files of gpu/ share. */
#ifndef TKD_GPU_CONTEXT_H
#define TKD_GPU_CONTEXT_H

#include <epoxy/egl.h>
#include <epoxy/gl.h>

#include "device/family.h"
#include "gpu/gpu.h"

/*
 * llvmpipe compiles a program again for each texture buffer whose size is, or is not, a power of
 * two, and whose range has, or has not, a 0 as the second byte of its size. So every buffer is an
 * odd number of bytes long and, unless it is wrapped, has room for its ranges to be stretched.
 */
enum {
    STRETCH = 0x100
};

enum { /* Of the atomic counters in shaders/. */
    TALLY_BINDING,
    TICKETS_BINDING,
};

enum {
    MAX_DISPLAYS = 32,
    NODE_PATH_BYTES = 256,
};

struct display {
    EGLDisplay handle;
    char card[NODE_PATH_BYTES], render_node[NODE_PATH_BYTES]; /* Or "". */
};

struct context {
    EGLDisplay display;
    EGLContext handle;
    bool robust;       /* It reports resets. */
    size_t own_memory; /* As in struct device_info. */
    struct cache_index *cache_indexes;
};

struct gpu {
    struct context context;
    struct device_info info;
    const char *version_line;
    struct gpu_stats stats;
    bool lost;
    GLenum deferred; /* An error that gpu_check() has yet to report. */
    atomic_bool compiling;

    struct program *programs, *by_age; /* A hash table, and a list with the stalest first. */
    GLuint textures[MAX_BINDINGS];     /* One on each unit, to look at buffers through. */
    struct buffer spare;               /* Bound by the empty run that finishes a compilation. */
    GLsync slice;                      /* The end of the one in flight. */
    GLuint tickets;                    /* The counter that deals items out. */
    GLuint probe;                      /* A program that only counts itself. */
    GLuint sweeper;       /* A program that only uses its bindings; 0 until it is needed. */
    uint32_t tally_start; /* Of the latest tally. */
};

/* Returns how many there are. None is initialised, and some may be EGL_NO_DISPLAY. */
int list_displays(struct display displays[MAX_DISPLAYS]);
/* Leaves the chosen device's context current. */
bool context_open(const char *device, struct context *context, struct error *error);
void context_close(struct context *context);

/* Adds to the list those that drivers have mapped since the last call. */
void cache_indexes_detach(struct cache_index **indexes);
void cache_indexes_save(struct cache_index *indexes);
void cache_indexes_free(struct cache_index *indexes);

/* These two go round a call that may be tried again, to tell its failure from earlier ones. */
void defer_errors(struct gpu *gpu);
bool call_succeeded(struct gpu *gpu, struct error *error);

void make_probe(struct gpu *gpu);
/* Binds the tally for a dispatch of this many groups. On false, gpu_check() says why not. */
bool tally_launch(struct gpu *gpu, struct tally *tally, uint32_t groups);
void forget_programs(struct gpu *gpu);
bool can_wrap_memory(void);
/* Returns how many cores llvmpipe computes on. */
int spread_workers(void);

#endif
