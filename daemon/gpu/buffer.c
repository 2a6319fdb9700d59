#include "gpu/buffer.h"

#include <epoxy/gl.h>

bool buffer_create(struct gpu *gpu, size_t bytes, struct buffer *buffer, struct error *error)
{
    *buffer = (struct buffer){.bytes = bytes};
    gpu_defer_errors(gpu);
    glGenBuffers(1, &buffer->name);
    glBindBuffer(GL_COPY_WRITE_BUFFER, buffer->name);
    size_t slack = gpu->info.limits.texture_buffers ? TEXTURE_SLACK + 1 : 0;
    glBufferData(GL_COPY_WRITE_BUFFER, (GLsizeiptr)(bytes + slack), NULL, GL_DYNAMIC_COPY);
    if (gpu_call_succeeded(gpu, error))
        return true;
    buffer_destroy(buffer);
    return false;
}

/* No range includes the byte that makes its size odd. */
struct buffer buffer_wrap(const void *memory, size_t bytes)
{
    struct buffer buffer = {.bytes = bytes};
    glGenBuffers(1, &buffer.name);
    glBindBuffer(GL_EXTERNAL_VIRTUAL_MEMORY_BUFFER_AMD, buffer.name);
    glBufferData(GL_EXTERNAL_VIRTUAL_MEMORY_BUFFER_AMD, (GLsizeiptr)bytes + 1, memory,
                 GL_DYNAMIC_COPY);
    return buffer;
}

void buffer_destroy(struct buffer *buffer)
{
    glDeleteBuffers(1, &buffer->name);
    *buffer = (struct buffer){0};
}

uint32_t *buffer_map(struct gpu *gpu, struct location at, size_t bytes, bool overwrite,
                     struct error *error)
{
    GLbitfield access =
        overwrite ? GL_MAP_WRITE_BIT | GL_MAP_INVALIDATE_RANGE_BIT : GL_MAP_READ_BIT;
    gpu_defer_errors(gpu);
    glBindBuffer(GL_COPY_WRITE_BUFFER, at.buffer);
    uint32_t *words =
        glMapBufferRange(GL_COPY_WRITE_BUFFER, (GLintptr)at.offset, (GLsizeiptr)bytes, access);
    if (!words && gpu_call_succeeded(gpu, error))
        error_set(error, STATUS_INTERNAL, "the driver cannot map %zu bytes", bytes);
    return words;
}

void buffer_unmap(void)
{
    glUnmapBuffer(GL_COPY_WRITE_BUFFER);
}

void buffer_copy(struct location to, struct location from, size_t bytes)
{
    glBindBuffer(GL_COPY_READ_BUFFER, from.buffer);
    glBindBuffer(GL_COPY_WRITE_BUFFER, to.buffer);
    glCopyBufferSubData(GL_COPY_READ_BUFFER, GL_COPY_WRITE_BUFFER, (GLintptr)from.offset,
                        (GLintptr)to.offset, (GLsizeiptr)bytes);
}
