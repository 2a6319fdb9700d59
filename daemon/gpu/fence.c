#include "gpu/fence.h"

#include <epoxy/gl.h>

struct fence *fence_create(void)
{
    GLsync sync = glFenceSync(GL_SYNC_GPU_COMMANDS_COMPLETE, 0);
    if (sync)
        glFlush();
    else
        glFinish();
    return (struct fence *)sync;
}

bool fence_wait(struct fence *fence, uint64_t timeout_ns)
{
    return !fence || glClientWaitSync((GLsync)fence, 0, timeout_ns) != GL_TIMEOUT_EXPIRED;
}

void fence_destroy(struct fence *fence)
{
    if (fence)
        glDeleteSync((GLsync)fence);
}

unsigned timer_query_create(void)
{
    GLuint query;
    glGenQueries(1, &query);
    return query;
}

void timer_query_begin(unsigned query)
{
    glBeginQuery(GL_TIME_ELAPSED, query);
}

void timer_query_end(void)
{
    glEndQuery(GL_TIME_ELAPSED);
}

/* 32 bits hold four seconds, which is longer than most drivers let a job run. */
uint64_t timer_query_ns(unsigned query)
{
    GLuint available = GL_FALSE, ns = 0;
    GLint disjoint = GL_FALSE;
    glGetQueryObjectuiv(query, GL_QUERY_RESULT_AVAILABLE, &available);
    if (available)
        glGetQueryObjectuiv(query, GL_QUERY_RESULT, &ns);
    if (!epoxy_is_desktop_gl())
        glGetIntegerv(GL_GPU_DISJOINT_EXT, &disjoint);
    return disjoint ? 0 : ns;
}
