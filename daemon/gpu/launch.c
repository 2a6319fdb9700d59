#include "gpu/launch.h"

#include <epoxy/gl.h>
#include <stdio.h>

#include "proto/util/macros.h"

enum { /* The locations in shaders/kernel.glsl. */
    LAUNCH_UNIFORM,
    OTHER_UNIFORMS,
};

enum {
    TICKETS_BINDING = 1
};

static void make_textures(struct launcher *launcher)
{
    glGenTextures(MAX_BINDINGS, launcher->textures);
    for (int unit = 0; unit < MAX_BINDINGS; unit++) {
        glActiveTexture(GL_TEXTURE0 + (GLenum)unit);
        glBindTexture(GL_TEXTURE_BUFFER, launcher->textures[unit]);
    }
}

static void make_ticket_counter(struct launcher *launcher)
{
    glGenBuffers(1, &launcher->tickets);
    glBindBufferBase(GL_ATOMIC_COUNTER_BUFFER, TICKETS_BINDING, launcher->tickets);
    glBufferData(GL_ATOMIC_COUNTER_BUFFER, sizeof(uint32_t), NULL, GL_DYNAMIC_COPY);
}

bool launcher_open(struct launcher *launcher, struct gpu *gpu, struct error *error)
{
    *launcher = (struct launcher){gpu};
    if (gpu->info.limits.texture_buffers)
        make_textures(launcher);
    if (gpu->info.limits.cores > 1)
        make_ticket_counter(launcher);
    return buffer_create(gpu, gpu->info.limits.alignment, &launcher->placeholder, error);
}

static void bind(int slot, enum access access, struct location at, size_t bytes)
{
    static const GLenum texels[] = {[ACCESS_FETCH_WORDS] = GL_R32UI,
                                    [ACCESS_FETCH_PAIRS] = GL_RG32UI,
                                    [ACCESS_FETCH_VEC4S] = GL_RGBA32UI};
    if (!is_fetch(access)) {
        glBindBufferRange(GL_SHADER_STORAGE_BUFFER, (GLuint)slot, at.buffer, (GLintptr)at.offset,
                          (GLsizeiptr)bytes);
        return;
    }
    if ((uint8_t)(bytes / TEXTURE_SLACK) == 0 && !at.wrapped)
        bytes += TEXTURE_SLACK;
    glActiveTexture(GL_TEXTURE0 + (GLenum)slot);
    glTexBufferRange(GL_TEXTURE_BUFFER, texels[access], at.buffer, (GLintptr)at.offset,
                     (GLsizeiptr)bytes);
}

/* With these, a fast thread can take more than its share of the items. The last find none left. */
static int64_t extra_groups(const struct dispatch *dispatch, const struct gpu_launch *launch)
{
    if (!dispatch->deals_items || launch->requests > 1)
        return 0;
    return MIN(launch->groups / 4, MAX_GROUPS - launch->groups);
}

static void reset_tickets(const struct launcher *launcher)
{
    glMemoryBarrier(GL_BUFFER_UPDATE_BARRIER_BIT);
    glBindBuffer(GL_ATOMIC_COUNTER_BUFFER, launcher->tickets);
    glBufferSubData(GL_ATOMIC_COUNTER_BUFFER, 0, sizeof(uint32_t), &(uint32_t){0});
}

void launcher_run(struct launcher *launcher, const struct dispatch *dispatch,
                  const struct gpu_launch *launch, struct group_counter *counter)
{
    for (int i = 0; i < dispatch->binding_count; i++)
        bind(i, dispatch->bindings[i].access, launch->starts[i], launch->bytes[i]);
    int64_t extra = extra_groups(dispatch, launch);
    if (extra)
        reset_tickets(launcher);
    counter_bind(counter, (uint32_t)((launch->groups + extra) * launch->requests));
    glUniform2i(LAUNCH_UNIFORM, (GLint)launch->first_group, extra ? (GLint)launch->groups : 0);
    glUniform4iv(OTHER_UNIFORMS, dispatch->uniform_count / 4, dispatch->uniforms);
    glDispatchCompute((GLuint)(launch->groups + extra), (GLuint)launch->requests, 1);
    launcher->launches++;
}

void launcher_unbind(struct launcher *launcher)
{
    for (int slot = 0; slot < launcher->gpu->info.limits.bindings; slot++) {
        struct location nothing = {launcher->placeholder.name};
        bind(slot, ACCESS_READ, nothing, launcher->placeholder.bytes);
        if (launcher->gpu->info.limits.texture_buffers)
            bind(slot, ACCESS_FETCH_WORDS, nothing, launcher->placeholder.bytes);
    }
}

/* Mesa brings a binding up to date only for a program that has it. */
static const char rebinder_source[] =
    "layout(local_size_x = 1) in;\n"
    "layout(std430, binding = 0) buffer Any { uint word; } buffers[SLOTS];\n"
    "#if TEXTURES\n"
    "layout(binding = 0) uniform highp usamplerBuffer texels;\n"
    "void main() { buffers[SLOTS - 1].word = texelFetch(texels, 0).x; }\n"
    "#else\n"
    "void main() { buffers[SLOTS - 1].word = 0u; }\n"
    "#endif\n";

static GLuint make_rebinder(const struct launcher *launcher)
{
    const struct device_limits *limits = &launcher->gpu->info.limits;
    char source[64 + sizeof rebinder_source];
    (void)snprintf(source, sizeof source, "#define SLOTS %d\n#define TEXTURES %d\n%s",
                   limits->bindings, limits->texture_buffers, rebinder_source);
    return gpu_link_builtin(launcher->gpu, source);
}

void launcher_apply_bindings(struct launcher *launcher)
{
    if (!launcher->rebinder)
        launcher->rebinder = make_rebinder(launcher);
    GLint linked = GL_FALSE;
    glGetProgramiv(launcher->rebinder, GL_LINK_STATUS, &linked);
    if (!linked)
        return;
    glUseProgram(launcher->rebinder);
    gpu_barrier();
    glDispatchCompute(1, 1, 1);
    gpu_barrier();
    glFlush();
}
