/*
 * A driver that fails. With DRIVER_FAULT=ordered, a test writes "NAME NUMBER" to the file
 * DRIVER_ORDER at any time, and the driver takes it from there. DRIVER_FAULT=hang and
 * DRIVER_FAULT=reset give those orders once the daemon is ready.
 */
#include <stdio.h>
#include <unistd.h>

#include "drivers/faulty/faulty.h"
#include "proto/util/macros.h"

static struct {
    char name[32];
    long number;
} order;

static GLenum planted_error;
static long sizes[1 << 16], held; /* Of buffers, by name, and in all. */

static void take_order(void)
{
    const char *path = getenv("DRIVER_ORDER");
    FILE *file = path ? fopen(path, "re") : NULL;
    if (!file)
        return;
    char number[32];
    if (fscanf(file, "%31s %31s", order.name, number) != 2)
        abort();
    order.number = strtol(number, NULL, 10);
    fclose(file);
    unlink(path);
}

bool is_ordered(const char *name)
{
    take_order();
    return strcmp(order.name, name) == 0;
}

/* For an order that strikes one call: the NUMBERth from when it was given. */
static bool is_due(const char *name)
{
    return is_ordered(name) && --order.number == 0;
}

static GLenum get_error(void)
{
    GLenum code = planted_error ? planted_error : REAL(glGetError)();
    planted_error = code == GL_CONTEXT_LOST ? code : GL_NO_ERROR;
    return code;
}

/* Only a kernel has uniforms. The daemon's own dispatches are numbered only for "drop-any". */
static bool is_kernel;

static void set_piece(GLint location, GLint first, GLint dealt)
{
    is_kernel = true;
    REAL(glUniform2i)(location, first, dealt);
}

static void dispatch(GLuint x, GLuint y, GLuint z)
{
    bool numbered = is_kernel;
    is_kernel = false;
    if (is_ordered("reset"))
        planted_error = GL_CONTEXT_LOST;
    else if (is_due("starve-dispatch") || is_ordered("starve-dispatches"))
        planted_error = GL_OUT_OF_MEMORY;
    else if (numbered && is_due("cut"))
        REAL(glDispatchCompute)(y > 1 ? x : x - 1, y > 1 ? y - 1 : y, z);
    else if (!(numbered && is_due("drop")) && !is_due("drop-any") && !is_ordered("drop-all"))
        REAL(glDispatchCompute)(x, y, z);
}

/* Until a new program's first launch is read back, a stall may be its compiler's. */
static bool has_new_program;

static void link_program(GLuint program)
{
    has_new_program = true;
    if (is_due("starve-link")) {
        planted_error = GL_OUT_OF_MEMORY;
        return;
    }
    if (is_ordered("slow-link"))
        sleep((unsigned)order.number);
    REAL(glLinkProgram)(program);
}

/* With "memory", the device has NUMBER bytes. Staging buffers are in the host's. */
static void allocate(GLenum target, GLsizeiptr size, const void *data, GLenum usage)
{
    GLint name = 0;
    if (target == GL_COPY_WRITE_BUFFER && usage == GL_DYNAMIC_COPY)
        glGetIntegerv(GL_COPY_WRITE_BUFFER_BINDING, &name);
    if (is_due("starve-buffer") || (name && is_ordered("memory") && held + size > order.number)) {
        planted_error = GL_OUT_OF_MEMORY;
        return;
    }
    if (name && (size_t)name < COUNT_OF(sizes))
        held += sizes[name] = size;
    REAL(glBufferData)(target, size, data, usage);
}

static void delete_buffers(GLsizei count, const GLuint *names)
{
    for (GLsizei i = 0; i < count && names[i] < COUNT_OF(sizes); i++) {
        held -= sizes[names[i]];
        sizes[names[i]] = 0;
    }
    REAL(glDeleteBuffers)(count, names);
}

static void *map(GLenum target, GLintptr offset, GLsizeiptr length, GLbitfield access)
{
    /* This is where the host waits for the device. */
    while (is_ordered("hang") && !has_new_program)
        pause();
    has_new_program &= !(access & GL_MAP_READ_BIT);
    if (!is_due("starve-map"))
        return REAL(glMapBufferRange)(target, offset, length, access);
    planted_error = GL_OUT_OF_MEMORY;
    return NULL;
}

static void copy(GLenum from, GLenum to, GLintptr source, GLintptr destination, GLsizeiptr size)
{
    if (is_due("starve-copy"))
        planted_error = GL_OUT_OF_MEMORY;
    else
        REAL(glCopyBufferSubData)(from, to, source, destination, size);
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names. */
void __real_systemd_say_ready(const void *server);
void __wrap_systemd_say_ready(const void *server);

void __wrap_systemd_say_ready(const void *server)
{
    if (fault_is("hang") || fault_is("reset"))
        snprintf(order.name, sizeof order.name, "%s", getenv("DRIVER_FAULT"));
    __real_systemd_say_ready(server);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

__attribute__((constructor(101))) static void plant(void)
{
    if (!fault_is("ordered") && !fault_is("async") && !fault_is("hang") && !fault_is("reset"))
        return;
    epoxy_glGetError = get_error;
    epoxy_glDispatchCompute = dispatch;
    epoxy_glUniform2i = set_piece;
    epoxy_glLinkProgram = link_program;
    epoxy_glBufferData = allocate;
    epoxy_glDeleteBuffers = delete_buffers;
    epoxy_glMapBufferRange = map;
    epoxy_glCopyBufferSubData = copy;
}
