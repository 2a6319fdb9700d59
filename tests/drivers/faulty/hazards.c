/*
 * DRIVER_FAULT=hazards ends the daemon at the first use of memory that would race on a GPU: a read
 * of what a dispatch wrote, or a write to what one used, with no barrier of the right kind between.
 * A fence alone does not count, since GL promises nothing by it. DRIVER_IGNORES is a mask of
 * barrier bits to overlook, by which a test sees that this works.
 */
#include <stdio.h>

#include "drivers/faulty/faulty.h"
#include "gpu/launch.h"
#include "proto/util/macros.h"

#define STORAGE GL_SHADER_STORAGE_BARRIER_BIT
#define FETCH GL_TEXTURE_FETCH_BARRIER_BIT
#define UPDATE GL_BUFFER_UPDATE_BARRIER_BIT

enum use {
    USE_NONE,
    USE_FETCH,
    USE_READ,
    USE_WRITE,
    USE_ATOMIC
};

struct span {
    GLuint buffer;
    GLintptr start, end;
};

/* What dispatches have touched, and the barriers that must come before others may. */
static struct touch {
    struct span span;
    bool written;
    GLbitfield awaits;
} touches[1 << 16];
static size_t touch_count;

static struct uses {
    enum use of[MAX_BINDINGS];
    bool scatters;
} latest_shader, programs[1 << 14], *current;

static struct span storage[MAX_BINDINGS], textures[MAX_BINDINGS], counter;
static GLenum texture_unit;
static bool has_items, is_later_launch;

static enum use declared_use(const char *text)
{
    static const char *const words[] = {[USE_FETCH] = " uniform highp usamplerBuffer",
                                        [USE_READ] = " readonly",
                                        [USE_WRITE] = " writeonly"};
    for (enum use use = USE_FETCH; use <= USE_WRITE; use++)
        if (strncmp(text, words[use], strlen(words[use])) == 0)
            return use;
    return USE_NONE;
}

static void read_declarations(const char *part)
{
    static const char binding[] = "binding = ", status[] = "#define STATUS_BINDING ";
    for (const char *at = part; (at = strstr(at, binding));) {
        char *end;
        long slot = strtol(at += strlen(binding), &end, 10);
        if (declared_use(end + 1) != USE_NONE)
            latest_shader.of[slot] = declared_use(end + 1);
    }
    latest_shader.scatters |= strstr(part, " < uint(span))") != NULL;
    if ((part = strstr(part, status)))
        latest_shader.of[strtol(part + strlen(status), NULL, 10)] = USE_ATOMIC;
}

static void read_shader(GLsizei count, const GLchar *const *parts)
{
    latest_shader = (struct uses){0};
    for (GLsizei i = 0; i < count; i++)
        read_declarations(parts[i]);
}

static void source(GLuint shader, GLsizei count, const GLchar *const *parts, const GLint *lengths)
{
    read_shader(count, parts);
    REAL(glShaderSource)(shader, count, parts, lengths);
}

static void link_program(GLuint program)
{
    programs[program % COUNT_OF(programs)] = latest_shader;
    REAL(glLinkProgram)(program);
}

static GLuint link_builtin(GLenum stage, GLsizei count, const GLchar *const *parts)
{
    read_shader(count, parts);
    GLuint program = REAL(glCreateShaderProgramv)(stage, count, parts);
    programs[program % COUNT_OF(programs)] = latest_shader;
    return program;
}

static void use_program(GLuint program)
{
    has_items = true;
    current = &programs[program % COUNT_OF(programs)];
    REAL(glUseProgram)(program);
}

static void bind_range(GLenum target, GLuint slot, GLuint buffer, GLintptr start, GLsizeiptr size)
{
    storage[slot] = (struct span){buffer, start, start + size};
    REAL(glBindBufferRange)(target, slot, buffer, start, size);
}

static void bind_counter(GLenum target, GLuint slot, GLuint buffer)
{
    if (slot == COUNTER_BINDING)
        counter = (struct span){buffer, 0, sizeof(uint32_t)};
    REAL(glBindBufferBase)(target, slot, buffer);
}

static void choose_unit(GLenum unit)
{
    texture_unit = unit - GL_TEXTURE0;
    REAL(glActiveTexture)(unit);
}

static void bind_texture(GLenum target, GLenum format, GLuint buffer, GLintptr start,
                         GLsizeiptr size)
{
    GLsizeiptr stretch = (uint8_t)(size / TEXTURE_SLACK) == 1 ? TEXTURE_SLACK : 0; /* Never read. */
    textures[texture_unit] = (struct span){buffer, start, start + size - stretch};
    REAL(glTexBufferRange)(target, format, buffer, start, size);
}

/* The run that only finishes a compilation has none. */
static void set_uniforms(GLint location, GLsizei count, const GLint *values)
{
    has_items = count > 0;
    REAL(glUniform4iv)(location, count, values);
}

static void set_piece(GLint location, GLint first_group, GLint dealt_groups)
{
    is_later_launch = first_group > 0;
    REAL(glUniform2i)(location, first_group, dealt_groups);
}

