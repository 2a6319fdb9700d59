#include "codegen/prelude.h"

#include "codegen/expression.h"
#include "codegen/lanes.h"
#include "proto/util/size.h"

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
        write_step(launch, args[i]);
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
    WRITE(launch, "    %s to = ", lanes ? "ivec4" : "int");
    write_address(launch, &prim->out, &launch->out, lanes);
    WRITE(launch, ";\n");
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

static void declare_peaks(struct launch *launch)
{
    const struct operand *peaks = &launch->peaks;
    WRITE_HEAD(launch, "#define PEAKS_BINDING %d\n#define PEAKS_AT (%s", peaks->binding,
               uniform(launch, peaks->offset).text);
    WRITE_HEAD(launch, " + REQUEST * %s)\n", uniform(launch, peaks->request_stride).text);
}

/* A matmul's lanes past its last column hold no result. */
static void write_peak_notes(struct launch *launch)
{
    int result = launch->prim->roots[ROOT_RESULT];
    for (int lane = 0; lane < (launch->varies[result] ? LANES : 1); lane++)
        WRITE(launch, "    note_peak(LANE[%d] == %d ? %s : 0.0);\n", lane, lane,
              lane_of(launch, result, lane).text);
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
    if (prim->peaks.storage)
        write_peak_notes(launch);
    if (!prim_only_finds_peaks(prim))
        write_stores(launch, lanes && !launch->out.vec4);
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
    write_function(launch, prim->roots[ROOT_FILLED], DTYPE_INT32, false, "filled_keys()");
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
    if (!prim_only_finds_peaks(prim))
        declare_buffer(launch, &launch->out, &prim->out);
    if (prim->peaks.storage)
        declare_peaks(launch);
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
