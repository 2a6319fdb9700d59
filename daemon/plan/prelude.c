/*
 * Writes the GLSL that is particular to one primitive: its buffers, the functions that set its
 * coordinates at0, at1 ..., and a function for each root. shaders/kernel.glsl lists them.
 */
#include <stdio.h>

#include "lower/element.h"
#include "plan/kernel.h"
#include "proto/util/size.h"

static const char *type_name(enum dtype dtype, bool lanes)
{
    return lanes ? format_of(dtype)->lanes : format_of(dtype)->scalar;
}

/* GLSL's own types spread one value over all lanes. A struct of 64 bits takes no such conversion.
 */
static const char *spreader(enum dtype dtype, bool lanes)
{
    return dtype_is_wide(dtype) && !lanes ? "" : type_name(dtype, lanes);
}

/* Writes an element that is passed at run time. */
static void write_constant(struct kernel *kernel, struct text *text, enum dtype dtype,
                           union scalar value)
{
    const struct format *format = format_of(dtype);
    uint64_t bits = element_to_bits(dtype, value);
    write_text(kernel, text, "%s(%s(%s", format->from_bits, format->bits,
               uniform(kernel, (uint32_t)bits).text);
    if (dtype_is_wide(dtype))
        write_text(kernel, text, ", %s", uniform(kernel, (uint32_t)(bits >> 32)).text);
    write_text(kernel, text, "))");
}

/* One lane of an expression's value. */
static struct glsl lane_of(const struct kernel *kernel, int number, int lane)
{
    struct glsl name;
    if (kernel->varies[number])
        (void)snprintf(name.text, sizeof name.text, "t%d.%c", number, "xyzw"[lane]);
    else
        (void)snprintf(name.text, sizeof name.text, "t%d", number);
    return name;
}

static void declare_buffer(struct kernel *kernel, const struct operand *operand,
                           const struct view *view)
{
    static const char *const texels[] = {
        [ACCESS_FETCH_WORDS] = ".x", [ACCESS_FETCH_PAIRS] = ".xy", [ACCESS_FETCH_QUADS] = ""};
    int slot = operand->binding;
    enum access access = kernel->bindings[slot].access;
    if (is_fetch(access)) {
        WRITE(kernel, "layout(binding = %d) uniform highp usamplerBuffer b%d;\n", slot, slot);
        WRITE(kernel, "#define B%d(i) texelFetch(b%d, i)%s\n", slot, slot, texels[access]);
        return;
    }
    WRITE(kernel, "layout(std430, binding = %d) %s buffer Buffer%d { %s b%d[]; };\n", slot,
          access == ACCESS_WRITE ? "writeonly" : "readonly", slot,
          operand->quads ? "uvec4" : format_of(view->storage->dtype)->bits, slot);
    WRITE(kernel, "#define B%d(i) b%d[i]\n", slot, slot);
}

/* Sets `quotient` to index / divisor by a multiplication, which GPUs do far faster. */
static void write_division(struct kernel *kernel, int64_t divisor)
{
    int shift = divisor > 1 ? 64 - __builtin_clzll((uint64_t)divisor - 1) : 0;
    uint64_t magic = (((UINT64_C(1) << shift) - (uint64_t)divisor) << 32) / (uint64_t)divisor + 1;
    WRITE(kernel, "    quotient = divide(index, %s, ", uniform(kernel, (int64_t)magic).text);
    WRITE(kernel, "%s);\n", uniform(kernel, shift).text);
}

/* A function that sets the coordinates of a role, up to dimension `last`, from a flat index. */
static void write_locator(struct kernel *kernel, const char *name, enum role role, int last)
{
    const struct dim *dims = kernel->prim->dims;
    WRITE(kernel, "void locate_%s(int index)\n{\n    int quotient;\n", name);
    for (int dim = last; dim >= 0 && dims[dim].role == role; dim--) {
        int width = step_along(kernel, dim);
        if (dim == 0 || dims[dim - 1].role != role) {
            WRITE(kernel, "    at%d = index * %d;\n", dim, width);
            break;
        }
        int64_t steps = divide_up(dims[dim].extent, width);
        write_division(kernel, steps);
        WRITE(kernel, "    at%d = (index - quotient * %s) * %d;\n    index = quotient;\n", dim,
              uniform(kernel, steps).text, width);
    }
    WRITE(kernel, "}\n");
}

