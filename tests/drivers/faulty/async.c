/*
 * DRIVER_FAULT=async is a GPU that works while the host goes on. Dispatches really run at once, but
 * fences and timers follow a pretend device, which starts on them when they are flushed and takes
 * DRIVER_GROUP_NS over each group of a kernel. The daemon ends at the first call that would stall a
 * real one. It takes the orders of failures.c, and three more: "hold-fences" and "hold-links" let
 * none finish while they stand, and "skip-items" spares the host the kernels' work.
 */
#include <stdio.h>
#include <time.h>

#include "drivers/faulty/faulty.h"
#include "proto/util/clock.h"
#include "proto/util/macros.h"

enum {
    NAMES = 1 << 16,
    DISPATCH_NS = 5000,
    COPY_GROUP_NS = 2000,
    NAP_NS = 100000,
};

/* Those of failures.c, which these come before. */
static PFNGLDISPATCHCOMPUTEPROC next_dispatch;
static PFNGLUNIFORM2IPROC next_uniform;
static PFNGLBUFFERDATAPROC next_allocate;
static PFNGLMAPBUFFERRANGEPROC next_map;

static uint64_t group_ns, work_ns,
    flushed_ns; /* All that it was given, and as of the last flush. */
static uint64_t idle_at;
static bool is_kernel;

static struct {
    bool is_scratch;
    uint64_t work_ns; /* When it was last bound. */
} buffers[NAMES];
static uint64_t timers[NAMES];
static GLuint running_timer;

static void forbid(bool happens, const char *what)
{
    if (!happens)
        return;
    fprintf(stderr, "STALL: %s\n", what);
    _Exit(EXIT_FAILURE);
}

static const GLubyte *get_string(GLenum which)
{
    return which == GL_RENDERER ? (const GLubyte *)"Pretend GPU" : REAL(glGetString)(which);
}

static void set_launch(GLint location, GLint first, GLint dealt)
{
    is_kernel = true;
    next_uniform(location, first, dealt);
}

/* With all uniforms 0 a kernel has no items, and its groups only count themselves. */
static void set_uniforms(GLint location, GLsizei count, const GLint *values)
{
    static const GLint zeros[4096];
    REAL(glUniform4iv)(location, count, is_kernel && is_ordered("skip-items") ? zeros : values);
}

static void dispatch(GLuint x, GLuint y, GLuint z)
{
    work_ns += DISPATCH_NS + (uint64_t)x * y * (is_kernel ? group_ns : COPY_GROUP_NS);
    is_kernel = false;
    next_dispatch(x, y, z);
}

static void flush(void)
{
    idle_at = MAX(idle_at, clock_ns()) + work_ns - flushed_ns;
    flushed_ns = work_ns;
}

static uint64_t finished_ns(void)
{
    uint64_t now = clock_ns();
    return flushed_ns - (idle_at > now ? idle_at - now : 0);
}

/* Work is done in order, so a fence is the amount that comes before it. */
static GLsync create_fence(GLenum condition, GLbitfield flags)
{
    (void)condition, (void)flags;
    uint64_t *fence = malloc(sizeof *fence);
    if (fence)
        *fence = work_ns;
    return (GLsync)fence;
}

static GLenum wait_for(GLsync fence, GLbitfield flags, GLuint64 timeout)
{
    (void)flags;
    for (uint64_t start = clock_ns();;) {
        uint64_t wanted = *(uint64_t *)fence, finished = finished_ns(), waited = clock_ns() - start;
        if (finished >= wanted && !is_ordered("hold-fences"))
            return GL_CONDITION_SATISFIED;
        if (waited >= timeout)
            return GL_TIMEOUT_EXPIRED;
        uint64_t nap = MIN(finished < wanted ? wanted - finished : NAP_NS, timeout - waited);
        nanosleep(&(struct timespec){0, (long)MIN(nap, NS_PER_MS)}, NULL);
    }
}

static void delete_fence(GLsync fence)
{
    free(fence);
}

static void finish(void)
{
    flush();
    wait_for((GLsync)&work_ns, 0, UINT64_MAX);
}

static void begin_timer(GLenum target, GLuint name)
{
    (void)target;
    timers[running_timer = name] = work_ns;
}

static void end_timer(GLenum target)
{
    (void)target;
    timers[running_timer] = work_ns - timers[running_timer];
}

static void read_timer(GLuint name, GLenum what, GLuint *value)
{
    *value = what == GL_QUERY_RESULT ? (GLuint)timers[name] : GL_TRUE;
}

static GLint bound_to(GLenum target)
{
    GLint name;
    glGetIntegerv(target, &name); /* For the copy targets, its own name asks what is bound. */
    return name % NAMES;
}

static void allocate(GLenum target, GLsizeiptr size, const void *data, GLenum usage)
{
    if (target == GL_COPY_WRITE_BUFFER)
        buffers[bound_to(target)].is_scratch = usage == GL_DYNAMIC_COPY;
    next_allocate(target, size, data, usage);
}

static void bind_range(GLenum target, GLuint slot, GLuint buffer, GLintptr start, GLsizeiptr size)
{
    buffers[buffer % NAMES].work_ns = work_ns + 1;
    REAL(glBindBufferRange)(target, slot, buffer, start, size);
}

static void *map(GLenum target, GLintptr start, GLsizeiptr size, GLbitfield access)
{
    GLint name = bound_to(target);
    forbid(buffers[name].is_scratch, "a map of scratch memory");
    forbid(!(access & GL_MAP_UNSYNCHRONIZED_BIT) && buffers[name].work_ns > finished_ns(),
           "a map of a buffer that is in use");
    return next_map(target, start, size, access);
}

static void ask_program(GLuint program, GLenum what, GLint *value)
{
    REAL(glGetProgramiv)(program, what, value);
    if (what == GL_COMPLETION_STATUS_KHR)
        *value = !is_ordered("hold-links");
    forbid(what == GL_LINK_STATUS && is_ordered("hold-links"), "a wait for the compiler");
}

__attribute__((constructor(102))) static void plant(void)
{
    if (!fault_is("async"))
        return;
    const char *setting = getenv("DRIVER_GROUP_NS");
    group_ns = setting ? strtoull(setting, NULL, 10) : COPY_GROUP_NS;
    next_dispatch = epoxy_glDispatchCompute;
    next_uniform = epoxy_glUniform2i;
    next_allocate = epoxy_glBufferData;
    next_map = epoxy_glMapBufferRange;
    epoxy_glGetString = get_string;
    epoxy_glUniform2i = set_launch;
    epoxy_glDispatchCompute = dispatch;
    epoxy_glUniform4iv = set_uniforms;
    epoxy_glFlush = flush;
    epoxy_glFinish = finish;
    epoxy_glFenceSync = create_fence;
    epoxy_glClientWaitSync = wait_for;
    epoxy_glDeleteSync = delete_fence;
    epoxy_glBeginQuery = begin_timer;
    epoxy_glEndQuery = end_timer;
    epoxy_glGetQueryObjectuiv = read_timer;
    epoxy_glBufferData = allocate;
    epoxy_glBindBufferRange = bind_range;
    epoxy_glMapBufferRange = map;
    epoxy_glGetProgramiv = ask_program;
}
