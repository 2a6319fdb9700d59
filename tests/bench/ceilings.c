/*
 * Prints what the device can do at best, measured with none of tkd's kernels: the GB/s that the
 * driver's own buffer copy reads plus writes, and the GFLOP/s of multiply-adds on registers.
 */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "gpu/driver/context.h"
#include "proto/util/clock.h"
#include "proto/util/macros.h"

enum {
    BUFFER_BYTES = 64 << 20,
    GROUPS = 2048,
    GROUP_SIZE = 128,
    TURNS = 64,
    /* A turn of the shader's loop is 8 steps on 3 vec4. */
    FLOPS_A_TURN = 8 * 3 * 4 * 2,
    SAMPLES = 7,
    SAMPLE_NS = 100 * NS_PER_MS,
};

/* Twelve chains hide an instruction's latency, and still fit in sixteen registers. */
static const char multiply_adds[] =
    "layout(local_size_x = 128) in;\n"
    "layout(std430, binding = 0) writeonly buffer Sums { float sums[]; };\n"
    "layout(location = 0) uniform int turns;\n"
    "#define STEP a = a * k + k; b = b * k + k; c = c * k + k;\n"
    "void main() {\n"
    "    float k = 1.0 / float(gl_GlobalInvocationID.x + 2u);\n"
    "    vec4 a = k + vec4(1, 2, 3, 4), b = a + 4.0, c = a + 8.0;\n"
    "    for (int turn = 0; turn < turns; turn++) { STEP STEP STEP STEP STEP STEP STEP STEP }\n"
    "    sums[gl_GlobalInvocationID.x] = dot(a, b + c);\n"
    "}\n";

static void bind_new_buffer(GLenum target, const void *data)
{
    GLuint buffer;
    glGenBuffers(1, &buffer);
    glBindBuffer(target, buffer);
    glBufferData(target, BUFFER_BYTES, data, GL_STATIC_DRAW);
    glBindBufferBase(GL_SHADER_STORAGE_BUFFER, 0, buffer);
}

static void use_multiply_adds(void)
{
    const char *parts[] = {epoxy_is_desktop_gl() ? "#version 430\n" : "#version 310 es\n",
                           multiply_adds};
    glUseProgram(glCreateShaderProgramv(GL_COMPUTE_SHADER, 2, parts));
    glUniform1i(0, TURNS);
}

static void copy(void)
{
    glCopyBufferSubData(GL_COPY_READ_BUFFER, GL_COPY_WRITE_BUFFER, 0, 0, BUFFER_BYTES);
}

static void compute(void)
{
    glDispatchCompute(GROUPS, 1, 1);
}

/* Of the fastest sample. Samples grow until waiting for the device is a small part of each. */
static double ns_each(void (*work)(void))
{
    double best = INFINITY;
    for (int sample = 0, repeats = 1; sample < SAMPLES;) {
        uint64_t start = clock_ns();
        for (int i = 0; i < repeats; i++)
            work();
        glFinish();
        uint64_t ns = clock_ns() - start;
        best = fmin(best, (double)ns / repeats);
        if (ns < SAMPLE_NS)
            repeats *= 2;
        else
            sample++;
    }
    return best;
}

int main(void)
{
    struct context context;
    struct error error;
    if (!context_open(getenv("TKD_TEST_DEVICE"), &context, &error)) {
        (void)fprintf(stderr, "ceilings: %s\n", error.message);
        return EXIT_FAILURE;
    }
    /* Not zeros, which a device may compress. */
    static uint32_t noise[BUFFER_BYTES / sizeof(uint32_t)];
    for (uint32_t i = 0; i < COUNT_OF(noise); i++)
        noise[i] = i * i * 2654435761U;
    bind_new_buffer(GL_COPY_READ_BUFFER, noise);
    bind_new_buffer(GL_COPY_WRITE_BUFFER, noise);
    use_multiply_adds();
    if (glGetError() != GL_NO_ERROR) {
        (void)fprintf(stderr, "ceilings: the driver refused a buffer or the shader\n");
        return EXIT_FAILURE;
    }
    double gbytes = 2.0 * BUFFER_BYTES / ns_each(copy);
    double gflops = (double)GROUPS * GROUP_SIZE * TURNS * FLOPS_A_TURN / ns_each(compute);
    printf("%.2f %.2f\n", gbytes, gflops);
    context_close(&context);
    return EXIT_SUCCESS;
}