/* Lanes past the end of their dimension repeat the last one that is not. */
static void write_lanes(struct kernel *kernel)
{
    int dim = kernel->lane_dim;
    if (dim != NO_DIM && kernel->prim->dims[dim].extent % LANES != 0)
        WRITE(kernel, "#define LANE min(ivec4(0, 1, 2, 3), %s - at%d)\n",
              uniform(kernel, kernel->prim->dims[dim].extent - 1).text, dim);
    else
        WRITE(kernel, "#define LANE ivec4(0, 1, 2, 3)\n");
}

/* A view's address at the current coordinates: of the first lane, or with `lanes` of each. */
static void write_address(struct kernel *kernel, const struct view *view,
                          const struct operand *operand, bool lanes)
{
    WRITE(kernel, "%s(%s", lanes ? "ivec4" : "int", uniform(kernel, operand->offset).text);
    if (operand->request_stride)
        WRITE(kernel, " + REQUEST * %s", uniform(kernel, operand->request_stride).text);
    int strip = kernel->strip_dim, inner = kernel->prim->rank - 1;
    /* Written as one sum, so that the compiler sees which loads a strip's windows share. */
    bool slides = strip != NO_DIM && view->strides[strip] != 0 &&
                  view->strides[strip] == view->strides[inner];
    if (slides)
        WRITE(kernel, " + (at%d + at%d) * %s", strip, inner,
              uniform(kernel, view->strides[strip]).text);
    for (int dim = 0; dim < kernel->prim->rank; dim++) {
        if (slides && (dim == strip || dim == inner))
            continue;
        if (view->strides[dim] == 1)
            WRITE(kernel, " + at%d", dim);
        else if (view->strides[dim] != 0)
            WRITE(kernel, " + at%d * %s", dim, uniform(kernel, view->strides[dim]).text);
    }
    WRITE(kernel, ")");
    if (lanes && view->strides[kernel->lane_dim] != 0)
        WRITE(kernel, " + LANE * %s", uniform(kernel, view->strides[kernel->lane_dim]).text);
}

static void write_uniform_load(struct kernel *kernel, int number)
{
    const struct expr *expr = &kernel->prim->exprs[number];
    const struct storage *storage = expr->view.storage;
    WRITE(kernel, "    %s t%d = ", type_name(expr->dtype, false), number);
    write_constant(kernel, &kernel->planner->body, expr->dtype,
                   element_read(storage->dtype, storage->data, expr->view.offset));
    WRITE(kernel, ";\n");
}

static void write_load(struct kernel *kernel, int number)
{
    const struct expr *expr = &kernel->prim->exprs[number];
    const struct operand *operand = &kernel->operands[number];
    bool varies = kernel->varies[number], lanes = varies && !operand->quads;
    WRITE(kernel, "    %s p%d = ", lanes ? "ivec4" : "int", number);
    write_address(kernel, &expr->view, operand, lanes);
    if (expr->op == OP_LOOKUP) {
        WRITE(kernel, " + clamp(t%d, 0, %s)", expr->args[0],
              uniform(kernel, expr->view.span - 1).text);
        WRITE(kernel, " * %s", uniform(kernel, expr->view.step).text);
    }
    const struct format *format = format_of(expr->dtype);
    int slot = operand->binding;
    WRITE(kernel, ";\n    %s t%d = ", type_name(expr->dtype, varies), number);
    if (lanes && dtype_is_wide(expr->dtype)) {
        WRITE(kernel, "EACH_LANE_AS(%s, %s, B%d, p%d);\n", format->lanes, format->from_bits, slot,
              number);
        return;
    }
    WRITE(kernel, "%s(", format->from_bits);
    if (slot == NO_BINDING)
        WRITE(kernel, "bits_of(p%d)", number);
    else if (lanes)
        WRITE(kernel, "EACH_LANE(uvec4, B%d, p%d)", slot, number);
    else
        WRITE(kernel, "B%d(p%d%s)", slot, number, operand->quads ? " >> 2" : "");
    WRITE(kernel, ")%s;\n", operand->backward ? ".wzyx" : "");
}

/* Whether the 32-bit result must be brought back into a narrower dtype. */
static bool needs_wrap(const struct expr *expr)
{
    if (expr->dtype == DTYPE_FLOAT16)
        return expr->op == OP_CAST;
    return dtype_size(expr->dtype) < sizeof(uint32_t) &&
           (expr->op == OP_CAST || expr->op == OP_FOLDED || scalar_op_info(expr->op)->overflows);
}

