/*
 * A stand-in for faulty drivers, linked into a copy of the daemon. libepoxy's entry points are
 * variables, so each part points some at its own functions. DRIVER_FAULT picks the part;
 * docs/testing.md lists its values.
 */
#ifndef TKD_TESTS_FAULTY_H
#define TKD_TESTS_FAULTY_H

#include <epoxy/egl.h>
#include <epoxy/gl.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

/* The driver's own function. libepoxy's would, at its first call, put itself back in place. */
#define REAL(name) ((__typeof__(epoxy_##name))eglGetProcAddress(#name))

static inline bool fault_is(const char *name)
{
    const char *fault = getenv("DRIVER_FAULT");
    return fault && strcmp(fault, name) == 0;
}

/* Whether this is the order that stands. failures.c tells how they are given. */
bool is_ordered(const char *name);

#endif
