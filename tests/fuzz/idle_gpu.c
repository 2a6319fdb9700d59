/*
 * Linked in place of daemon/gpu/, this is a device that compiles nothing and computes zeros, so
 * that the rest of the daemon runs at a fuzzer's pace. It insists on what a driver may not check:
 * that every range lies within its buffer.
 */
#include <stdlib.h>
#include <string.h>

#include "device/family.h"
#include "fuzz/fuzz.h"
#include "gpu/gpu.h"
#include "proto/util/macros.h"
#include "server/setup/self_test.h"
#include "support/onnx/planning.h"

struct gpu {
    struct device_info info;
};

/* By name, from 1. */
static struct {
    char *bytes;
    size_t size;
} buffers[1 << 16];

struct gpu *gpu_open(const struct device_options *options, struct error *error)
{
    (void)error;
    static struct gpu gpu = {{"idle", "none"}};
    gpu.info.family = family_named("generic");
    gpu.info.limits = *test_limits(options->baseline ? DEVICE_BASELINE : DEVICE_LLVMPIPE);
    return &gpu;
}

const struct device_info *gpu_info(const struct gpu *gpu)
{
    return &gpu->info;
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

uint32_t *buffer_map(struct gpu *gpu, struct location at, size_t bytes, bool overwrite,
                     struct error *error)
{
    (void)gpu, (void)overwrite, (void)error;
    ENSURE(bytes > 0);
    return range(at, bytes);
}

void buffer_copy(struct location to, struct location from, size_t bytes)
{
    memcpy(range(to, bytes), range(from, bytes), bytes);
}

void gpu_run(struct gpu *gpu, const struct dispatch *dispatch, const struct piece *piece,
             struct tally *tally)
{
    (void)tally;
    const struct device_limits *limits = &gpu->info.limits;
    ENSURE(piece->groups > 0 && piece->groups <= MAX_GROUPS);
    ENSURE(piece->requests > 0 && piece->requests <= MAX_GROUPS);
    for (int i = 0; i < dispatch->binding_count; i++) {
        ENSURE(piece->bytes[i] > 0 && piece->bytes[i] <= limits->binding_bytes);
        ENSURE(piece->starts[i].offset % limits->alignment == 0);
        void *bytes = range(piece->starts[i], piece->bytes[i]);
        if (dispatch->bindings[i].access == ACCESS_WRITE && piece->first_group == 0)
            memset(bytes, 0, piece->bytes[i]);
    }
}

struct gpu_stats gpu_stats(const struct gpu *gpu)
{
    (void)gpu;
    return (struct gpu_stats){0};
}

bool gpu_check(struct gpu *gpu, struct error *error)
{
    (void)gpu, (void)error;
    return true;
}

bool tally_check(struct gpu *gpu, struct tally *tally, struct error *error)
{
    (void)gpu, (void)tally, (void)error;
    return true;
}

bool gpu_compiling(const struct gpu *gpu)
{
    (void)gpu;
    return false;
}

bool gpu_lost(const struct gpu *gpu)
{
    (void)gpu;
    return false;
}

bool gpu_has_program(const struct gpu *gpu, const struct shader *shader)
{
    (void)gpu, (void)shader;
    return true;
}

bool gpu_use_program(struct gpu *gpu, const struct dispatch *dispatch, struct error *error)
{
    (void)gpu, (void)dispatch, (void)error;
    return true;
}

/* Zeros would not pass. */
void self_test_start(struct self_test *test)
{
    test->done(test, NULL);
}

// clang-format off
void self_test_cancel(struct self_test *test) { (void)test; }
void gpu_close(struct gpu *gpu) { (void)gpu; }
void gpu_end_slice(struct gpu *gpu) { (void)gpu; }
void gpu_unbind(struct gpu *gpu) { (void)gpu; }
void gpu_apply_bindings(struct gpu *gpu) { (void)gpu; }
void tally_destroy(struct tally *tally) { (void)tally; }
void buffer_unmap(void) {}
void gpu_barrier(void) {}
void gpu_finish(void) {}
// clang-format on
