/* What the GPU is and what it can do, as plain data that planning can use without GL. */
#ifndef TKD_DEVICE_DEVICE_H
#define TKD_DEVICE_DEVICE_H

#include <stdbool.h>
#include <stddef.h>

#include "device/variants.h"

struct device_limits {
    bool texture_buffers; /* Kernels can read through texture buffers. */
    bool host_memory;     /* They can work on the host's memory in place. */
    int cores, lanes;     /* Of the host, if kernels run there, and the width of each; else 0. */
    bool whole_groups;    /* A work group that begins is sure to finish. */
    bool exact_division;  /* Its own quotients and roots are correctly rounded. */
    int bindings;         /* Buffers that one kernel may use. */
    int group_size;       /* Invocations in a work group of a map, */
    int fold_group_size;  /* and of a reduction or a scan. */
    int registers;        /* The words that an invocation can keep without spilling. */
    int dispatch_work;    /* The additions that take about as long as a dispatch and its barrier. */
    int invocations;      /* That a dispatch needs to keep the device busy. */
    size_t binding_bytes; /* The most of a buffer that one binding reaches. */
    size_t alignment;     /* Of a binding's start, in bytes; at least 16. */
    struct variants variants; /* Those to plan with; as a device reports them, its untuned ones. */
    bool plain;               /* Plan no shortcut that needs finite numbers. */
};

/* What OpenGL ES 3.1 guarantees that a device offers. */
#define BASELINE_LIMITS      \
    ((struct device_limits){ \
        .bindings = 4, .group_size = 128, .binding_bytes = (size_t)128 << 20, .alignment = 256})

struct device_options {
    const char *name; /* Part of a renderer's name, or a device's path; NULL for the best. */
    const struct family *family; /* To plan for; NULL for the device's own. */
    bool baseline;               /* Use only what OpenGL ES 3.1 guarantees. */
};

struct device_info {
    char renderer[128];
    char gl_version[128];
    bool software;               /* The CPU does its work. */
    size_t own_memory;           /* Of a discrete card, if its driver tells; else 0. */
    const struct family *family; /* That plans are made for. */
    struct device_limits limits;
};

#endif
