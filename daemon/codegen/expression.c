#include "codegen/expression.h"

#include <stdio.h>
#include <stdlib.h>

#include "codegen/lanes.h"

const char *type_name(enum dtype dtype, bool lanes)
{
    return lanes ? format_of(dtype)->lanes : format_of(dtype)->scalar;
}

const char *spreader(enum dtype dtype, bool lanes)
{
    return dtype_is_wide(dtype) && !lanes ? "" : type_name(dtype, lanes);
}

void write_constant(struct launch *launch, struct glsl_text *text, enum dtype dtype,
                    union scalar value)
{
    const struct format *format = format_of(dtype);
    uint64_t bits = element_to_bits(dtype, value);
    write_text(launch, text, "%s(%s(%s", format->from_bits, format->bits,
               uniform(launch, (uint32_t)bits).text);
    if (dtype_is_wide(dtype))
        write_text(launch, text, ", %s", uniform(launch, (uint32_t)(bits >> 32)).text);
    write_text(launch, text, "))");
}

static const char *const lane_names[] = {".x", ".y", ".z", ".w"};

struct glsl lane_of(const struct launch *launch, int number, int lane)
{
    struct glsl name;
    if (launch->varies[number])
        (void)snprintf(name.text, sizeof name.text, "t%d.%c", number, "xyzw"[lane]);
    else
        (void)snprintf(name.text, sizeof name.text, "t%d", number);
    return name;
}

void write_address(struct launch *launch, const struct view *view, const struct operand *operand,
                   bool lanes)
{
    WRITE(launch, "%s(%s", lanes ? "ivec4" : "int", uniform(launch, operand->offset).text);
    if (operand->request_stride)
        WRITE(launch, " + REQUEST * %s", uniform(launch, operand->request_stride).text);
    for (int dim = 0; dim < launch->prim->rank; dim++) {
        if (view->strides[dim] == 1)
            WRITE(launch, " + at%d", dim);
        else if (view->strides[dim] != 0)
            WRITE(launch, " + at%d * %s", dim, uniform(launch, view->strides[dim]).text);
    }
    WRITE(launch, ")");
    int64_t stride = lanes ? view->strides[launch->lane_dim] : 0;
    if (llabs(stride) == 1) /* So that a compiler sees that the lanes are neighbours. */
        WRITE(launch, " %c LANE", stride < 0 ? '-' : '+');
    else if (stride != 0)
        WRITE(launch, " + LANE * %s", uniform(launch, stride).text);
}

static void write_uniform_load(struct launch *launch, int number)
{
    const struct expr *expr = &launch->prim->exprs[number];
    const struct storage *storage = expr->view.storage;
    WRITE(launch, "    %s t%d = ", type_name(expr->dtype, false), number);
    write_constant(launch, &launch->codegen->body, expr->dtype,
                   element_read(storage->dtype, storage->data, expr->view.offset));
    WRITE(launch, ";\n");
}

/* Whether the positions of a padded load are all within bounds, in one lane. */
static void write_inside(struct launch *launch, int number, int lane)
{
    const struct expr *exprs = launch->prim->exprs;
    const int *args = exprs[number].args;
    WRITE(launch, "    bool in%d_%d = ", number, lane);
    for (int i = 0; i < 3 && args[i] != NO_EXPR; i++)
        WRITE(launch, "%suint(%s) < end%d", i ? " && " : "", lane_of(launch, args[i], lane).text,
              args[i]);
    WRITE(launch, ";\n");
}

/* Padding is read from the start of the binding, since a branch would make loads wait in turn. */
static void write_guard(struct launch *launch, int number, bool lanes)
{
    for (int lane = 0; lane < (lanes ? LANES : 1); lane++) {
        write_inside(launch, number, lane);
        WRITE(launch, "    p%d%s = in%d_%d ? ", number, lanes ? lane_names[lane] : "", number,
              lane);
        WRITE(launch, "p%d%s : 0;\n", number, lanes ? lane_names[lane] : "");
    }
}

static void write_fill(struct launch *launch, int number, bool lanes)
{
    const struct expr *expr = &launch->prim->exprs[number];
    WRITE(launch, "    %s fill%d = ", type_name(expr->dtype, false), number);
    write_constant(launch, &launch->codegen->body, expr->dtype, expr->fill);
    WRITE(launch, ";\n");
    for (int lane = 0; lane < (launch->varies[number] ? LANES : 1); lane++) {
        struct glsl value = lane_of(launch, number, lane);
        WRITE(launch, "    %s = in%d_%d ? %s : fill%d;\n", value.text, number, lanes ? lane : 0,
              value.text, number);
    }
}

static void write_fetch(struct launch *launch, int number, bool lanes)
{
    const struct expr *expr = &launch->prim->exprs[number];
    const struct operand *operand = &launch->operands[number];
    const struct format *format = format_of(expr->dtype);
    int slot = operand->binding;
    WRITE(launch, "    %s t%d = ", type_name(expr->dtype, launch->varies[number]), number);
    if (lanes && dtype_is_wide(expr->dtype)) {
        WRITE(launch, "EACH_LANE_AS(%s, %s, B%d, p%d);\n", format->lanes, format->from_bits, slot,
              number);
        return;
    }
    WRITE(launch, "%s(", format->from_bits);
    if (slot == NO_BINDING)
        WRITE(launch, "bits_of(p%d)", number);
    else if (lanes)
        WRITE(launch, "EACH_LANE(uvec4, B%d, p%d)", slot, number);
    else
        WRITE(launch, "B%d(p%d%s)", slot, number, operand->vec4 ? " >> 2" : "");
    WRITE(launch, ")%s;\n", operand->backward ? ".wzyx" : "");
    if (operand->vec4 && lanes_overhang(launch))
        WRITE(launch, "    REPEAT_LAST_LANE(t%d);\n", number);
}

