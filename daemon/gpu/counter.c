#include "gpu/counter.h"

#include <epoxy/gl.h>

/* Each count starts far from the last, so that an old one that is left in memory never passes. */
#define COUNTER_SPACING 0x9e3779b9U

static const char probe_source[] =
    "layout(local_size_x = 1) in;\n"
    "layout(binding = 0) uniform atomic_uint groups;\n"
    "layout(std430, binding = 0) writeonly buffer Report { uint count; };\n"
    "void main() { count = atomicCounterIncrement(groups) + 1u; }\n";

bool counter_create(struct gpu *gpu, struct group_counter *counter, struct error *error)
{
    glGenBuffers(1, &counter->name);
    counter->expected = counter->name * COUNTER_SPACING;
    glBindBuffer(GL_ATOMIC_COUNTER_BUFFER, counter->name);
    glBufferData(GL_ATOMIC_COUNTER_BUFFER, sizeof counter->expected, &counter->expected,
                 GL_DYNAMIC_COPY);
    return gpu_check(gpu, error);
}

void counter_bind(struct group_counter *counter, uint32_t groups)
{
    glBindBufferBase(GL_ATOMIC_COUNTER_BUFFER, COUNTER_BINDING, counter->name);
    counter->expected += groups;
}

void counter_reset(struct group_counter *counter)
{
    counter->expected += COUNTER_SPACING;
    glBindBuffer(GL_ATOMIC_COUNTER_BUFFER, counter->name);
    glBufferSubData(GL_ATOMIC_COUNTER_BUFFER, 0, sizeof counter->expected, &counter->expected);
}

unsigned probe_create(const struct gpu *gpu)
{
    return gpu_link_builtin(gpu, probe_source);
}

void probe_run(unsigned probe, struct group_counter *counter, struct location report)
{
    glUseProgram(probe);
    glBindBufferRange(GL_SHADER_STORAGE_BUFFER, 0, report.buffer, (GLintptr)report.offset,
                      sizeof counter->expected);
    counter_bind(counter, 1);
    glDispatchCompute(1, 1, 1);
}
