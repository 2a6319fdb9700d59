#include "gpu/counter.h"

#include <epoxy/gl.h>

#include "device/family.h"
#include "gpu/buffer.h"
#include "proto/util/macros.h"

/* Each count starts far from the last, so that one left in recycled memory never passes. */
#define COUNTER_SPACING 0x9e3779b9U

static const char probe_source[] = "layout(local_size_x = 1) in;\n"
                                   "layout(binding = 0) uniform atomic_uint counter;\n"
                                   "void main() { atomicCounterIncrement(counter); }\n";

unsigned probe_create(const struct gpu *gpu)
{
    const char *parts[] = {gpu->version_line, probe_source};
    return glCreateShaderProgramv(GL_COMPUTE_SHADER, COUNT_OF(parts), parts);
}

/* A dispatch with a counter that has no memory would crash some drivers. */
static bool create_counter(struct gpu *gpu, struct group_counter *counter)
{
    static _Thread_local uint32_t start;
    counter->expected = start += COUNTER_SPACING;
    glGenBuffers(1, &counter->name);
    glBindBuffer(GL_ATOMIC_COUNTER_BUFFER, counter->name);
    glBufferData(GL_ATOMIC_COUNTER_BUFFER, sizeof counter->expected, &counter->expected,
                 GL_DYNAMIC_COPY);
    gpu_defer_errors(gpu);
    if (gpu->deferred != GL_NO_ERROR)
        counter_destroy(counter);
    return counter->name != 0;
}

bool counter_bind(struct gpu *gpu, struct group_counter *counter, uint32_t groups)
{
    if (!counter->name && !create_counter(gpu, counter))
        return false;
    glBindBufferBase(GL_ATOMIC_COUNTER_BUFFER, COUNTER_BINDING, counter->name);
    counter->expected += groups;
    return true;
}

void counter_destroy(struct group_counter *counter)
{
    glDeleteBuffers(1, &counter->name);
    *counter = (struct group_counter){0};
}

static bool run_probe(struct gpu *gpu, unsigned probe, struct group_counter *counter,
                      struct error *error)
{
    glUseProgram(probe);
    if (counter_bind(gpu, counter, 1))
        glDispatchCompute(1, 1, 1);
    if (gpu_check(gpu, error))
        return true;
    counter_destroy(counter);
    return false;
}

/* With no dispatch of its own, a counter still shows that the device has not stopped. */
static bool count_missing(struct gpu *gpu, unsigned probe, struct group_counter *counter,
                          uint32_t *missing, struct error *error)
{
    if (!counter->name && !run_probe(gpu, probe, counter, error))
        return false;
    gpu_barrier();
    const uint32_t *count =
        buffer_map(gpu, (struct location){counter->name}, sizeof *count, false, error);
    if (!count)
        return false;
    *missing = counter->expected - *count;
    buffer_unmap();
    return true;
}

/* Most drivers go on after a failed job, but virgl's host ignores the context from then on. */
static bool drops_everything(struct gpu *gpu, unsigned probe)
{
    struct group_counter counter = {0};
    uint32_t missing;
    struct error error;
    bool dropped = count_missing(gpu, probe, &counter, &missing, &error) && missing > 0;
    counter_destroy(&counter);
    return dropped;
}

bool counter_check(struct gpu *gpu, unsigned probe, struct group_counter *counter,
                   struct error *error)
{
    uint32_t missing;
    if (!count_missing(gpu, probe, counter, &missing, error))
        return false;
    if (missing == 0)
        return true;
    gpu->lost |= drops_everything(gpu, probe);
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