static void write_function_name(struct kernel *kernel, const struct expr *expr)
{
    const char *type = type_name(expr->dtype, false);
    if (expr->op == OP_BITCAST)
        WRITE(kernel, "op_as_%s", type);
    else if (expr->op == OP_CAST)
        WRITE(kernel, "op_to_%s", expr->dtype == DTYPE_BOOL ? "bool" : type);
    else
        WRITE(kernel, "op_%s", scalar_op_info(expr->op)->name);
}

static bool is_plain_float(enum dtype dtype)
{
    return format_of(dtype)->dtype == DTYPE_FLOAT32;
}

/* A compiler that saw how a float was computed would simplify across ops, such as (x + k) - k. */
static void write_argument(struct kernel *kernel, int number, int lane)
{
    const struct expr *expr = &kernel->prim->exprs[number];
    WRITE(kernel, is_plain_float(expr->dtype) && !expr_reads(expr) ? "opaque(%s)" : "%s",
          lane_of(kernel, number, lane).text);
}

static void write_lane(struct kernel *kernel, int number, int lane, const char *fault)
{
    const struct expr *expr = &kernel->prim->exprs[number];
    if (needs_wrap(expr))
        WRITE(kernel, "wrap_%s", dtype_name(expr->dtype));
    WRITE(kernel, "(");
    if (expr->op == OP_FOLDED) {
        WRITE(kernel, kernel->varies[number] ? "folded[%d])" : "folded)", lane);
        return;
    }
    write_function_name(kernel, expr);
    for (int i = 0; i < 3 && expr->args[i] != NO_EXPR; i++) {
        WRITE(kernel, "%s", i ? ", " : "(");
        write_argument(kernel, expr->args[i], lane);
    }
    WRITE(kernel, "%s%s))", expr->fault ? ", " : "", fault);
}

static void write_operation(struct kernel *kernel, int number)
{
    const struct expr *expr = &kernel->prim->exprs[number];
    const char *type = type_name(expr->dtype, kernel->varies[number]);
    struct glsl fault = expr->fault ? uniform(kernel, expr->fault) : (struct glsl){""};
    WRITE(kernel, "    %s t%d = %s(", type, number, spreader(expr->dtype, kernel->varies[number]));
    for (int lane = 0; lane < (kernel->varies[number] ? LANES : 1); lane++) {
        WRITE(kernel, "%s", lane ? ", " : "");
        write_lane(kernel, number, lane, fault.text);
    }
    WRITE(kernel, ");\n");
}

/* Computes what one or two expressions need, each into a variable named for its number. */
static void write_steps(struct kernel *kernel, int first, int second)
{
    const struct prim *prim = kernel->prim;
    bool for_first[MAX_EXPRS], for_second[MAX_EXPRS];
    prim_reach(prim, first, for_first);
    prim_reach(prim, second, for_second);
    for (int i = 0; i < prim->expr_count; i++) {
        if (!for_first[i] && !for_second[i])
            continue;
        if (expr_is_uniform(prim, &prim->exprs[i]))
            write_uniform_load(kernel, i);
        else if (expr_reads(&prim->exprs[i]))
            write_load(kernel, i);
        else
            write_operation(kernel, i);
    }
}

static void write_root(struct kernel *kernel, enum root root, enum dtype dtype, bool lanes,
                       const char *name)
{
    int number = kernel->prim->roots[root];
    if (number == NO_EXPR)
        return;
    WRITE(kernel, "%s %s()\n{\n", type_name(dtype, lanes), name);
    write_steps(kernel, number, NO_EXPR);
    WRITE(kernel, "    return %s(t%d);\n}\n", spreader(dtype, lanes), number);
}

static void write_factor(struct kernel *kernel, enum root root, const char *name)
{
    int number = kernel->prim->roots[root];
    if (number == NO_EXPR)
        return;
    const struct expr *expr = &kernel->prim->exprs[number];
    WRITE(kernel, "int %s_address()\n{\n    return ", name);
    write_address(kernel, &expr->view, &kernel->operands[number], false);
    WRITE(kernel, " >> 2;\n}\n#define %s_quad(i) %s(B%d(i))\n", name,
          format_of(expr->dtype)->from_bits, kernel->operands[number].binding);
}

/* Begins the store at the address `to`. A scatter moves it by one lane's place, or drops it. */
static void write_target(struct kernel *kernel, const char *to, int lane)
{
    int place = kernel->prim->roots[ROOT_PLACE];
    struct glsl index = place == NO_EXPR ? (struct glsl){""} : lane_of(kernel, place, lane);
    if (place != NO_EXPR)
        WRITE(kernel, "    if (uint(%s) < uint(span))\n    ", index.text);
    WRITE(kernel, "    B%d((%s", kernel->out.binding, to);
    if (place != NO_EXPR)
        WRITE(kernel, " + %s * pitch", index.text);
    WRITE(kernel, ")%s)", kernel->out.quads ? " >> 2" : "");
}

