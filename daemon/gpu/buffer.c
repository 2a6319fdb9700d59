#include "gpu/buffer.h"

#include <epoxy/gl.h>
#include <sys/mman.h>

/* llvmpipe clears a new buffer, which for a large one takes longer than many slices. Fresh pages
 * are cleared one by one, as kernels reach them. */
#define SMALLEST_OF_FRESH_PAGES (8 * MIB)

static size_t page_bytes(const struct buffer *buffer)
{
    return buffer->bytes + TEXTURE_SLACK + 1;
}

static bool wrap_fresh_pages(struct buffer *buffer)
{
    void *pages =
        mmap(NULL, page_bytes(buffer), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED)
        return false;
    buffer->name = buffer_wrap(pages, buffer->bytes + TEXTURE_SLACK).name;
    buffer->pages = pages;
    return true;
}

static void allocate(const struct gpu *gpu, struct buffer *buffer)
{
    const struct device_limits *limits = &gpu->info.limits;
    if (limits->host_memory && buffer->bytes >= SMALLEST_OF_FRESH_PAGES && wrap_fresh_pages(buffer))
        return;
    glGenBuffers(1, &buffer->name);
    glBindBuffer(GL_COPY_WRITE_BUFFER, buffer->name);
    size_t slack = limits->texture_buffers ? TEXTURE_SLACK + 1 : 0;
    glBufferData(GL_COPY_WRITE_BUFFER, (GLsizeiptr)(buffer->bytes + slack), NULL, GL_DYNAMIC_COPY);
}

bool buffer_create(struct gpu *gpu, size_t bytes, struct buffer *buffer, struct error *error)
{
    *buffer = (struct buffer){.bytes = bytes};
    gpu_defer_errors(gpu);
    allocate(gpu, buffer);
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
    if (buffer->pages)
        munmap(buffer->pages, page_bytes(buffer));
    *buffer = (struct buffer){0};
}

void *buffer_map(struct gpu *gpu, struct location at, size_t bytes, enum map_purpose purpose,
                 struct error *error)
{
    static const GLbitfield access[] = {
        [MAP_TO_READ] = GL_MAP_READ_BIT,
        [MAP_TO_FILL] = GL_MAP_WRITE_BIT | GL_MAP_INVALIDATE_RANGE_BIT,
        [MAP_TO_FILL_UNUSED] = GL_MAP_WRITE_BIT | GL_MAP_UNSYNCHRONIZED_BIT};
    gpu_defer_errors(gpu);
    glBindBuffer(GL_COPY_WRITE_BUFFER, at.buffer);
    void *memory = glMapBufferRange(GL_COPY_WRITE_BUFFER, (GLintptr)at.offset, (GLsizeiptr)bytes,
                                    access[purpose]);
    if (!memory && gpu_call_succeeded(gpu, error))
        error_set(error, STATUS_INTERNAL, "the driver cannot map %zu bytes", bytes);
    return memory;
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
