/* The one GL context, and all that is done with it. It belongs to the thread that opened it. */
#ifndef TKD_GPU_GPU_H
#define TKD_GPU_GPU_H

#include "plan/plan.h"
#include "proto/util/size.h"

enum {
    MAX_GROUPS = 65535 /* Along one axis of one call. */
};

/* Drivers count a buffer's bytes in 32 bits. */
#define MAX_BUFFER_BYTES (4000 * MIB)

struct gpu_stats {
    uint64_t programs_compiled, program_hits, programs_cached, dispatches;
};

struct gpu *gpu_open(const struct device_options *options, struct error *error);
void gpu_close(struct gpu *gpu);
const struct device_info *gpu_info(const struct gpu *gpu);
struct gpu_stats gpu_stats(const struct gpu *gpu);
/* Whether all went well since the last call. Once the device is lost, it never does. */
bool gpu_check(struct gpu *gpu, struct error *error);
bool gpu_lost(const struct gpu *gpu);
/* For any thread: whether the driver's compiler, and not the device, is being waited for. */
bool gpu_compiling(const struct gpu *gpu);

/* All zeros is no buffer. */
struct buffer {
    unsigned name;
    size_t bytes;
};

/* A place in a buffer. */
struct location {
    unsigned buffer;
    size_t offset;
    bool wrapped; /* The buffer is from buffer_wrap(). */
};

bool buffer_create(struct gpu *gpu, size_t bytes, struct buffer *buffer, struct error *error);
/* The memory itself as a buffer, if the limits say `host_memory`. gpu_check() tells of failure. */
struct buffer buffer_wrap(const void *memory, size_t bytes);
void buffer_destroy(struct buffer *buffer);
/* One range at a time, either to overwrite or to read. NULL on failure. */
uint32_t *buffer_map(struct gpu *gpu, struct location at, size_t bytes, bool overwrite,
                     struct error *error);
void buffer_unmap(void);
void buffer_copy(struct location to, struct location from, size_t bytes);

/* Whether gpu_use_program() would return at once. */
bool gpu_has_program(const struct gpu *gpu, const struct shader *shader);
/* Makes the dispatch's program the current one. A compiler's refusal is remembered too. */
bool gpu_use_program(struct gpu *gpu, const struct dispatch *dispatch, struct error *error);

/* Counts the work groups that finish. All zeros is one that has counted none. */
struct tally {
    unsigned counter;
    uint32_t expected;
};

/* Waits for the work, and fails with `unavailable` unless every group that was launched finished.
 */
bool tally_check(struct gpu *gpu, struct tally *tally, struct error *error);
void tally_destroy(struct tally *tally);

/* The part of a dispatch that one call runs. */
struct piece {
    int64_t first_group, groups, requests;
    struct location starts[MAX_BINDINGS];
    size_t bytes[MAX_BINDINGS];
};

/* With the current program. Its results are not to be trusted until the tally has been checked. */
void gpu_run(struct gpu *gpu, const struct dispatch *dispatch, const struct piece *piece,
             struct tally *tally);
/* Lets later dispatches, maps and copies see what earlier dispatches wrote. */
void gpu_barrier(void);
/* Sends the work so far on its way, and waits for the slice before it. */
void gpu_end_slice(struct gpu *gpu);
void gpu_finish(void);
/* A destroyed buffer keeps its memory while it is bound. */
void gpu_unbind(struct gpu *gpu);
/* Mesa's drivers learn of that only at a dispatch, so this runs a trivial one. */
void gpu_apply_bindings(struct gpu *gpu);

#endif
