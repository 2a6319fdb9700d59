/* The bounded cache of compiled programs, keyed by their source. */
#ifndef TKD_GPU_PROGRAM_H
#define TKD_GPU_PROGRAM_H

#include <stdatomic.h>

#include "gpu/launch.h"

enum {
    MAX_PROGRAMS = 1024
};

/* All zeros but for the launcher is empty. */
struct program_cache {
    struct launcher *launcher;
    struct program *table, *by_age; /* The stalest first. */
    uint64_t compiled, hits, count, evictions;
    atomic_int compiling; /* Above 0 while the driver's compiler, not the device, is waited for. */
};

enum program_state {
    PROGRAM_ABSENT,
    PROGRAM_LINKING, /* On the driver's threads. */
    PROGRAM_LINKED,  /* It waits for program_finish(). */
    PROGRAM_READY,   /* Or refused by the compiler, which is remembered too. */
};

void programs_clear(struct program_cache *programs);
enum program_state program_state(struct program_cache *programs, const struct shader *shader);
/* Hands the shader of an absent program to the driver. */
bool program_start(struct program_cache *programs, const struct shader *shader,
                   struct error *error);
/* Runs a linked program on no items, since many drivers compile only at the first dispatch. */
bool program_finish(struct program_cache *programs, const struct dispatch *dispatch,
                    struct group_counter *counter, struct error *error);
/*
 * Makes a ready program the current one. Returns a place for what its work is found to cost, which
 * starts at 0 and lasts until the next eviction; or NULL if the compiler refused it.
 */
double *program_use(struct program_cache *programs, const struct shader *shader,
                    struct error *error);

#endif