static void write_load(struct launch *launch, int number)
{
    const struct expr *expr = &launch->prim->exprs[number];
    const struct operand *operand = &launch->operands[number];
    bool lanes = launch->varies[number] && !operand->vec4;
    WRITE(launch, "    %s p%d = ", lanes ? "ivec4" : "int", number);
    write_address(launch, &expr->view, operand, lanes);
    if (expr->op == OP_LOOKUP) {
        WRITE(launch, " + clamp(t%d, 0, %s)", expr->args[0],
              uniform(launch, expr->view.span - 1).text);
        WRITE(launch, " * %s", uniform(launch, expr->view.step).text);
    }
    WRITE(launch, ";\n");
    if (expr->op == OP_PADDED)
        write_guard(launch, number, lanes);
    write_fetch(launch, number, lanes);
    if (expr->op == OP_PADDED)
        write_fill(launch, number, lanes);
}

/* Whether the 32-bit result must be brought back into a narrower dtype. */
static bool needs_wrap(const struct expr *expr)
{
    if (dtype_is_float(expr->dtype))
        return expr->op == OP_CAST && !is_device_format(expr->dtype);
    return dtype_size(expr->dtype) < sizeof(uint32_t) &&
           (expr->op == OP_CAST || expr->op == OP_FOLDED || scalar_op_info(expr->op)->overflows);
}

static void write_function_name(struct launch *launch, const struct expr *expr)
{
    const char *type = type_name(expr->dtype, false);
    if (expr->op == OP_BITCAST)
        WRITE(launch, "op_as_%s", type);
    else if (expr->op == OP_CAST)
        WRITE(launch, "op_to_%s", expr->dtype == DTYPE_BOOL ? "bool" : type);
    else
        WRITE(launch, "op_%s", scalar_op_info(expr->op)->name);
}

bool is_plain_float(enum dtype dtype)
{
    return format_of(dtype)->dtype == DTYPE_FLOAT32;
}

/* A compiler that saw how a float was computed would simplify across ops, such as (x + k) - k. */
static void write_argument(struct launch *launch, int number, int lane)
{
    const struct expr *expr = &launch->prim->exprs[number];
    WRITE(launch, is_plain_float(expr->dtype) && !expr_reads(expr) ? "opaque(%s)" : "%s",
          lane_of(launch, number, lane).text);
}

static void write_lane(struct launch *launch, int number, int lane, const char *fault)
{
    const struct expr *expr = &launch->prim->exprs[number];
    if (needs_wrap(expr))
        WRITE(launch, "wrap_%s", dtype_name(expr->dtype));
    WRITE(launch, "(");
    if (expr->op == OP_FOLDED || expr->op == OP_PRIOR) {
        WRITE(launch, launch->varies[number] ? "folded[%d])" : "folded)", lane);
        return;
    }
    write_function_name(launch, expr);
    for (int i = 0; i < 3 && expr->args[i] != NO_EXPR; i++) {
        WRITE(launch, "%s", i ? ", " : "(");
        write_argument(launch, expr->args[i], lane);
    }
    WRITE(launch, "%s%s))", expr->fault ? ", " : "", fault);
}

static void write_operation(struct launch *launch, int number)
{
    const struct expr *expr = &launch->prim->exprs[number];
    const char *type = type_name(expr->dtype, launch->varies[number]);
    struct glsl fault = expr->fault ? uniform(launch, expr->fault) : (struct glsl){""};
    WRITE(launch, "    %s t%d = %s(", type, number, spreader(expr->dtype, launch->varies[number]));
    for (int lane = 0; lane < (launch->varies[number] ? LANES : 1); lane++) {
        WRITE(launch, "%s", lane ? ", " : "");
        write_lane(launch, number, lane, fault.text);
    }
    WRITE(launch, ");\n");
}

void write_step(struct launch *launch, int number)
{
    const struct expr *expr = &launch->prim->exprs[number];
    if (launch->known_after[number] && launch->known_after[number] <= launch->passes_done)
        WRITE(launch, "    %s t%d = known%d;\n", type_name(expr->dtype, false), number, number);
    else if (expr_is_uniform(launch->prim, expr))
        write_uniform_load(launch, number);
    else if (expr_reads(expr))
        write_load(launch, number);
    else
        write_operation(launch, number);
}

void write_steps(struct launch *launch, int first, int second)
{
    bool for_first[MAX_EXPRS], for_second[MAX_EXPRS];
    prim_reach(launch->prim, first, for_first);
    prim_reach(launch->prim, second, for_second);
    for (int i = 0; i < launch->prim->expr_count; i++)
        if (for_first[i] || for_second[i])
            write_step(launch, i);
}
