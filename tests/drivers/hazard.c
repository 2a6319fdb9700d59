/* Copies what a shader wrote. Without barriers, as under no_barriers.c, that is a hazard. */
#include <epoxy/egl.h>
#include <epoxy/gl.h>
#include <stdio.h>
#include <stdlib.h>

/* One storage buffer only: zink makes an array of several, and the layer does not follow arrays. */
static const char *const source = "#version 310 es\n"
                                  "layout(local_size_x = 1) in;\n"
                                  "layout(std430, binding = 0) buffer Word { uint word; };\n"
                                  "void main() { word = 1u; }\n";

static bool open_context(void)
{
    EGLDisplay display = eglGetPlatformDisplayEXT(EGL_PLATFORM_SURFACELESS_MESA, NULL, NULL);
    if (!eglInitialize(display, NULL, NULL))
        return false;
    EGLint version[] = {EGL_CONTEXT_MAJOR_VERSION, 3, EGL_CONTEXT_MINOR_VERSION, 1, EGL_NONE};
    EGLContext context = eglCreateContext(display, EGL_NO_CONFIG_KHR, EGL_NO_CONTEXT, version);
    return context && eglMakeCurrent(display, EGL_NO_SURFACE, EGL_NO_SURFACE, context);
}

static GLuint make_word(GLenum target)
{
    GLuint buffer;
    glGenBuffers(1, &buffer);
    glBindBuffer(target, buffer);
    glBufferData(target, sizeof(GLuint), NULL, GL_DYNAMIC_COPY);
    return buffer;
}

int main(void)
{
    if (!open_context()) {
        (void)fputs("EGL offers no OpenGL ES 3.1\n", stderr);
        return EXIT_FAILURE;
    }
    make_word(GL_COPY_WRITE_BUFFER);
    glBindBufferBase(GL_SHADER_STORAGE_BUFFER, 0, make_word(GL_COPY_READ_BUFFER));
    glUseProgram(glCreateShaderProgramv(GL_COMPUTE_SHADER, 1, &source));
    glDispatchCompute(1, 1, 1);
    glMemoryBarrier(GL_BUFFER_UPDATE_BARRIER_BIT);
    glCopyBufferSubData(GL_COPY_READ_BUFFER, GL_COPY_WRITE_BUFFER, 0, 0, sizeof(GLuint));
    glFinish();
    return glGetError() == GL_NO_ERROR ? EXIT_SUCCESS : EXIT_FAILURE;
}
