#include "gpu/gpu.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "gpu/driver/context.h"
#include "gpu/driver/llvmpipe_threads.h"
#include "plan/plan.h"
#include "proto/util/size.h"

static int64_t query(GLenum name)
{
    GLint64 value = 0;
    glGetInteger64v(name, &value);
    return value;
}

/* GL allows a texture buffer as few as 65,536 elements, which would cut every tensor to launches.
 */
static bool has_texture_buffers(void)
{
    return (epoxy_is_desktop_gl() || epoxy_gl_version() >= 32) &&
           (size_t)query(GL_MAX_TEXTURE_BUFFER_SIZE) * sizeof(uint32_t) >=
               BASELINE_LIMITS.binding_bytes;
}

static struct device_limits query_limits(void)
{
    return (struct device_limits){
        .texture_buffers = has_texture_buffers(),
        .bindings = (int)MIN(query(GL_MAX_COMPUTE_SHADER_STORAGE_BLOCKS),
                             MIN(query(GL_MAX_SHADER_STORAGE_BUFFER_BINDINGS), MAX_BINDINGS)),
        .group_size = (int)query(GL_MAX_COMPUTE_WORK_GROUP_INVOCATIONS),
        .binding_bytes = MIN((size_t)query(GL_MAX_SHADER_STORAGE_BLOCK_SIZE), GIB),
        .alignment = (size_t)MAX(query(GL_SHADER_STORAGE_BUFFER_OFFSET_ALIGNMENT), 64)};
}

static void fit_to_textures(struct device_limits *limits)
{
    limits->binding_bytes =
        MIN(limits->binding_bytes, (size_t)query(GL_MAX_TEXTURE_BUFFER_SIZE) * sizeof(uint32_t));
    limits->alignment = MAX(limits->alignment, (size_t)query(GL_TEXTURE_BUFFER_OFFSET_ALIGNMENT));
}

/* Mesa lists AMD_pinned_memory for desktop GL alone, but some versions honour it in ES too. */
static bool can_wrap_memory(void)
{
    glBindBuffer(GL_EXTERNAL_VIRTUAL_MEMORY_BUFFER_AMD, 0);
    return glGetError() == GL_NO_ERROR;
}

/* For a device that computes in the host's threads. */
static void offer_host(struct device_limits *limits, const char *renderer, int cores)
{
    limits->host_memory = can_wrap_memory();
    limits->whole_groups = limits->exact_division = true;
    limits->cores = cores;
    limits->lanes = strstr(renderer, "512 bits") ? 16 : 8;
}

static bool has(const char *es_extension, const char *desktop_extension)
{
    return epoxy_has_gl_extension(epoxy_is_desktop_gl() ? desktop_extension : es_extension);
}

static int allowed_cores(void)
{
    cpu_set_t allowed;
    return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 0;
}

static void choose_execution(struct gpu *gpu, const struct family *own, bool baseline)
{
    gpu->cpu_cores = gpu->info.software ? allowed_cores() : 0;
    gpu->staging = gpu->info.family->staging;
    if (gpu->staging.kind == STAGING_PERSISTENT &&
        (baseline || !has("GL_EXT_buffer_storage", "GL_ARB_buffer_storage")))
        gpu->staging.kind = STAGING_MAPPED;
    gpu->synchronous = own->lanes || gpu->staging.kind == STAGING_NONE;
    if (gpu->synchronous || baseline)
        return;
    gpu->has_timers = has("GL_EXT_disjoint_timer_query", "GL_ARB_timer_query");
    gpu->compiles_in_parallel = epoxy_has_gl_extension("GL_KHR_parallel_shader_compile");
    if (gpu->compiles_in_parallel)
        glMaxShaderCompilerThreadsKHR(UINT32_MAX);
}

static void describe(struct gpu *gpu, const struct device_options *options)
{
    struct device_info *info = &gpu->info;
    (void)snprintf(info->renderer, sizeof info->renderer, "%s", glGetString(GL_RENDERER));
    (void)snprintf(info->gl_version, sizeof info->gl_version, "%s", glGetString(GL_VERSION));
    info->own_memory = gpu->context->own_memory;
    info->software = renderer_is_software(info->renderer);
    const struct family *own = family_of(info->renderer, (const char *)glGetString(GL_VENDOR));
    struct device_limits offered = query_limits();
    if (own->lanes)
        offer_host(&offered, info->renderer, pin_llvmpipe_threads());

    info->family = options->family ? options->family : own;
    if (options->baseline && !options->family)
        info->family = family_named("generic");
    info->limits = family_limits(info->family, options->baseline ? BASELINE_LIMITS : offered);
    if (info->limits.texture_buffers)
        fit_to_textures(&info->limits);
    gpu->version_line = shader_version(&info->limits, epoxy_is_desktop_gl());
    choose_execution(gpu, own, options->baseline);
}

bool gpu_open(struct gpu *gpu, const struct device_options *options, struct error *error)
{
    *gpu = (struct gpu){malloc(sizeof *gpu->context)};
    if (!gpu->context)
        return error_no_memory(error);
    if (!context_open(options->name, gpu->context, error)) {
        free(gpu->context);
        return false;
    }
    describe(gpu, options);
    return true;
}

void gpu_close(struct gpu *gpu)
{
    context_close(gpu->context);
    free(gpu->context);
}

static bool judge(struct gpu *gpu, GLenum code, struct error *error)
{
    gpu->lost |= code == GL_CONTEXT_LOST ||
                 (gpu->context->robust && glGetGraphicsResetStatus() != GL_NO_ERROR);
    if (gpu->lost)
        return error_set(error, STATUS_UNAVAILABLE, "the driver has reset the device");
    if (code == GL_OUT_OF_MEMORY)
        return error_set(error, STATUS_OVERLOADED, "the device is out of memory");
    return code == GL_NO_ERROR ||
           error_set(error, STATUS_INTERNAL, "the driver reports GL error %#x", code);
}

void gpu_defer_errors(struct gpu *gpu)
{
    GLenum code = glGetError();
    gpu->lost |= code == GL_CONTEXT_LOST;
    if (gpu->deferred == GL_NO_ERROR)
        gpu->deferred = code;
}

bool gpu_call_succeeded(struct gpu *gpu, struct error *error)
{
    return judge(gpu, glGetError(), error);
}

bool gpu_check(struct gpu *gpu, struct error *error)
{
    gpu_defer_errors(gpu);
    GLenum code = gpu->deferred;
    gpu->deferred = GL_NO_ERROR;
    return judge(gpu, code, error);
}

unsigned gpu_link_builtin(const struct gpu *gpu, const char *source)
{
    const char *parts[] = {gpu->version_line, source};
    return glCreateShaderProgramv(GL_COMPUTE_SHADER, COUNT_OF(parts), parts);
}

void gpu_barrier(void)
{
    glMemoryBarrier(GL_SHADER_STORAGE_BARRIER_BIT | GL_TEXTURE_FETCH_BARRIER_BIT |
                    GL_BUFFER_UPDATE_BARRIER_BIT | GL_ATOMIC_COUNTER_BARRIER_BIT);
}

void gpu_finish(void)
{
    glFinish();
}
