#include "gpu/program.h"

#include <stdlib.h>
#include <string.h>

#include "gpu/driver/cache_index.h"
#include "gpu/driver/context.h"
#include "proto/util/table.h"

struct program {
    struct hash hash;
    GLuint name;
    GLuint stage; /* Until it has linked. A refused program keeps it, for its log. */
    enum program_state state;
    double ns_per_work;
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

enum program_state program_state(struct program_cache *programs, const struct shader *shader)
{
    struct program *program = find(programs, shader);
    if (program && program->state == PROGRAM_LINKING) {
        GLint complete = GL_TRUE;
        glGetProgramiv(program->name, GL_COMPLETION_STATUS_KHR, &complete);
        program->state = complete ? PROGRAM_LINKED : PROGRAM_LINKING;
    }
    return program ? program->state : PROGRAM_ABSENT;
}

static void evict(struct program_cache *programs, struct program *program)
{
    HASH_DELETE(hh, programs->table, program);
    discard(programs, program);
    programs->evictions++;
}

static struct program *add(struct program_cache *programs, const struct shader *shader)
{
    if (programs->count == MAX_PROGRAMS)
        evict(programs, programs->by_age);
    struct program *program = calloc(1, sizeof *program);
    if (!program)
        return NULL;
    program->hash = shader->hash;
    program->state =
        programs->launcher->gpu->compiles_in_parallel ? PROGRAM_LINKING : PROGRAM_LINKED;
    HASH_ADD(hh, programs->table, hash, sizeof program->hash, program);
    if (!HASH_ADDED(program)) {
        free(program);
        return NULL;
    }
    programs->count++;
    DL_APPEND(programs->by_age, program);
    return program;
}

/* Not by glCreateShaderProgramv(), whose programs Mesa keeps out of its disk cache. */
static void compile(const struct gpu *gpu, const struct shader *shader, struct program *program)
{
    const char *parts[1 + COUNT_OF(shader->parts)] = {gpu->version_line};
    memcpy(parts + 1, shader->parts, sizeof shader->parts);
    program->stage = glCreateShader(GL_COMPUTE_SHADER);
    glShaderSource(program->stage, 1 + shader->part_count, parts, NULL);
    glCompileShader(program->stage);
    program->name = glCreateProgram();
    glAttachShader(program->name, program->stage);
    glLinkProgram(program->name);
    glDeleteShader(program->stage); /* It lasts while it is attached. */
}

static bool end_compiling(struct program_cache *programs, struct program *program,
                          struct error *error)
{
    bool sound = gpu_check(programs->launcher->gpu, error);
    atomic_fetch_sub(&programs->compiling, 1);
    if (!sound)
        evict(programs, program); /* It may yet compile, once there is memory. */
    return sound;
}

bool program_start(struct program_cache *programs, const struct shader *shader, struct error *error)
{
    struct program *program = add(programs, shader);
    if (!program)
        return error_no_memory(error);
    atomic_fetch_add(&programs->compiling, 1);
    compile(programs->launcher->gpu, shader, program);
    programs->compiled++;
    return end_compiling(programs, program, error);
}

/* With all uniforms 0 it has no items. */
static void run_empty(struct launcher *launcher, const struct dispatch *dispatch,
                      struct group_counter *counter)
{
    struct dispatch empty = *dispatch;
    empty.uniform_count = 0;
    struct gpu_launch launch = {.groups = 1, .requests = 1};
    for (int i = 0; i < dispatch->binding_count; i++) {
        launch.starts[i].buffer = launcher->placeholder.name;
        launch.bytes[i] = launcher->placeholder.bytes;
    }
    launcher_run(launcher, &empty, &launch, counter);
}

bool program_finish(struct program_cache *programs, const struct dispatch *dispatch,
                    struct group_counter *counter, struct error *error)
{
    struct program *program = find(programs, dispatch->shader);
    atomic_fetch_add(&programs->compiling, 1);
    GLint linked = GL_FALSE;
    glGetProgramiv(program->name, GL_LINK_STATUS, &linked);
    if (linked) {
        glDetachShader(program->name, program->stage);
        program->stage = 0;
        glUseProgram(program->name);
        run_empty(programs->launcher, dispatch, counter);
    }
    program->state = PROGRAM_READY;
    cache_indexes_save(programs->launcher->gpu->context->cache_indexes);
    return end_compiling(programs, program, error);
}

static void report_failure(const struct program *program, const char *kernel, struct error *error)
{
    char compiler[400] = "", linker[400] = "";
    glGetShaderInfoLog(program->stage, sizeof compiler, NULL, compiler);
    glGetProgramInfoLog(program->name, sizeof linker, NULL, linker);
    error_set(error, STATUS_INTERNAL, "the driver refused a %s kernel: %s%s", kernel, compiler,
              linker);
}

double *program_use(struct program_cache *programs, const struct shader *shader,
                    struct error *error)
{
    struct program *program = find(programs, shader);
    programs->hits++;
    DL_DELETE(programs->by_age, program);
    DL_APPEND(programs->by_age, program);
    if (program->stage) {
        report_failure(program, shader->kernel, error);
        return NULL;
    }
    glUseProgram(program->name);
    return &program->ns_per_work;
}