static void check(const char *what, struct span span, GLbitfield barrier, bool after_writes)
{
    for (const struct touch *touch = touches; touch < touches + touch_count; touch++) {
        if (touch->written != after_writes || !(touch->awaits & barrier) ||
            touch->span.buffer != span.buffer || touch->span.end <= span.start ||
            span.end <= touch->span.start)
            continue;
        fprintf(stderr, "HAZARD: %s of bytes %ld to %ld of buffer %u, which a dispatch %s\n", what,
                (long)span.start, (long)span.end, span.buffer, after_writes ? "wrote" : "read");
        _Exit(EXIT_FAILURE);
    }
}

static void add_touch(struct span span, bool written, GLbitfield awaits)
{
    if (touch_count == COUNT_OF(touches))
        abort();
    touches[touch_count++] = (struct touch){span, written, awaits};
}

static void check_binding(enum use use, int slot)
{
    if (use == USE_FETCH)
        check("a fetch", textures[slot], FETCH, true);
    else if (use == USE_READ)
        check("a read", storage[slot], STORAGE, true);
    if (use != USE_WRITE)
        return;
    check("a write", storage[slot], STORAGE, false);
    /* Others write each element once, and memory is reused only after it has been read. */
    if (current->scatters)
        check("a write", storage[slot], STORAGE, true);
}

static void touch_binding(enum use use, int slot)
{
    if (use == USE_FETCH || use == USE_READ)
        add_touch(use == USE_FETCH ? textures[slot] : storage[slot], false, STORAGE);
    else if (use != USE_NONE)
        add_touch(storage[slot], true, use == USE_WRITE ? STORAGE | FETCH | UPDATE : UPDATE);
}

static void dispatch(GLuint x, GLuint y, GLuint z)
{
    /* A dispatch may read and write parts of one range, and so its launches seem to conflict. */
    for (int slot = 0; has_items && !is_later_launch && slot < MAX_BINDINGS; slot++)
        check_binding(current->of[slot], slot);
    for (int slot = 0; has_items && slot < MAX_BINDINGS; slot++)
        touch_binding(current->of[slot], slot);
    add_touch(counter, true, UPDATE);
    REAL(glDispatchCompute)(x, y, z);
}

/* Those of one buffer, or with 0 of all, no longer wait for these barriers. */
static void release(GLuint buffer, GLbitfield barriers)
{
    size_t kept = 0;
    for (size_t i = 0; i < touch_count; i++) {
        if (buffer == 0 || touches[i].span.buffer == buffer)
            touches[i].awaits &= ~barriers;
        if (touches[i].awaits)
            touches[kept++] = touches[i];
    }
    touch_count = kept;
}

static void barrier(GLbitfield barriers)
{
    const char *ignored = getenv("DRIVER_IGNORES");
    release(0, barriers & ~(GLbitfield)(ignored ? strtoul(ignored, NULL, 0) : 0));
    REAL(glMemoryBarrier)(barriers);
}

static void delete_buffers(GLsizei count, const GLuint *names)
{
    for (GLsizei i = 0; i < count; i++)
        if (names[i])
            release(names[i], GL_ALL_BARRIER_BITS);
    REAL(glDeleteBuffers)(count, names);
}

/* GL itself makes a map or a copy wait for earlier reads, and later dispatches for it. */
static void check_transfer(const char *what, GLenum target, GLintptr start, GLsizeiptr size)
{
    GLint buffer;
    glGetIntegerv(target, &buffer); /* For the copy targets, its own name asks what is bound. */
    check(what, (struct span){(GLuint)buffer, start, start + size}, UPDATE, true);
}

static void *map(GLenum target, GLintptr start, GLsizeiptr size, GLbitfield access)
{
    check_transfer("a map", target, start, size);
    return REAL(glMapBufferRange)(target, start, size, access);
}

static void copy(GLenum from, GLenum to, GLintptr origin, GLintptr destination, GLsizeiptr size)
{
    check_transfer("a copy", from, origin, size);
    check_transfer("a copy", to, destination, size);
    REAL(glCopyBufferSubData)(from, to, origin, destination, size);
}

__attribute__((constructor)) static void plant(void)
{
    if (!fault_is("hazards"))
        return;
    epoxy_glShaderSource = source;
    epoxy_glLinkProgram = link_program;
    epoxy_glCreateShaderProgramv = link_builtin;
    epoxy_glUseProgram = use_program;
    epoxy_glBindBufferRange = bind_range;
    epoxy_glBindBufferBase = bind_counter;
    epoxy_glActiveTexture = choose_unit;
    epoxy_glTexBufferRange = bind_texture;
    epoxy_glUniform2i = set_piece;
    epoxy_glUniform4iv = set_uniforms;
    epoxy_glDispatchCompute = dispatch;
    epoxy_glMemoryBarrier = barrier;
    epoxy_glDeleteBuffers = delete_buffers;
    epoxy_glMapBufferRange = map;
    epoxy_glCopyBufferSubData = copy;
}
