#include "gpu/copy.h"

#include <epoxy/gl.h>

#include "proto/util/macros.h"

enum {
    WORD_BYTES = 4,
    GROUP_WORDS = 4096, /* As in the source. */
};

/* Neighbours take neighbouring runs of four words, which compilers move as one. */
static const char copier_source[] =
    "layout(local_size_x = 128) in;\n"
    "layout(binding = 0) uniform atomic_uint groups;\n"
    "layout(std430, binding = 0) writeonly buffer To { uint to[]; };\n"
    "layout(std430, binding = 1) readonly buffer From { uint from[]; };\n"
    "layout(location = 0) uniform ivec4 range;\n"
    "void main() {\n"
    "    int skipped = range.x, lane = int(gl_LocalInvocationID.x % 128u);\n"
    "    int start = int(gl_WorkGroupID.x) * 4096, end = min(start + 4096, range.y);\n"
    "    int i = start + 4 * lane;\n"
    "    for (; i + 4 <= end; i += 512) {\n"
    "        int j = skipped + i;\n"
    "        uvec4 run = uvec4(from[j], from[j + 1], from[j + 2], from[j + 3]);\n"
    "        to[i] = run.x, to[i + 1] = run.y, to[i + 2] = run.z, to[i + 3] = run.w;\n"
    "    }\n"
    "    for (; i < end; i++)\n"
    "        to[i] = from[skipped + i];\n"
    "    barrier();\n"
    "    if (lane == 0)\n"
    "        atomicCounterIncrement(groups);\n"
    "}\n";

unsigned copier_create(const struct gpu *gpu)
{
    return gpu_link_builtin(gpu, copier_source);
}

void copier_run(const struct gpu *gpu, unsigned copier, struct location to, struct location from,
                size_t bytes, struct group_counter *counter)
{
    GLsizeiptr size = round_up((int64_t)bytes, WORD_BYTES);
    GLsizeiptr skipped = (GLsizeiptr)(from.offset % gpu->info.limits.alignment);
    glUseProgram(copier);
    glBindBufferRange(GL_SHADER_STORAGE_BUFFER, 0, to.buffer, (GLintptr)to.offset, size);
    glBindBufferRange(GL_SHADER_STORAGE_BUFFER, 1, from.buffer, (GLintptr)from.offset - skipped,
                      skipped + size);
    GLint range[4] = {(GLint)(skipped / WORD_BYTES), (GLint)(size / WORD_BYTES)};
    glUniform4iv(0, 1, range);
    GLuint groups = (GLuint)(range[1] + GROUP_WORDS - 1) / GROUP_WORDS;
    counter_bind(counter, groups);
    glDispatchCompute(groups, 1, 1);
}
