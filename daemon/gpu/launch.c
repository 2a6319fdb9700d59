/* Dispatching, and keeping the device no more than a slice ahead. */
#include <stdio.h>

#include "gpu/context.h"

enum { /* The locations in shaders/kernel.glsl. */
    PIECE_UNIFORM,
    OTHER_UNIFORMS,
};

static void bind(int slot, enum access access, struct location at, size_t bytes)
{
    static const GLenum texels[] = {[ACCESS_FETCH_WORDS] = GL_R32UI,
                                    [ACCESS_FETCH_PAIRS] = GL_RG32UI,
                                    [ACCESS_FETCH_QUADS] = GL_RGBA32UI};
    if (!is_fetch(access)) {
        glBindBufferRange(GL_SHADER_STORAGE_BUFFER, (GLuint)slot, at.buffer, (GLintptr)at.offset,
                          (GLsizeiptr)bytes);
        return;
    }
    if ((uint8_t)(bytes / STRETCH) == 0 && !at.wrapped)
        bytes += STRETCH;
    glActiveTexture(GL_TEXTURE0 + (GLenum)slot);
    glTexBufferRange(GL_TEXTURE_BUFFER, texels[access], at.buffer, (GLintptr)at.offset,
                     (GLsizeiptr)bytes);
}

/* With these, a fast thread can take more than its share of the items. The last find none left. */
static int64_t spare_groups(const struct dispatch *dispatch, const struct piece *piece)
{
    if (!dispatch->deals_items || piece->requests > 1)
        return 0;
    return MIN(piece->groups / 4, MAX_GROUPS - piece->groups);
}

static void reset_tickets(const struct gpu *gpu)
{
    glMemoryBarrier(GL_BUFFER_UPDATE_BARRIER_BIT);
    glBindBuffer(GL_ATOMIC_COUNTER_BUFFER, gpu->tickets);
    glBufferSubData(GL_ATOMIC_COUNTER_BUFFER, 0, sizeof(uint32_t), &(uint32_t){0});
}

void gpu_run(struct gpu *gpu, const struct dispatch *dispatch, const struct piece *piece,
             struct tally *tally)
{
    for (int i = 0; i < dispatch->binding_count; i++)
        bind(i, dispatch->bindings[i].access, piece->starts[i], piece->bytes[i]);
    int64_t spare = spare_groups(dispatch, piece);
    if (spare)
        reset_tickets(gpu);
    if (!tally_launch(gpu, tally, (uint32_t)((piece->groups + spare) * piece->requests)))
        return;
    glUniform2i(PIECE_UNIFORM, (GLint)piece->first_group, spare ? (GLint)piece->groups : 0);
    glUniform4iv(OTHER_UNIFORMS, dispatch->uniform_count / 4, dispatch->uniforms);
    glDispatchCompute((GLuint)(piece->groups + spare), (GLuint)piece->requests, 1);
    gpu->stats.dispatches++;
}

void gpu_barrier(void)
{
    glMemoryBarrier(GL_SHADER_STORAGE_BARRIER_BIT | GL_TEXTURE_FETCH_BARRIER_BIT |
                    GL_BUFFER_UPDATE_BARRIER_BIT | GL_ATOMIC_COUNTER_BARRIER_BIT);
}

void gpu_end_slice(struct gpu *gpu)
{
    GLsync before = gpu->slice;
    gpu->slice = glFenceSync(GL_SYNC_GPU_COMMANDS_COMPLETE, 0);
    glFlush();
    if (!before)
        return;
    glClientWaitSync(before, 0, GL_TIMEOUT_IGNORED);
    glDeleteSync(before);
}

void gpu_finish(void)
{
    glFinish();
}

void gpu_unbind(struct gpu *gpu)
{
    for (int slot = 0; slot < gpu->info.limits.bindings; slot++) {
        struct location spare = {gpu->spare.name};
        bind(slot, ACCESS_READ, spare, gpu->spare.bytes);
        if (gpu->info.limits.texture_buffers)
            bind(slot, ACCESS_FETCH_WORDS, spare, gpu->spare.bytes);
    }
}

/* Mesa brings a binding up to date only for a program that has it. */
static const char sweeper_source[] =
    "layout(local_size_x = 1) in;\n"
    "layout(std430, binding = 0) buffer Spare { uint word; } buffers[SLOTS];\n"
    "#if TEXTURES\n"
    "layout(binding = 0) uniform highp usamplerBuffer texels;\n"
    "void main() { buffers[SLOTS - 1].word = texelFetch(texels, 0).x; }\n"
    "#else\n"
    "void main() { buffers[SLOTS - 1].word = 0u; }\n"
    "#endif\n";

static GLuint make_sweeper(const struct gpu *gpu)
{
    char defines[64];
    (void)snprintf(defines, sizeof defines, "#define SLOTS %d\n#define TEXTURES %d\n",
                   gpu->info.limits.bindings, gpu->info.limits.texture_buffers);
    const char *parts[] = {gpu->version_line, defines, sweeper_source};
    return glCreateShaderProgramv(GL_COMPUTE_SHADER, COUNT_OF(parts), parts);
}

void gpu_apply_bindings(struct gpu *gpu)
{
    if (!gpu->sweeper)
        gpu->sweeper = make_sweeper(gpu);
    GLint linked = GL_FALSE;
    glGetProgramiv(gpu->sweeper, GL_LINK_STATUS, &linked);
    if (!linked)
        return;
    glUseProgram(gpu->sweeper);
    gpu_barrier();
    glDispatchCompute(1, 1, 1);
    gpu_barrier();
    glFlush();
}
