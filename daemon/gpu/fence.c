#include "gpu/fence.h"

#include <epoxy/gl.h>

struct fence *fence_create(void)
{
    GLsync sync = glFenceSync(GL_SYNC_GPU_COMMANDS_COMPLETE, 0);
    glFlush();
    return (struct fence *)sync;
}

void fence_wait(struct fence *fence)
{
    glClientWaitSync((GLsync)fence, 0, GL_TIMEOUT_IGNORED);
}

void fence_destroy(struct fence *fence)
{
    glDeleteSync((GLsync)fence);
}
