/* The bounded cache of compiled programs, keyed by their source. */
#include <stdlib.h>
#include <string.h>

#include "gpu/context.h"
#include "proto/util/table.h"

enum {
    MAX_PROGRAMS = 1024
};

struct program {
    struct hash hash;
    GLuint name;
    bool linked; /* If not, it is kept for its log. */
    UT_hash_handle hh;
    struct program *prev, *next;
};

static struct program *find(const struct gpu *gpu, const struct shader *shader)
{
    struct program *program;
    HASH_FIND(hh, gpu->programs, &shader->hash, sizeof shader->hash, program);
    return program;
}

static void discard(struct gpu *gpu, struct program *program)
{
    DL_DELETE(gpu->by_age, program);
    glDeleteProgram(program->name);
    free(program);
    gpu->stats.programs_cached--;
}

void forget_programs(struct gpu *gpu)
{
    HASH_CLEAR(hh, gpu->programs);
    while (gpu->by_age)
        discard(gpu, gpu->by_age);
}

bool gpu_has_program(const struct gpu *gpu, const struct shader *shader)
{
    return find(gpu, shader) != NULL;
}

/* Drivers do most of their compiling at the first dispatch. With all uniforms 0 it has no items. */
static void run_empty(struct gpu *gpu, const struct dispatch *dispatch)
{
    struct dispatch empty = *dispatch;
    empty.uniform_count = 0;
    struct piece piece = {.groups = 1, .requests = 1};
    for (int i = 0; i < dispatch->binding_count; i++) {
        piece.starts[i].buffer = gpu->spare.name;
        piece.bytes[i] = gpu->spare.bytes;
    }
    struct tally tally = {0};
    gpu_run(gpu, &empty, &piece, &tally);
    tally_destroy(&tally);
}

static void compile(struct gpu *gpu, const struct dispatch *dispatch, struct program *program)
{
    const struct shader *shader = dispatch->shader;
    const char *parts[1 + COUNT_OF(shader->parts)] = {gpu->version_line};
    memcpy(parts + 1, shader->parts, sizeof shader->parts);

    /* Not glCreateShaderProgramv(), whose programs Mesa keeps out of its disk cache. */
    GLuint stage = glCreateShader(GL_COMPUTE_SHADER);
    glShaderSource(stage, 1 + shader->part_count, parts, NULL);
    glCompileShader(stage);
    program->name = glCreateProgram();
    glAttachShader(program->name, stage);
    glLinkProgram(program->name);
    GLint linked = GL_FALSE;
    glGetProgramiv(program->name, GL_LINK_STATUS, &linked);
    program->linked = linked;
    glDeleteShader(stage);
    gpu->stats.programs_compiled++;
    if (!linked)
        return;
    glDetachShader(program->name, stage);
    glUseProgram(program->name);
    run_empty(gpu, dispatch);
}

/* The device is idle throughout, so that a slow compiler can be told from a hung GPU. */
static void compile_alone(struct gpu *gpu, const struct dispatch *dispatch, struct program *program)
{
    glFinish();
    atomic_store(&gpu->compiling, true);
    compile(gpu, dispatch, program);
    glFinish();
    atomic_store(&gpu->compiling, false);
    cache_indexes_save(gpu->context.cache_indexes);
}

static void evict(struct gpu *gpu, struct program *program)
{
    HASH_DELETE(hh, gpu->programs, program);
    discard(gpu, program);
}

static struct program *add(struct gpu *gpu, const struct shader *shader)
{
    if (gpu->stats.programs_cached == MAX_PROGRAMS)
        evict(gpu, gpu->by_age);
    struct program *program = calloc(1, sizeof *program);
    if (!program)
        return NULL;
    program->hash = shader->hash;
    HASH_ADD(hh, gpu->programs, hash, sizeof program->hash, program);
    if (!HASH_ADDED(program)) {
        free(program);
        return NULL;
    }
    gpu->stats.programs_cached++;
    DL_APPEND(gpu->by_age, program);
    return program;
}

static struct program *build(struct gpu *gpu, const struct dispatch *dispatch, struct error *error)
{
    struct program *program = add(gpu, dispatch->shader);
    if (!program) {
        error_no_memory(error);
        return NULL;
    }
    compile_alone(gpu, dispatch, program);
    if (gpu_check(gpu, error))
        return program;
    evict(gpu, program); /* It may yet compile, once there is memory. */
    return NULL;
}

static bool report_failure(const struct program *program, const char *kernel, struct error *error)
{
    char compiler[400] = "", linker[400] = "";
    GLuint stage = 0;
    glGetAttachedShaders(program->name, 1, NULL, &stage);
    glGetShaderInfoLog(stage, sizeof compiler, NULL, compiler);
    glGetProgramInfoLog(program->name, sizeof linker, NULL, linker);
    return error_set(error, STATUS_INTERNAL, "the driver refused a %s kernel: %s%s", kernel,
                     compiler, linker);
}

bool gpu_use_program(struct gpu *gpu, const struct dispatch *dispatch, struct error *error)
{
    struct program *program = find(gpu, dispatch->shader);
    if (program) {
        gpu->stats.program_hits++;
        DL_DELETE(gpu->by_age, program);
        DL_APPEND(gpu->by_age, program);
    } else if (!(program = build(gpu, dispatch, error))) {
        return false;
    }
    if (!program->linked)
        return report_failure(program, dispatch->shader->kernel, error);
    glUseProgram(program->name);
    return true;
}
