#include "codegen/assemble.h"

#include <string.h>

#include "codegen/files.h"

struct known_shader {
    struct shader *shader;
    struct known_shader *next;
};

static const char *file_text(const char *name, const char *extension)
{
    const struct shader_file *file = shader_files;
    size_t length = strlen(name);
    while (strncmp(file->name, name, length) != 0 || strcmp(file->name + length, extension) != 0)
        file++;
    return file->text;
}

static bool is_function(enum scalar_op op)
{
    return op >= OP_FLOOR || op == OP_MOD || op == OP_FMOD || op == OP_POW;
}

/* Each file that is left out saves the compiler from parsing it. */
static void add_operations(struct shader *shader, const struct prim *prim)
{
    bool math = prim->kind == PRIM_ATTENTION, longs = false, doubles = false, double_math = false,
         packed = prim->coding, narrow = prim->coding && prim->coding->rounded > DTYPE_BOOL;
    for (const struct expr *expr = prim->exprs; expr < prim->exprs + prim->expr_count; expr++) {
        packed |= expr_reads(expr) && expr->view.storage->packed_bits;
        narrow |= expr->dtype > DTYPE_BOOL;
        longs |= dtype_is_wide(expr->dtype);
        doubles |= expr->dtype == DTYPE_FLOAT64;
        double_math |= expr->dtype == DTYPE_FLOAT64 && expr_cost(prim, expr) == LOOPING_COST;
        math |= format_of(expr->dtype)->dtype == DTYPE_FLOAT32 && is_function(expr->op);
    }
    const char *names[] = {"scalar",
                           packed ? "packed" : NULL,
                           narrow ? "narrow" : NULL,
                           math ? "math" : NULL,
                           longs ? "long" : NULL,
                           doubles ? "double" : NULL,
                           double_math ? "double_math" : NULL,
                           prim_has_faults(prim) ? "checked" : NULL,
                           prim->peaks.storage ? "peaks" : NULL};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (names[i])
            shader->parts[shader->part_count++] = file_text(names[i], ".glsl");
}

static const char *keep(struct codegen *codegen, const struct glsl_text *text)
{
    return lower_keep(codegen->lowering, text->bytes, (size_t)text->length + 1, 1);
}

static struct shader *assemble(struct launch *launch, const struct kernel *kernel, struct hash hash)
{
    struct codegen *codegen = launch->codegen;
    struct shader *shader = LOWER_KEEP(codegen->lowering, struct shader, 1);
    *shader = (struct shader){hash, kernel->name};
    shader->parts[shader->part_count++] = keep(codegen, &codegen->head);
    shader->parts[shader->part_count++] = file_text("kernel", ".glsl");
    add_operations(shader, launch->prim);
    shader->parts[shader->part_count++] = keep(codegen, &codegen->body);
    if (launch->prim->coding)
        shader->parts[shader->part_count++] = file_text("coded", ".glsl");
    if (kernel->library)
        shader->parts[shader->part_count++] = file_text(kernel->library, ".glsl");
    shader->parts[shader->part_count++] = file_text(kernel->name, ".comp");
    shader->parts[shader->part_count++] = file_text("main", ".glsl");
    return shader;
}

static void write_uniform_reads(struct launch *launch)
{
    int vec4s = (launch->uniform_count + 3) / 4;
    WRITE_HEAD(launch, "#define UNIFORM_VEC4S %d\n", vec4s);
    WRITE(launch, "void read_uniforms()\n{\n");
    for (int i = 0; i < vec4s; i++)
        WRITE(launch, "    u[%d] = given[%d];\n", i, i);
    WRITE(launch, "}\n");
}

const struct shader *finish_shader(struct launch *launch, const struct kernel *kernel)
{
    struct codegen *codegen = launch->codegen;
    WRITE_HEAD(launch, "#define WHOLE_GROUPS %d\n#define EXACT_DIVISION %d\n",
               launch->limits->whole_groups, launch->limits->exact_division);
    write_uniform_reads(launch);
    struct hash hash = hash_bytes(codegen->head.bytes, (size_t)codegen->head.length);
    hash_add(&hash, codegen->body.bytes, (size_t)codegen->body.length);
    hash_add_string(&hash, kernel->name);

    struct known_shader *known = codegen->shaders;
    while (known && !hash_equal(known->shader->hash, hash))
        known = known->next;
    if (!known) {
        known = LOWER_NEW(codegen->lowering, struct known_shader, 1);
        *known = (struct known_shader){assemble(launch, kernel, hash), codegen->shaders};
        codegen->shaders = known;
    }
    codegen->head.length = codegen->body.length = 0;
    return known->shader;
}
