/*
 * Compiles each compute shader whose path is a line of its input, on EGL's first device. It needs
 * only EGL and OpenGL ES, so that it can be cross-compiled.
 *
 * It prints "ready RENDERER, VERSION". For each shader it then prints whatever the driver says, and
 * "compiled SECONDS" or "refused SECONDS", in CPU time.
 */
#include <EGL/egl.h>
#include <EGL/eglext.h>
#include <GLES3/gl32.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <time.h>

enum {
    PATIENCE = 600, /* Seconds of CPU time for one shader, before SIGPROF ends the process. */
    BUFFER_BYTES = 4096,
};

static bool open_context(void)
{
    PFNEGLQUERYDEVICESEXTPROC query_devices =
        (PFNEGLQUERYDEVICESEXTPROC)eglGetProcAddress("eglQueryDevicesEXT");
    EGLDeviceEXT device;
    EGLint count = 0;
    if (!query_devices || !query_devices(1, &device, &count) || count == 0)
        return false;
    EGLDisplay display = eglGetPlatformDisplay(EGL_PLATFORM_DEVICE_EXT, device, NULL);
    if (!eglInitialize(display, NULL, NULL))
        return false;
    EGLint version[] = {EGL_CONTEXT_MAJOR_VERSION, 3, EGL_CONTEXT_MINOR_VERSION, 1, EGL_NONE};
    EGLContext context = eglCreateContext(display, EGL_NO_CONFIG_KHR, EGL_NO_CONTEXT, version);
    return context && eglMakeCurrent(display, EGL_NO_SURFACE, EGL_NO_SURFACE, context);
}

static void print_message(GLenum source, GLenum type, GLuint id, GLenum severity, GLsizei length,
                          const GLchar *message, const void *context)
{
    (void)source, (void)type, (void)id, (void)severity, (void)context;
    printf("%.*s\n", length, message);
}

/* Mesa's compilers give their statistics as debug messages. */
static void listen_to_driver(void)
{
    glEnable(GL_DEBUG_OUTPUT);
    glEnable(GL_DEBUG_OUTPUT_SYNCHRONOUS);
    glDebugMessageControl(GL_DONT_CARE, GL_DONT_CARE, GL_DONT_CARE, 0, NULL, GL_TRUE);
    glDebugMessageCallback(print_message, NULL);
}

static void bind_buffers(void)
{
    GLuint buffer;
    GLint slots = 0;
    glGenBuffers(1, &buffer);
    glBindBufferBase(GL_ATOMIC_COUNTER_BUFFER, 0, buffer);
    glBufferData(GL_ATOMIC_COUNTER_BUFFER, BUFFER_BYTES, NULL, GL_DYNAMIC_COPY);
    glGetIntegerv(GL_MAX_SHADER_STORAGE_BUFFER_BINDINGS, &slots);
    for (GLint slot = 0; slot < slots; slot++)
        glBindBufferBase(GL_SHADER_STORAGE_BUFFER, (GLuint)slot, buffer);
}

static char *read_source(const char *path)
{
    char *source = NULL;
    size_t capacity = 0;
    FILE *file = fopen(path, "r");
    if (!file || getdelim(&source, &capacity, '\0', file) < 0) {
        perror(path);
        exit(EXIT_FAILURE);
    }
    fclose(file);
    return source;
}

/* As the daemon does it: some drivers compile nothing until the first dispatch. */
static bool compile(const char *source)
{
    GLuint stage = glCreateShader(GL_COMPUTE_SHADER), program = glCreateProgram();
    glShaderSource(stage, 1, &source, NULL);
    glCompileShader(stage);
    glAttachShader(program, stage);
    glLinkProgram(program);
    GLint linked = GL_FALSE;
    glGetProgramiv(program, GL_LINK_STATUS, &linked);
    if (linked) {
        glUseProgram(program);
        glDispatchCompute(1, 1, 1);
        glFlush();
        glUseProgram(0);
    } else {
        char log[4096] = "";
        glGetProgramInfoLog(program, sizeof log, NULL, log);
        puts(log);
    }
    glDeleteShader(stage);
    glDeleteProgram(program);
    return glGetError() == GL_NO_ERROR && linked;
}

int main(void)
{
    setlinebuf(stdout);
    if (!open_context()) {
        printf("no context for OpenGL ES 3.1: EGL error %#x\n", (unsigned)eglGetError());
        return EXIT_FAILURE;
    }
    listen_to_driver();
    bind_buffers();
    printf("ready %s, %s\n", glGetString(GL_RENDERER), glGetString(GL_VERSION));

    for (char path[4096]; fgets(path, sizeof path, stdin);) {
        path[strcspn(path, "\n")] = '\0';
        char *source = read_source(path);
        setitimer(ITIMER_PROF, &(struct itimerval){.it_value.tv_sec = PATIENCE}, NULL);
        clock_t start = clock();
        bool compiled = compile(source);
        printf("%s %.3f\n", compiled ? "compiled" : "refused",
               (double)(clock() - start) / CLOCKS_PER_SEC);
        free(source);
    }
    return EXIT_SUCCESS;
}
