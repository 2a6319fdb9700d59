/* The device's limits and health. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "gpu/context.h"

static int64_t query(GLenum name)
{
    GLint64 value = 0;
    glGetInteger64v(name, &value);
    return value;
}

static struct device_limits query_limits(bool software)
{
    bool small = query(GL_MAX_COMPUTE_WORK_GROUP_INVOCATIONS) < 512;
    struct device_limits limits = {
        .bindings = (int)MIN(query(GL_MAX_COMPUTE_SHADER_STORAGE_BLOCKS),
                             MIN(query(GL_MAX_SHADER_STORAGE_BUFFER_BINDINGS), MAX_BINDINGS)),
        .group_size = small ? 128 : 256,
        .binding_bytes = MIN((size_t)query(GL_MAX_SHADER_STORAGE_BLOCK_SIZE), GIB),
        .alignment = (size_t)MAX(query(GL_SHADER_STORAGE_BUFFER_OFFSET_ALIGNMENT), 64)};
    if (software || small)
        limits.variants = software ? SOFTWARE_VARIANTS : SMALL_GPU_VARIANTS;
    limits.host_memory = software && can_wrap_memory();
    if (software && (epoxy_is_desktop_gl() || epoxy_gl_version() >= 32)) {
        limits.texture_buffers = true;
        limits.binding_bytes =
            MIN(limits.binding_bytes, (size_t)query(GL_MAX_TEXTURE_BUFFER_SIZE) * sizeof(uint32_t));
        limits.alignment = MAX(limits.alignment, (size_t)query(GL_TEXTURE_BUFFER_OFFSET_ALIGNMENT));
    }
    return limits;
}

static void describe(struct gpu *gpu, bool baseline)
{
    struct device_info *info = &gpu->info;
    (void)snprintf(info->renderer, sizeof info->renderer, "%s", glGetString(GL_RENDERER));
    (void)snprintf(info->gl_version, sizeof info->gl_version, "%s", glGetString(GL_VERSION));
    bool software = renderer_is_software(info->renderer);
    info->limits = baseline ? BASELINE_LIMITS : query_limits(software);
    info->limits.software = software;
    int cores = software ? spread_workers() : 0;
    if (software && !baseline) { /* The baseline runs kernels as a GPU would. */
        info->limits.cores = cores;
        info->limits.lanes = strstr(info->renderer, "512 bits") ? 16 : 8;
    }
    gpu->version_line = shader_version(&info->limits, epoxy_is_desktop_gl());
}

static void make_textures(struct gpu *gpu)
{
    glGenTextures(MAX_BINDINGS, gpu->textures);
    for (int unit = 0; unit < MAX_BINDINGS; unit++) {
        glActiveTexture(GL_TEXTURE0 + (GLenum)unit);
        glBindTexture(GL_TEXTURE_BUFFER, gpu->textures[unit]);
    }
}

static void make_ticket_counter(void)
{
    GLuint counter;
    glGenBuffers(1, &counter);
    glBindBufferBase(GL_ATOMIC_COUNTER_BUFFER, 0, counter);
    glBufferData(GL_ATOMIC_COUNTER_BUFFER, sizeof(uint32_t), NULL, GL_DYNAMIC_COPY);
}

struct gpu *gpu_open(const char *device, bool baseline, struct error *error)
{
    struct gpu *gpu = calloc(1, sizeof *gpu);
    if (!gpu) {
        error_no_memory(error);
        return NULL;
    }
    if (!context_open(device, &gpu->context, error)) {
        free(gpu);
        return NULL;
    }
    describe(gpu, baseline);
    if (gpu->info.limits.texture_buffers)
        make_textures(gpu);
    if (gpu->info.limits.cores > 1)
        make_ticket_counter();
    if (buffer_create(gpu, gpu->info.limits.alignment, &gpu->spare, error))
        return gpu;
    gpu_close(gpu);
    return NULL;
}

void gpu_close(struct gpu *gpu)
{
    if (gpu->slice)
        glDeleteSync(gpu->slice);
    forget_programs(gpu);
    context_close(&gpu->context);
    free(gpu);
}

const struct device_info *gpu_info(const struct gpu *gpu)
{
    return &gpu->info;
}

struct gpu_stats gpu_stats(const struct gpu *gpu)
{
    return gpu->stats;
}

bool gpu_lost(const struct gpu *gpu)
{
    return gpu->lost;
}

bool gpu_check(struct gpu *gpu, struct error *error)
{
    GLenum code = glGetError();
    gpu->lost |= code == GL_CONTEXT_LOST ||
                 (gpu->context.robust && glGetGraphicsResetStatus() != GL_NO_ERROR);
    if (gpu->lost)
        return error_set(error, STATUS_UNAVAILABLE, "the driver has reset the device");
    if (code == GL_OUT_OF_MEMORY)
        return error_set(error, STATUS_OVERLOADED, "the device is out of memory");
    return code == GL_NO_ERROR ||
           error_set(error, STATUS_INTERNAL, "the driver reports GL error %#x", code);
}
