/* A compute shader, and how it gets at its buffers. */
#ifndef TKD_CODEGEN_SHADER_H
#define TKD_CODEGEN_SHADER_H

#include "base/hash.h"
#include "device/device.h"

enum {
    MAX_BINDINGS = 16,
    MAX_UNIFORMS = 508, /* Every driver offers 512 words, and a dispatch's piece takes a vec4. */
};

enum access {
    ACCESS_FETCH_WORDS, /* These three go through a texture buffer. */
    ACCESS_FETCH_PAIRS,
    ACCESS_FETCH_VEC4S,
    ACCESS_READ,
    ACCESS_WRITE,
    ACCESS_REPORT, /* Atomic, so it conflicts with nothing. */
};

static inline bool is_fetch(enum access access)
{
    return access <= ACCESS_FETCH_VEC4S;
}

struct binding {
    enum access access;
    int region;
    size_t start, bytes; /* Within the first request's copy. */
};

/* A compute shader, but for its #version line. */
struct shader {
    struct hash hash;
    const char *kernel;
    int part_count;
    const char *parts[16];
};

/* That line, for OpenGL ES or for desktop GL. */
const char *shader_version(const struct device_limits *limits, bool desktop);

#endif
