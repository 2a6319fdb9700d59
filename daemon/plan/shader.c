/* Puts a shader together. Only fixed words and the planner's own numbers ever enter its text. */
#include <stdio.h>
#include <string.h>

#include "plan/kernel.h"
#include "plan/shaders.h"

struct known_shader {
    struct shader *shader;
    struct known_shader *next;
};

void write_text(struct kernel *kernel, struct text *text, const char *format, ...)
{
    enum {
        LONGEST = 256
    };
    if (text->capacity - text->length < LONGEST) {
        text->capacity = 2 * text->capacity + 16 * LONGEST;
        char *larger = lower_alloc(kernel->planner->lowering, (size_t)text->capacity, 1);
        text->bytes = text->length ? memcpy(larger, text->bytes, (size_t)text->length) : larger;
    }
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(text->bytes + text->length, LONGEST, format, arguments);
    va_end(arguments);
    text->length += MIN(length, LONGEST - 1);
}

struct glsl uniform(struct kernel *kernel, int64_t value)
{
    if (kernel->uniform_count == MAX_UNIFORMS)
        lower_fail(kernel->planner->lowering, STATUS_INTERNAL, "a kernel has too many uniforms");
    int index = kernel->uniform_count++;
    kernel->uniforms[index] = (int32_t)value;
    struct glsl name;
    (void)snprintf(name.text, sizeof name.text, "u[%d].%c", index / 4, "xyzw"[index % 4]);
    return name;
}

const char *shader_version(const struct device_limits *limits, bool desktop)
{
    if (desktop)
        return "#version 430\n";
    return limits->texture_buffers ? "#version 320 es\n" : "#version 310 es\n";
}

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
    bool math = false, longs = false, doubles = false, double_math = false;
    for (const struct expr *expr = prim->exprs; expr < prim->exprs + prim->expr_count; expr++) {
        longs |= dtype_is_wide(expr->dtype);
        doubles |= expr->dtype == DTYPE_FLOAT64;
        double_math |= expr->dtype == DTYPE_FLOAT64 && expr_cost(prim, expr) == LOOPING_COST;
        math |= format_of(expr->dtype)->dtype == DTYPE_FLOAT32 && is_function(expr->op);
    }
    const char *names[] = {"scalar",
                           math ? "math" : NULL,
                           longs ? "long" : NULL,
                           doubles ? "double" : NULL,
                           double_math ? "double_math" : NULL,
                           prim_has_faults(prim) ? "checked" : NULL};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (names[i])
            shader->parts[shader->part_count++] = file_text(names[i], ".glsl");
}

static const char *keep(struct planner *planner, const struct text *text)
{
    return lower_keep(planner->lowering, text->bytes, (size_t)text->length + 1, 1);
}

static struct shader *assemble(struct kernel *kernel, struct hash hash)
{
    struct planner *planner = kernel->planner;
    struct shader *shader = LOWER_KEEP(planner->lowering, struct shader, 1);
    *shader = (struct shader){hash, kernel->name};
    shader->parts[shader->part_count++] = keep(planner, &planner->head);
    shader->parts[shader->part_count++] = file_text("kernel", ".glsl");
    add_operations(shader, kernel->prim);
    shader->parts[shader->part_count++] = keep(planner, &planner->body);
    if (kernel->prim->kind == PRIM_MATMUL)
        shader->parts[shader->part_count++] = file_text("tile", ".glsl");
    shader->parts[shader->part_count++] = file_text(kernel->name, ".comp");
    shader->parts[shader->part_count++] = file_text("main", ".glsl");
    return shader;
}

static void write_uniform_reads(struct kernel *kernel)
{
    int quads = (kernel->uniform_count + 3) / 4;
    WRITE_HEAD(kernel, "#define UNIFORM_QUADS %d\n", quads);
    WRITE(kernel, "void read_uniforms()\n{\n");
    for (int i = 0; i < quads; i++)
        WRITE(kernel, "    u[%d] = given[%d];\n", i, i);
    WRITE(kernel, "}\n");
}

const struct shader *finish_shader(struct kernel *kernel)
{
    struct planner *planner = kernel->planner;
    WRITE_HEAD(kernel, "#define WHOLE_GROUPS %d\n#define EXACT_DIVISION %d\n",
               planner->limits->whole_groups, planner->limits->exact_division);
    write_uniform_reads(kernel);
    struct hash hash = hash_bytes(planner->head.bytes, (size_t)planner->head.length);
    hash_add(&hash, planner->body.bytes, (size_t)planner->body.length);
    hash_add_string(&hash, kernel->name);

    struct known_shader *known = planner->shaders;
    while (known && !hash_equal(known->shader->hash, hash))
        known = known->next;
    if (!known) {
        known = LOWER_NEW(planner->lowering, struct known_shader, 1);
        *known = (struct known_shader){assemble(kernel, hash), planner->shaders};
        planner->shaders = known;
    }
    planner->head.length = planner->body.length = 0;
    return known->shader;
}
