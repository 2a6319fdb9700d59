/*
 * Linked in place of daemon/gpu/, this is a device that compiles nothing and computes zeros, so
 * that the rest of the daemon runs at a fuzzer's sizer. It insists on what a driver may not check:
 * that every range lies within its buffer.
 */
#include <stdlib.h>
#include <string.h>

#include "device/family.h"
#include "fuzz/fuzz.h"
#include "gpu/copy.h"
#include "gpu/fence.h"
#include "gpu/program.h"
#include "gpu/staging.h"
#include "proto/util/macros.h"
#include "server/setup/self_test.h"
#include "support/onnx/planning.h"

/* By name, from 1. */
static struct {
    char *bytes;
    size_t size;
} buffers[1 << 16];

bool gpu_open(struct gpu *gpu, const struct device_options *options, struct error *error)
{
    (void)error;
    *gpu = (struct gpu){.info = {"idle", "none"}};
    gpu->staging = (struct staging_style){STAGING_NONE, 64 * KIB};
    gpu->synchronous = true;
    gpu->info.family = family_named("generic");
    gpu->info.limits = *test_limits(options->baseline ? DEVICE_BASELINE : DEVICE_LLVMPIPE);
    return true;
}

bool launcher_open(struct launcher *launcher, struct gpu *gpu, struct error *error)
{
    (void)error;
    *launcher = (struct launcher){gpu};
    return true;
}

bool buffer_create(struct gpu *gpu, size_t bytes, struct buffer *buffer, struct error *error)
{
    (void)gpu;
    unsigned name = 1;
    while (buffers[name].bytes)
        if (++name == COUNT_OF(buffers))
            return error_no_memory(error);
    buffers[name].bytes = calloc(MAX(bytes, 1), 1);
    buffers[name].size = bytes;
    *buffer = (struct buffer){name, bytes};
    return true;
}

struct buffer buffer_wrap(const void *memory, size_t bytes)
{
    (void)memory, (void)bytes;
    abort(); /* Its limits do not offer this. */
}

void buffer_destroy(struct buffer *buffer)
{
    free(buffers[buffer->name].bytes);
    buffers[buffer->name].bytes = NULL;
    *buffer = (struct buffer){0};
}

static void *range(struct location at, size_t bytes)
{
    size_t size = buffers[at.buffer].size;
    ENSURE(buffers[at.buffer].bytes && at.offset <= size && bytes <= size - at.offset);
    return buffers[at.buffer].bytes + at.offset;
}

void *buffer_map(struct gpu *gpu, struct location at, size_t bytes, enum map_purpose purpose,
                 struct error *error)
{
    (void)gpu, (void)purpose, (void)error;
    ENSURE(bytes > 0);
    return range(at, bytes);
}

void buffer_copy(struct location to, struct location from, size_t bytes)
{
    memcpy(range(to, bytes), range(from, bytes), bytes);
}

void launcher_run(struct launcher *launcher, const struct dispatch *dispatch,
                  const struct gpu_launch *launch, struct group_counter *counter)
{
    (void)counter;
    const struct device_limits *limits = &launcher->gpu->info.limits;
    ENSURE(launch->groups > 0 && launch->groups <= MAX_GROUPS);
    ENSURE(launch->requests > 0 && launch->requests <= MAX_GROUPS);
    for (int i = 0; i < dispatch->binding_count; i++) {
        ENSURE(launch->bytes[i] > 0 && launch->bytes[i] <= limits->binding_bytes);
        ENSURE(launch->starts[i].offset % limits->alignment == 0);
        void *bytes = range(launch->starts[i], launch->bytes[i]);
        if (dispatch->bindings[i].access == ACCESS_WRITE && launch->first_group == 0)
            memset(bytes, 0, launch->bytes[i]);
    }
}

bool gpu_check(struct gpu *gpu, struct error *error)
{
    (void)gpu, (void)error;
    return true;
}

/* Nothing counts, and nothing is expected. */
bool counter_create(struct gpu *gpu, struct group_counter *counter, struct error *error)
{
    struct buffer buffer = {0};
    bool created = buffer_create(gpu, sizeof counter->expected, &buffer, error);
    *counter = (struct group_counter){buffer.name};
    return created;
}

enum program_state program_state(struct program_cache *programs, const struct shader *shader)
{
    (void)programs, (void)shader;
    return PROGRAM_READY;
}

double *program_use(struct program_cache *programs, const struct shader *shader,
                    struct error *error)
{
    (void)programs, (void)shader, (void)error;
    static double rate;
    return &rate;
}

/* Zeros would not pass. */
void self_test_start(struct self_test *test)
{
    test->done(test, NULL);
}

// clang-format off
void self_test_cancel(struct self_test *test) { (void)test; }
void gpu_close(struct gpu *gpu) { (void)gpu; }
unsigned probe_create(const struct gpu *gpu) { (void)gpu; return 0; }
bool fence_wait(struct fence *fence, uint64_t timeout_ns) { (void)fence, (void)timeout_ns; return true; }
void fence_destroy(struct fence *fence) { (void)fence; }
void programs_clear(struct program_cache *programs) { (void)programs; }
void launcher_unbind(struct launcher *launcher) { (void)launcher; }
void launcher_apply_bindings(struct launcher *launcher) { (void)launcher; }
void probe_run(unsigned probe, struct group_counter *counter, struct location report) { (void)probe, (void)counter, (void)report; }
void staging_unmap(const struct staging_buffer *staging) { (void)staging; }
void buffer_unmap(void) {}
void gpu_barrier(void) {}
void gpu_finish(void) {}

/* A synchronous device without staging, whose programs are all ready, is asked for none of these. */
#pragma GCC diagnostic ignored "-Wunused-parameter"
/* NOLINTBEGIN(misc-unused-parameters) */
bool program_start(struct program_cache *programs, const struct shader *shader, struct error *error) { abort(); }
bool program_finish(struct program_cache *programs, const struct dispatch *dispatch, struct group_counter *counter, struct error *error) { abort(); }
bool staging_create(struct gpu *gpu, size_t bytes, bool uploads, struct staging_buffer *staging, struct error *error) { abort(); }
void *staging_map(struct gpu *gpu, const struct staging_buffer *staging, size_t offset, size_t bytes, struct error *error) { abort(); }
void staging_barrier(const struct staging_buffer *staging) { abort(); }
unsigned copier_create(const struct gpu *gpu) { abort(); }
void copier_run(const struct gpu *gpu, unsigned copier, struct location to, struct location from, size_t bytes, struct group_counter *counter) { abort(); }
void counter_reset(struct group_counter *counter) { abort(); }
struct fence *fence_create(void) { abort(); }
unsigned timer_query_create(void) { abort(); }
void timer_query_begin(unsigned query) { abort(); }
void timer_query_end(void) { abort(); }
uint64_t timer_query_ns(unsigned query) { abort(); }
/* NOLINTEND(misc-unused-parameters) */
// clang-format on
