/* Maps that read along one dimension and write along another. */
#include <stdlib.h>
#include <string.h>

#include "codegen/lanes.h"
#include "kernels/common/loops.h"
#include "proto/util/size.h"

enum {
    TILE_AREA = 1024,
    /* With narrower rows, a plain map's neighbouring invocations read neighbouring memory. */
    NARROWEST_ROW = 8,
    SHORTEST_COLUMN = 3,
    COSTLIEST_REPEATED = 64, /* In registers, each row of a block has its own copy of the code. */
};

struct crossing {
    int expr; /* What is computed in the order of the reads, and then turned; or NO_EXPR. */
    int dim;  /* Along which they run. */
    int width, height; /* Of a tile: along the writes, and along the reads. */
};

static bool has_shared_memory(const struct device_limits *limits)
{
    return limits->variants.of[CHOICE_SCAN] == FOLDING_SHARED;
}

static bool runs_along(const struct prim *prim, const struct expr *expr, int dim)
{
    return expr_needs_binding(prim, expr) && llabs(expr->view.strides[dim]) == 1;
}

static bool runs_across(const struct prim *prim, const struct expr *expr, int dim)
{
    return runs_along(prim, expr, dim) && llabs(expr->view.strides[prim->rank - 1]) > 1;
}

/* How many reads along `dim` an expression has; 0 unless it can be computed apart from the rest. */
static int reads_served(const struct prim *prim, int number, int dim)
{
    bool within[MAX_EXPRS];
    prim_reach(prim, number, within);
    int count = 0;
    for (int i = 0; i < prim->expr_count; i++) {
        const struct expr *expr = &prim->exprs[i];
        if (within[i] && runs_along(prim, expr, prim->rank - 1))
            return 0;
        count += within[i] && runs_across(prim, expr, dim);
        for (int arg = 0; !within[i] && arg < 3 && expr->args[arg] != NO_EXPR; arg++) {
            int used = expr->args[arg];
            if (used != number && within[used] && !expr_is_uniform(prim, &prim->exprs[used]))
                return 0;
        }
    }
    return dtype_is_wide(prim->exprs[number].dtype) ? 0 : count;
}

static int64_t covered_area(const struct prim *prim, int dim, int width, int height)
{
    return round_up(prim->dims[prim->rank - 1].extent, width) *
           round_up(prim->dims[dim].extent, height);
}

/* Each row or column that is begun costs as much as four more elements of it. */
static void choose_tile(const struct prim *prim, int area, struct crossing *crossing)
{
    int64_t least = INT64_MAX;
    for (int height = LANES; height <= area / NARROWEST_ROW; height *= 2) {
        int width = area / height;
        int64_t cost = covered_area(prim, crossing->dim, width, height) / area * (width + LANES) *
                       (height + LANES);
        if (cost < least) {
            least = cost;
            crossing->width = width;
            crossing->height = height;
        }
    }
}

static struct crossing find_crossing(const struct prim *prim, const struct device_limits *limits)
{
    struct crossing best = {NO_EXPR};
    int most = 0;
    for (int dim = 0; dim < prim->rank - 1; dim++) {
        if (prim->dims[dim].extent < SHORTEST_COLUMN || !reads_along(prim, ROOT_RESULT, dim, 0))
            continue;
        for (int i = 0; i < prim->expr_count; i++) {
            int served = reads_served(prim, i, dim);
            if (served > most) {
                most = served;
                best = (struct crossing){i, dim};
            }
        }
    }
    if (best.expr != NO_EXPR)
        choose_tile(prim,
                    has_shared_memory(limits) ? MIN(LANES * limits->group_size, TILE_AREA)
                                              : TILE_AREA,
                    &best);
    return best;
}

static bool reads_across(const struct prim *prim)
{
    for (int i = 0; i < prim->expr_count; i++)
        for (int dim = 0; dim < prim->rank - 1; dim++)
            if (runs_across(prim, &prim->exprs[i], dim))
                return true;
    return false;
}

static bool suits(const struct prim *prim, const struct device_limits *limits)
{
    if (prim->rank < 2 || prim->dims[prim->rank - 1].extent < NARROWEST_ROW ||
        prim->roots[ROOT_PLACE] != NO_EXPR || prim->expr_count == MAX_EXPRS ||
        prim_only_finds_peaks(prim) || !reads_across(prim) || !can_have_lanes(prim) ||
        (!has_shared_memory(limits) && root_cost(prim, ROOT_RESULT) > COSTLIEST_REPEATED))
        return false;
    /* On the host a narrow panel stays in cache, and each length of text would need a program. */
    if (limits->cores > 0 && prim->packs)
        return false;
    struct crossing crossing = find_crossing(prim, limits);
    /* What fills less than half of its tiles is small enough for any cache. */
    return crossing.expr != NO_EXPR &&
           covered_area(prim, crossing.dim, crossing.width, crossing.height) <=
               2 * covered_area(prim, crossing.dim, 1, 1);
}

/* The same map with one expression as its TERM, which the rest then gets as OP_FOLDED. */
static const struct prim *parted_at(struct lowering *lowering, const struct prim *prim, int number)
{
    struct prim *parted = LOWER_NEW(lowering, struct prim, 1);
    *parted = *prim;
    parted->exprs = LOWER_NEW(lowering, struct expr, prim->expr_count + 1);
    memcpy(parted->exprs, prim->exprs, (size_t)prim->expr_count * sizeof *prim->exprs);
    parted->roots[ROOT_TERM] = parted->expr_count++;
    parted->exprs[prim->expr_count] = prim->exprs[number];
    parted->fold_dtype = prim->exprs[number].dtype;
    parted->exprs[number] =
        (struct expr){OP_FOLDED, parted->fold_dtype, {NO_EXPR, NO_EXPR, NO_EXPR}};
    return parted;
}

static void define_side(struct launch *launch, const char *name, int dim, int length)
{
    int64_t extent = launch->prim->dims[dim].extent;
    launch->tile[dim] = length;
    WRITE_HEAD(launch, "#define %s at%d\n#define %s_SIDE %d\n", name, dim, name, length);
    WRITE_HEAD(launch, "#define %s_END %s\n", name, uniform(launch, extent).text);
    WRITE_HEAD(launch, "#define %s_STEPS_BACK %d\n", name, lanes_step_back(launch, dim));
}

static void launch_transpose(struct launch *launch)
{
    const struct prim *prim = launch->prim;
    struct crossing crossing = find_crossing(prim, launch->limits);
    bool shared = has_shared_memory(launch->limits);
    int per_item = shared ? LANES : LANES * LANES;
    int per_tile = crossing.width * crossing.height / per_item;
    launch->prim = parted_at(launch->codegen->lowering, prim, crossing.expr);
    launch->lane_dim = prim->rank - 1;
    launch->cross_dim = crossing.dim;
    define_side(launch, "X", launch->lane_dim, crossing.width);
    define_side(launch, "Y", crossing.dim, crossing.height);
    define_constant(launch, "SHARED", shared);
    WRITE_HEAD(launch, "#define FROM_BITS %s\n", format_of(launch->prim->fold_dtype)->from_bits);
    launch->group_size = per_tile;
    launch->items = outer_items(launch) * per_tile;
    launch->item_work = element_work(prim, ROOT_RESULT) * per_item;
    if (!shared)
        coarsen(launch);
}

const struct kernel transpose_kernel = {"transpose", PRIM_MAP, suits, launch_transpose};
