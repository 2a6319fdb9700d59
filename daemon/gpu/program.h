/* The bounded cache of compiled programs, keyed by their source. */
#ifndef TKD_GPU_PROGRAM_H
#define TKD_GPU_PROGRAM_H

#include <stdatomic.h>

#include "gpu/launch.h"

/* All zeros but for the launcher is empty. */
struct program_cache {
    struct launcher *launcher;
    struct program *table, *by_age; /* The stalest first. */
    uint64_t compiled, hits, count;
    atomic_bool compiling; /* The driver's compiler, and not the device, is being waited for. */
};

void programs_clear(struct program_cache *programs);
/* Whether program_use() would return at once. */
bool program_is_ready(const struct program_cache *programs, const struct shader *shader);
/* Makes the dispatch's program the current one. A compiler's refusal is remembered too. */
bool program_use(struct program_cache *programs, const struct dispatch *dispatch,
                 struct error *error);

#endif
