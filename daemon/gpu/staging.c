#include "gpu/staging.h"

#include <epoxy/gl.h>

static void *map_persistently(GLsizeiptr bytes, bool uploads)
{
    GLbitfield access = (uploads ? GL_MAP_WRITE_BIT : GL_MAP_READ_BIT) | GL_MAP_PERSISTENT_BIT |
                        GL_MAP_COHERENT_BIT;
    /* libepoxy resolves this to the EXT function under ES. */
    glBufferStorage(GL_COPY_WRITE_BUFFER, bytes, NULL, access | GL_CLIENT_STORAGE_BIT);
    return glMapBufferRange(GL_COPY_WRITE_BUFFER, 0, bytes, access);
}

bool staging_create(struct gpu *gpu, size_t bytes, bool uploads, struct staging_buffer *staging,
                    struct error *error)
{
    *staging = (struct staging_buffer){.uploads = uploads};
    glGenBuffers(1, &staging->name);
    glBindBuffer(GL_COPY_WRITE_BUFFER, staging->name);
    if (gpu->staging.kind == STAGING_PERSISTENT)
        staging->persistent = map_persistently((GLsizeiptr)bytes, uploads);
    else /* The hint gets write-combined memory for the one, and cached memory for the other. */
        glBufferData(GL_COPY_WRITE_BUFFER, (GLsizeiptr)bytes, NULL,
                     uploads ? GL_STREAM_DRAW : GL_STREAM_READ);
    return gpu_check(gpu, error);
}

void *staging_map(struct gpu *gpu, const struct staging_buffer *staging, size_t offset,
                  size_t bytes, struct error *error)
{
    if (staging->persistent)
        return staging->persistent + offset;
    return buffer_map(gpu, (struct location){staging->name, offset}, bytes,
                      staging->uploads ? MAP_TO_FILL_UNUSED : MAP_TO_READ, error);
}

void staging_unmap(const struct staging_buffer *staging)
{
    if (!staging->persistent)
        buffer_unmap();
}

void staging_barrier(const struct staging_buffer *staging)
{
    gpu_barrier();
    if (staging->persistent)
        glMemoryBarrier(GL_CLIENT_MAPPED_BUFFER_BARRIER_BIT);
}
