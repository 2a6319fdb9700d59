#include "codegen/prelude.h"

#include <stdio.h>
#include <stdlib.h>

#include "codegen/lanes.h"
#include "proto/util/size.h"

static const char *type_name(enum dtype dtype, bool lanes)
{
    return lanes ? format_of(dtype)->lanes : format_of(dtype)->scalar;
}

/* GLSL's own types spread one value over all lanes. A struct of 64 bits cannot. */
static const char *spreader(enum dtype dtype, bool lanes)
{
    return dtype_is_wide(dtype) && !lanes ? "" : type_name(dtype, lanes);
}

/* Writes an element that is passed at run time. */
static void write_constant(struct launch *launch, struct glsl_text *text, enum dtype dtype,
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

/* One lane of an expression's value. */
static struct glsl lane_of(const struct launch *launch, int number, int lane)
{
    struct glsl name;
    if (launch->varies[number])
        (void)snprintf(name.text, sizeof name.text, "t%d.%c", number, "xyzw"[lane]);
    else
        (void)snprintf(name.text, sizeof name.text, "t%d", number);
    return name;
}

/* Defines B0(i) and so on: an element of the buffer as bare bits, or four if it is in vec4s. */
static void declare_buffer(struct launch *launch, const struct operand *operand,
                           const struct view *view)
{
    static const char *const texels[] = {
        [ACCESS_FETCH_WORDS] = ".x", [ACCESS_FETCH_PAIRS] = ".xy", [ACCESS_FETCH_VEC4S] = ""};
    int slot = operand->binding, packed_bits = view->storage->packed_bits;
    enum access access = launch->bindings[slot].access;
    const char *name = packed_bits ? "WORD" : "B";
    if (is_fetch(access)) {
        WRITE(launch, "layout(binding = %d) uniform highp usamplerBuffer b%d;\n", slot, slot);
        WRITE(launch, "#define %s%d(i) texelFetch(b%d, i)%s\n", name, slot, slot, texels[access]);
    } else {
        WRITE(launch, "layout(std430, binding = %d) %s buffer Buffer%d { %s b%d[]; };\n", slot,
              access == ACCESS_WRITE ? "writeonly" : "readonly", slot,
              operand->vec4 && !packed_bits ? "uvec4" : format_of(view->storage->dtype)->bits,
              slot);
        WRITE(launch, "#define %s%d(i) b%d[i]\n", name, slot, slot);
    }
    if (packed_bits)
        WRITE(launch, "PACKED_LOAD%s(B%d, WORD%d, %s, %d)\n", operand->vec4 ? "4" : "", slot, slot,
              unpacker_of(view->storage->dtype), packed_bits);
}

/* A function that sets the coordinates of a role, up to dimension `last`, from a flat index. */
static void write_locator(struct launch *launch, const char *name, enum role role, int last)
{
    const struct dim *dims = launch->prim->dims;
    WRITE(launch, "void locate_%s(int index)\n{\n    int quotient;\n", name);
    for (int dim = last; dim >= 0 && dims[dim].role == role; dim--) {
        int width = step_along(launch, dim);
        if (dim == 0 || dims[dim - 1].role != role) {
            WRITE(launch, "    at%d = index * %d;\n", dim, width);
            break;
        }
        int64_t steps = divide_up(dims[dim].extent, width);
        WRITE(launch, "    quotient = ");
        write_quotient(launch, &launch->codegen->body, "index", steps);
        WRITE(launch, ";\n    at%d = (index - quotient * %s) * %d;\n    index = quotient;\n", dim,
              uniform(launch, steps).text, width);
    }
    for (int dim = 0; role == ROLE_OUTER && dim <= last; dim++)
        if (lanes_step_back(launch, dim))
            WRITE(launch, "    at%d = min(at%d, %s);\n", dim, dim,
                  uniform(launch, dims[dim].extent - LANES).text);
    WRITE(launch, "}\n");
}

/* Lanes past the end of their dimension repeat the last one that is not. */
static void write_lanes(struct launch *launch)
{
    int dim = launch->lane_dim;
    if (lanes_overhang(launch))
        WRITE(launch, "#define LANE min(ivec4(0, 1, 2, 3), %s - at%d)\n",
              uniform(launch, launch->prim->dims[dim].extent - 1).text, dim);
    else
        WRITE(launch, "#define LANE ivec4(0, 1, 2, 3)\n");
}

/* A view's address at the current coordinates: of the first lane, or with `lanes` of each. */
static void write_address(struct launch *launch, const struct view *view,
                          const struct operand *operand, bool lanes)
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

static bool is_plain_float(enum dtype dtype)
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

static void write_step(struct launch *launch, int number)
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

/* Computes what one or two expressions need, each into a variable named for its number. */
static void write_steps(struct launch *launch, int first, int second)
{
    bool for_first[MAX_EXPRS], for_second[MAX_EXPRS];
    prim_reach(launch->prim, first, for_first);
    prim_reach(launch->prim, second, for_second);
    for (int i = 0; i < launch->prim->expr_count; i++)
        if (for_first[i] || for_second[i])
            write_step(launch, i);
}

static void write_function(struct launch *launch, int number, enum dtype dtype, bool lanes,
                           const char *signature)
{
    if (number == NO_EXPR)
        return;
    WRITE(launch, "%s %s\n{\n", type_name(dtype, lanes), signature);
    write_steps(launch, number, NO_EXPR);
    WRITE(launch, "    return %s(t%d);\n}\n", spreader(dtype, lanes), number);
}

static void write_factor(struct launch *launch, enum root root, const char *name)
{
    int number = launch->prim->roots[root];
    if (number == NO_EXPR)
        return;
    const struct expr *expr = &launch->prim->exprs[number];
    WRITE(launch, "int %s_address()\n{\n    return ", name);
    write_address(launch, &expr->view, &launch->operands[number], false);
    WRITE(launch, " >> 2;\n}\n#define %s_vec4(i) %s(B%d(i))\n", name,
          format_of(expr->dtype)->from_bits, launch->operands[number].binding);
}

/* Where LEFT is read: its address in vec4s, and then the positions that may be in its padding. */
static void write_left_place(struct launch *launch)
{
    const struct prim *prim = launch->prim;
    const int *args = prim->exprs[prim->roots[ROOT_LEFT]].args;
    WRITE(launch, "ivec4 left_place()\n{\n    ivec4 place = ivec4(left_address(), 0, 0, 0);\n");
    for (int i = 0; i < 3 && args[i] != NO_EXPR; i++) {
        write_load(launch, args[i]);
        WRITE(launch, "    place[%d] = t%d;\n", 1 + i, args[i]);
    }
    WRITE(launch, "    return place;\n}\nbool left_exists(ivec4 place)\n{\n    return true");
    for (int i = 0; i < 3 && args[i] != NO_EXPR; i++)
        WRITE(launch, " && uint(place[%d]) < end%d", 1 + i, args[i]);
    WRITE(launch, ";\n}\n");
}

/* Begins the store at the address `to`. A scatter moves it by one lane's place, or drops it. */
static void write_target(struct launch *launch, const char *to, int lane)
{
    int place = launch->prim->roots[ROOT_PLACE];
    struct glsl index = place == NO_EXPR ? (struct glsl){""} : lane_of(launch, place, lane);
    if (place != NO_EXPR)
        WRITE(launch, "    if (uint(%s) < uint(span))\n    ", index.text);
    WRITE(launch, "    B%d((%s", launch->out.binding, to);
    if (place != NO_EXPR)
        WRITE(launch, " + %s * pitch", index.text);
    WRITE(launch, ")%s)", launch->out.vec4 ? " >> 2" : "");
}

/* All but the last step of a row, in a form that a GPU's compiler joins into one store. */
static void write_whole_store(struct launch *launch)
{
    const struct prim *prim = launch->prim;
    int dim = launch->lane_dim;
    if (launch->limits->lanes > 0 || !lanes_overhang(launch) || prim->out.strides[dim] != 1 ||
        prim->dims[dim].role != ROLE_OUTER || prim->dims[dim].extent < LANES ||
        prim->roots[ROOT_PLACE] != NO_EXPR)
        return;
    WRITE(launch, "    if (LANE.w == 3) {\n");
    for (int lane = 0; lane < LANES; lane++)
        WRITE(launch, "        B%d(to.x + %d) = bits_of(%s);\n", launch->out.binding, lane,
              lane_of(launch, prim->roots[ROOT_RESULT], lane).text);
    WRITE(launch, "        return;\n    }\n");
}

static void write_stores(struct launch *launch, bool lanes)
{
    const struct prim *prim = launch->prim;
    int result = prim->roots[ROOT_RESULT];
    if (prim->roots[ROOT_PLACE] != NO_EXPR) {
        WRITE(launch, "    int span = %s", uniform(launch, prim->out.span).text);
        WRITE(launch, ", pitch = %s;\n", uniform(launch, prim->out.step).text);
    }
    if (launch->out.vec4) {
        write_target(launch, "to", 0);
        WRITE(launch, " = uvec4(bits_of(t%d))%s;\n", result, launch->out.backward ? ".wzyx" : "");
        return;
    }
    if (lanes)
        write_whole_store(launch);
    /* Last lane first, so that a lane past the end is overwritten by the one that it repeats. */
    for (int lane = lanes ? LANES - 1 : 0; lane >= 0; lane--) {
        write_target(launch, lanes ? (const char *[]){"to.x", "to.y", "to.z", "to.w"}[lane] : "to",
                     lane);
        WRITE(launch, " = bits_of(%s);\n", lane_of(launch, result, lane).text);
    }
}

static void write_finish(struct launch *launch)
{
    const struct prim *prim = launch->prim;
    bool lanes = results_have_lanes(launch);
    if ((prim->kind == PRIM_MAP && launch->cross_dim == NO_DIM) || prim->kind == PRIM_ROW)
        WRITE(launch, "void finish()\n{\n");
    else
        WRITE(launch, "void finish(%s folded)\n{\n", type_name(prim->fold_dtype, lanes));
    write_steps(launch, prim->roots[ROOT_RESULT], prim->roots[ROOT_PLACE]);
    lanes &= !launch->out.vec4;
    WRITE(launch, "    %s to = ", lanes ? "ivec4" : "int");
    write_address(launch, &prim->out, &launch->out, lanes);
    WRITE(launch, ";\n");
    write_stores(launch, lanes);
    WRITE(launch, "}\n");
}

/* Ends a pass over a row. What follows from its fold alone is computed once, not for each term. */
static void write_pass_end(struct launch *launch, const char *name)
{
    const struct prim *prim = launch->prim;
    int pass = launch->passes_done + 1;
    for (int i = 0; i < prim->expr_count; i++)
        if (launch->known_after[i] == pass)
            WRITE(launch, "%s known%d;\n", type_name(prim->exprs[i].dtype, false), i);
    WRITE(launch, "void %s(float folded)\n{\n", name);
    for (int i = 0; i < prim->expr_count; i++) {
        if (expr_is_same_along_row(prim, i) && launch->known_after[i] <= pass)
            write_step(launch, i);
        if (launch->known_after[i] == pass)
            WRITE(launch, "    known%d = t%d;\n", i, i);
    }
    WRITE(launch, "}\n");
    launch->passes_done++;
}

static void write_passes(struct launch *launch, bool lanes)
{
    const struct prim *prim = launch->prim;
    write_locator(launch, "step", ROLE_SERIAL, prim->rank - 1);
    if (prim->roots[ROOT_PRIOR] != NO_EXPR) {
        WRITE_HEAD(launch, "#define PRIOR_FOLD(a, b) op_%s(a, b)\n#define PRIOR_IDENTITY VALUE(",
                   scalar_op_info(prim->prior_fold)->name);
        write_constant(launch, &launch->codegen->head, prim->fold_dtype,
                       scalar_identity(prim->prior_fold, prim->fold_dtype));
        WRITE_HEAD(launch, ")\n");
    }
    write_function(launch, prim->roots[ROOT_PRIOR], prim->fold_dtype, lanes, "prior_term()");
    write_pass_end(launch, "take_prior");
    write_function(launch, prim->roots[ROOT_TERM], prim->fold_dtype, lanes, "term()");
    write_pass_end(launch, "take_folded");
}

static void write_fold(struct launch *launch)
{
    const struct prim *prim = launch->prim;
    enum dtype dtype = prim->fold_dtype;
    bool lanes = launch->lane_dim != NO_DIM;
    WRITE_HEAD(launch, "#define VALUE %s\n#define HAS_LANES %d\n", type_name(dtype, lanes), lanes);
    WRITE_HEAD(launch, "#define IDENTITY %s(", spreader(dtype, lanes));
    write_constant(launch, &launch->codegen->head, dtype, scalar_identity(prim->fold, dtype));
    bool in_order = prim->kind == PRIM_SCAN && is_plain_float(dtype);
    WRITE_HEAD(launch, ")\n#define FOLD(a, b) %s(op_%s(a, b))\n", in_order ? "opaque" : "",
               scalar_op_info(prim->fold)->name);
    write_locator(launch, "run", ROLE_SERIAL, prim_last_dim(prim, ROLE_SERIAL) - 1);
    write_locator(launch, "row", ROLE_ROW, prim_last_dim(prim, ROLE_ROW));
    if (prim->kind == PRIM_ROW)
        write_passes(launch, lanes);
    else if (prim->kind == PRIM_ATTENTION)
        write_function(launch, prim->roots[ROOT_TERM], dtype, false, "score(float folded)");
    else
        write_function(launch, prim->roots[ROOT_TERM], dtype, lanes, "term()");
    write_function(launch, prim->roots[ROOT_SEED], dtype, lanes, "seed()");
    write_function(launch, prim->roots[ROOT_KEY], DTYPE_INT32, false, "key()");
    for (int i = 0; i < launch->part_count; i++)
        write_function(launch, launch->parts[i], dtype, lanes, i ? "part1()" : "part0()");
    write_factor(launch, ROOT_LEFT, "left");
    write_factor(launch, ROOT_RIGHT, "right");
    write_factor(launch, ROOT_KEYS, "keys");
    if (prim->kind == PRIM_MATMUL)
        write_left_place(launch);
}

static void write_crossing_term(struct launch *launch)
{
    int lane_dim = launch->lane_dim;
    launch->lane_dim = launch->cross_dim;
    write_lanes(launch);
    write_function(launch, launch->prim->roots[ROOT_TERM], launch->prim->fold_dtype, true,
                   "term()");
    WRITE(launch, "#undef LANE\n");
    launch->lane_dim = lane_dim;
}

static void define_bounds(struct launch *launch, const struct expr *load)
{
    for (int i = 0; i < 3 && load->args[i] != NO_EXPR; i++)
        WRITE(launch, "#undef end%d\n#define end%d uint(%s)\n", load->args[i], load->args[i],
              uniform(launch, launch->prim->exprs[load->args[i]].view.storage->count).text);
}

void write_prelude(struct launch *launch)
{
    const struct prim *prim = launch->prim;
    for (int i = 0; i < prim->expr_count; i++)
        if (launch->operands[i].binding != NO_BINDING)
            declare_buffer(launch, &launch->operands[i], &prim->exprs[i].view);
    declare_buffer(launch, &launch->out, &prim->out);
    for (int dim = 0; dim <= prim->rank; dim++) /* One spare, to stand for a missing dimension. */
        WRITE(launch, "int at%d = 0;\n", dim);
    for (int i = 0; i < prim->expr_count; i++)
        if (prim->exprs[i].op == OP_PADDED)
            define_bounds(launch, &prim->exprs[i]);
    if (launch->cross_dim != NO_DIM)
        write_crossing_term(launch);
    write_lanes(launch);
    write_locator(launch, "outer", ROLE_OUTER, prim_last_dim(prim, ROLE_OUTER));
    if (prim->kind != PRIM_MAP)
        write_fold(launch);
    write_finish(launch);
}
