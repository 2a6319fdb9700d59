/*
 * Proves that dispatches ran. When a job faults or times out, some drivers tell GL nothing: the
 * fence signals, and memory keeps what it held. So each work group counts itself as it ends.
 */
#include "gpu/context.h"

/* Each count starts far from the last, so that one left in recycled memory never passes. */
#define TALLY_SPACING 0x9e3779b9U

static const char probe_source[] = "layout(local_size_x = 1) in;\n"
                                   "layout(binding = 0) uniform atomic_uint tally;\n"
                                   "void main() { atomicCounterIncrement(tally); }\n";

void make_probe(struct gpu *gpu)
{
    const char *parts[] = {gpu->version_line, probe_source};
    gpu->probe = glCreateShaderProgramv(GL_COMPUTE_SHADER, COUNT_OF(parts), parts);
}

/* A dispatch with a counter that has no memory would crash some drivers. */
static bool create_counter(struct gpu *gpu, struct tally *tally)
{
    tally->expected = gpu->tally_start += TALLY_SPACING;
    glGenBuffers(1, &tally->counter);
    glBindBuffer(GL_ATOMIC_COUNTER_BUFFER, tally->counter);
    glBufferData(GL_ATOMIC_COUNTER_BUFFER, sizeof tally->expected, &tally->expected,
                 GL_DYNAMIC_COPY);
    defer_errors(gpu);
    if (gpu->deferred != GL_NO_ERROR)
        tally_destroy(tally);
    return tally->counter != 0;
}

bool tally_launch(struct gpu *gpu, struct tally *tally, uint32_t groups)
{
    if (!tally->counter && !create_counter(gpu, tally))
        return false;
    glBindBufferBase(GL_ATOMIC_COUNTER_BUFFER, TALLY_BINDING, tally->counter);
    tally->expected += groups;
    return true;
}

void tally_destroy(struct tally *tally)
{
    glDeleteBuffers(1, &tally->counter);
    *tally = (struct tally){0};
}

static bool run_probe(struct gpu *gpu, struct tally *tally, struct error *error)
{
    glUseProgram(gpu->probe);
    if (tally_launch(gpu, tally, 1))
        glDispatchCompute(1, 1, 1);
    if (gpu_check(gpu, error))
        return true;
    tally_destroy(tally);
    return false;
}

/* With no dispatch of its own, a tally still shows that the device has not stopped. */
static bool count_missing(struct gpu *gpu, struct tally *tally, uint32_t *missing,
                          struct error *error)
{
    if (!tally->counter && !run_probe(gpu, tally, error))
        return false;
    gpu_barrier();
    const uint32_t *count =
        buffer_map(gpu, (struct location){tally->counter}, sizeof *count, false, error);
    if (!count)
        return false;
    *missing = tally->expected - *count;
    buffer_unmap();
    return true;
}

/* Most drivers go on after a failed job, but virgl's host ignores the context from then on. */
static bool drops_everything(struct gpu *gpu)
{
    struct tally tally = {0};
    uint32_t missing;
    struct error error;
    bool dropped = count_missing(gpu, &tally, &missing, &error) && missing > 0;
    tally_destroy(&tally);
    return dropped;
}

bool tally_check(struct gpu *gpu, struct tally *tally, struct error *error)
{
    uint32_t missing;
    if (!count_missing(gpu, tally, &missing, error))
        return false;
    if (missing == 0)
        return true;
    gpu->lost |= drops_everything(gpu);
    if (gpu->lost)
        return error_set(error, STATUS_UNAVAILABLE, "the device runs none of the work it is given");
    int reset_ms = gpu->info.family->reset_ms;
    if (reset_ms == 0)
        return error_set(error, STATUS_UNAVAILABLE, "the device left work undone");
    return error_set(error, STATUS_UNAVAILABLE,
                     "the device left work undone: a job faulted, or outlasted its driver's limit "
                     "(often %d ms)",
                     reset_ms);
}
