#include "gpu/program.h"

#include <stdlib.h>
#include <string.h>

#include "gpu/cache_index.h"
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

static struct program *find(const struct program_cache *programs, const struct shader *shader)
{
    struct program *program;
    HASH_FIND(hh, programs->table, &shader->hash, sizeof shader->hash, program);
    return program;
}

static void discard(struct program_cache *programs, struct program *program)
{
    DL_DELETE(programs->by_age, program);
    glDeleteProgram(program->name);
    free(program);
    programs->count--;
}

void programs_clear(struct program_cache *programs)
{
    HASH_CLEAR(hh, programs->table);
    while (programs->by_age)
        discard(programs, programs->by_age);
}

bool program_is_ready(const struct program_cache *programs, const struct shader *shader)
{
    return find(programs, shader) != NULL;
}

/* Drivers do most of their compiling at the first dispatch. With all uniforms 0 it has no items. */
static void run_empty(struct program_cache *programs, const struct dispatch *dispatch)
{
    struct dispatch empty = *dispatch;
    empty.uniform_count = 0;
    struct gpu_launch launch = {.groups = 1, .requests = 1};
    for (int i = 0; i < dispatch->binding_count; i++) {
        launch.starts[i].buffer = programs->launcher->placeholder.name;
        launch.bytes[i] = programs->launcher->placeholder.bytes;
    }
    struct group_counter counter = {0};
    launcher_run(programs->launcher, &empty, &launch, &counter);
    counter_destroy(&counter);
}

static void compile(struct program_cache *programs, const struct dispatch *dispatch,
                    struct program *program)
{
    const struct shader *shader = dispatch->shader;
    const char *parts[1 + COUNT_OF(shader->parts)] = {programs->launcher->gpu->version_line};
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
    programs->compiled++;
    if (!linked)
        return;
    glDetachShader(program->name, stage);
    glUseProgram(program->name);
    run_empty(programs, dispatch);
}

/* The device is idle throughout, so that a slow compiler can be told from a hung GPU. */
static void compile_alone(struct program_cache *programs, const struct dispatch *dispatch,
                          struct program *program)
{
    glFinish();
    atomic_store(&programs->compiling, true);
    compile(programs, dispatch, program);
    glFinish();
    atomic_store(&programs->compiling, false);
    cache_indexes_save(programs->launcher->gpu->context->cache_indexes);
}

static void evict(struct program_cache *programs, struct program *program)
{
    HASH_DELETE(hh, programs->table, program);
    discard(programs, program);
}

static struct program *add(struct program_cache *programs, const struct shader *shader)
{
    if (programs->count == MAX_PROGRAMS)
        evict(programs, programs->by_age);
    struct program *program = calloc(1, sizeof *program);
    if (!program)
        return NULL;
    program->hash = shader->hash;
    HASH_ADD(hh, programs->table, hash, sizeof program->hash, program);
    if (!HASH_ADDED(program)) {
        free(program);
        return NULL;
    }
    programs->count++;
    DL_APPEND(programs->by_age, program);
    return program;
}

static struct program *build(struct program_cache *programs, const struct dispatch *dispatch,
                             struct error *error)
{
    struct program *program = add(programs, dispatch->shader);
    if (!program) {
        error_no_memory(error);
        return NULL;
    }
    compile_alone(programs, dispatch, program);
    if (gpu_check(programs->launcher->gpu, error))
        return program;
    evict(programs, program); /* It may yet compile, once there is memory. */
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

bool program_use(struct program_cache *programs, const struct dispatch *dispatch,
                 struct error *error)
{
    struct program *program = find(programs, dispatch->shader);
    if (program) {
        programs->hits++;
        DL_DELETE(programs->by_age, program);
        DL_APPEND(programs->by_age, program);
    } else if (!(program = build(programs, dispatch, error))) {
        return false;
    }
    if (!program->linked)
        return report_failure(program, dispatch->shader->kernel, error);
    glUseProgram(program->name);
    return true;
}