static void write_stores(struct kernel *kernel, bool lanes)
{
    const struct prim *prim = kernel->prim;
    int result = prim->roots[ROOT_RESULT];
    if (prim->roots[ROOT_PLACE] != NO_EXPR) {
        WRITE(kernel, "    int span = %s", uniform(kernel, prim->out.span).text);
        WRITE(kernel, ", pitch = %s;\n", uniform(kernel, prim->out.step).text);
    }
    if (kernel->out.quads) {
        write_target(kernel, "to", 0);
        WRITE(kernel, " = uvec4(bits_of(t%d))%s;\n", result, kernel->out.backward ? ".wzyx" : "");
        return;
    }
    /* Last lane first, so that a lane past the end is overwritten by the one that it repeats. */
    for (int lane = lanes ? LANES - 1 : 0; lane >= 0; lane--) {
        write_target(kernel, lanes ? (const char *[]){"to.x", "to.y", "to.z", "to.w"}[lane] : "to",
                     lane);
        WRITE(kernel, " = bits_of(%s);\n", lane_of(kernel, result, lane).text);
    }
}

static void write_finish(struct kernel *kernel)
{
    const struct prim *prim = kernel->prim;
    bool lanes = results_have_lanes(kernel);
    if (prim->kind == PRIM_MAP)
        WRITE(kernel, "void finish()\n{\n");
    else
        WRITE(kernel, "void finish(%s folded)\n{\n", type_name(prim->fold_dtype, lanes));
    write_steps(kernel, prim->roots[ROOT_RESULT], prim->roots[ROOT_PLACE]);
    lanes &= !kernel->out.quads;
    WRITE(kernel, "    %s to = ", lanes ? "ivec4" : "int");
    write_address(kernel, &prim->out, &kernel->out, lanes);
    WRITE(kernel, ";\n");
    write_stores(kernel, lanes);
    WRITE(kernel, "}\n");
}

static void write_fold(struct kernel *kernel)
{
    const struct prim *prim = kernel->prim;
    enum dtype dtype = prim->fold_dtype;
    bool lanes = kernel->lane_dim != NO_DIM;
    WRITE_HEAD(kernel, "#define VALUE %s\n#define HAS_LANES %d\n", type_name(dtype, lanes), lanes);
    WRITE_HEAD(kernel, "#define IDENTITY %s(", spreader(dtype, lanes));
    write_constant(kernel, &kernel->planner->head, dtype, scalar_identity(prim->fold, dtype));
    bool in_order = prim->kind == PRIM_SCAN && is_plain_float(dtype);
    WRITE_HEAD(kernel, ")\n#define FOLD(a, b) %s(op_%s(a, b))\n", in_order ? "opaque" : "",
               scalar_op_info(prim->fold)->name);
    write_locator(kernel, "run", ROLE_SERIAL, prim_last_dim(prim, ROLE_SERIAL) - 1);
    write_locator(kernel, "row", ROLE_ROW, prim_last_dim(prim, ROLE_ROW));
    write_root(kernel, ROOT_TERM, dtype, lanes, "term");
    write_root(kernel, ROOT_SEED, dtype, lanes, "seed");
    write_root(kernel, ROOT_KEY, DTYPE_INT32, false, "key");
    write_factor(kernel, ROOT_LEFT, "left");
    write_factor(kernel, ROOT_RIGHT, "right");
}

void write_prelude(struct kernel *kernel)
{
    const struct prim *prim = kernel->prim;
    for (int i = 0; i < prim->expr_count; i++)
        if (kernel->operands[i].binding != NO_BINDING)
            declare_buffer(kernel, &kernel->operands[i], &prim->exprs[i].view);
    declare_buffer(kernel, &kernel->out, &prim->out);
    for (int dim = 0; dim <= prim->rank; dim++) /* One spare, to stand for a missing dimension. */
        WRITE(kernel, "int at%d = 0;\n", dim);
    write_lanes(kernel);
    write_locator(kernel, "outer", ROLE_OUTER, prim_last_dim(prim, ROLE_OUTER));
    if (prim->kind != PRIM_MAP)
        write_fold(kernel);
    write_finish(kernel);
}
