#include "plan/dispatch.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "codegen/assemble.h"
#include "codegen/lanes.h"
#include "codegen/prelude.h"
#include "kernels/table.h"
#include "plan/region.h"
#include "proto/util/size.h"

enum {
    MAX_CUTS = 16384 /* In one plan. Each adds a dispatch, and other clients wait for planning. */
};

static int add_binding(struct launch *launch, struct binding binding)
{
    if (launch->binding_count == launch->limits->bindings)
        lower_fail(launch->codegen->lowering, STATUS_UNSUPPORTED,
                   "a kernel needs more than the device's %d buffers", launch->binding_count);
    launch->bindings[launch->binding_count] = binding;
    return launch->binding_count++;
}

static struct operand bind_view(struct planner *planner, struct launch *launch,
                                const struct view *view, bool vec4, enum access access)
{
    int id = region_for(planner, view->storage);
    const struct region *region = &planner->plan->regions[id];
    struct range range = view_range(launch->prim, view);
    range.first = MIN(MAX(range.first, 0), view->storage->count - 1); /* Padding is not read. */
    range.last = MAX(range.last, range.first);
    int64_t alignment = (int64_t)planner->limits->alignment;
    int bits = storage_bits(view->storage);
    int64_t start = range.first * bits / 8 / alignment * alignment;
    int64_t end =
        MIN(round_up((range.last + OVERREAD) * bits / 8, alignment), (int64_t)region->bytes);
    if (access == ACCESS_READ && planner->limits->variants.of[CHOICE_LOADS] == LOADS_TEXTURE)
        access = vec4 && !view->storage->packed_bits   ? ACCESS_FETCH_VEC4S
                 : dtype_is_wide(view->storage->dtype) ? ACCESS_FETCH_PAIRS
                                                       : ACCESS_FETCH_WORDS;
    struct binding binding = {access, id, (size_t)start, (size_t)(end - start)};
    return (struct operand){add_binding(launch, binding), vec4,
                            vec4 && view->strides[launch->lane_dim] < 0,
                            view->offset - start * 8 / bits,
                            region->kind == REGION_WEIGHT ? 0 : (int64_t)region->bytes * 8 / bits};
}

static bool arguments_vary(const struct launch *launch, const struct expr *expr)
{
    for (int i = 0; i < 3 && expr->args[i] != NO_EXPR; i++)
        if (launch->varies[expr->args[i]])
            return true;
    return false;
}

static bool varies_itself(const struct launch *launch, const struct expr *expr)
{
    if (launch->lane_dim == NO_DIM)
        return false;
    if (expr->op == OP_FOLDED)
        return results_have_lanes(launch) && launch->prim->kind != PRIM_ROW;
    return expr_reads(expr) && expr->view.strides[launch->lane_dim] != 0;
}

static void bind_operands(struct planner *planner, struct launch *launch)
{
    const struct prim *prim = launch->prim;
    int lane_dim = launch->lane_dim;
    bool crosses[MAX_EXPRS];
    prim_reach(prim, launch->cross_dim == NO_DIM ? NO_EXPR : prim->roots[ROOT_TERM], crosses);
    for (int i = 0; i < prim->expr_count; i++) {
        const struct expr *expr = &prim->exprs[i];
        launch->lane_dim = crosses[i] ? launch->cross_dim : lane_dim;
        bool scattered = arguments_vary(launch, expr);
        bool factor = prim_is_factor(prim, i);
        launch->varies[i] = scattered || varies_itself(launch, expr);
        launch->operands[i] = (struct operand){NO_BINDING, .offset = expr->view.offset};
        if (expr_needs_binding(prim, expr))
            launch->operands[i] = bind_view(
                planner, launch, &expr->view,
                factor || (!scattered && lanes_are_a_vec4(launch, &expr->view, ACCESS_READ)),
                ACCESS_READ);
    }
    launch->lane_dim = lane_dim;
    int place = prim->roots[ROOT_PLACE];
    bool vec4 = (place == NO_EXPR || !launch->varies[place]) &&
                lanes_are_a_vec4(launch, &prim->out, ACCESS_WRITE);
    if (!prim_only_finds_peaks(prim))
        launch->out = bind_view(planner, launch, &prim->out, vec4, ACCESS_WRITE);
    if (prim->peaks.storage)
        launch->peaks = bind_view(planner, launch, &prim->peaks, false, ACCESS_WRITE);
    if (!prim_has_faults(prim))
        return;
    int status = status_region(planner);
    size_t bytes = planner->plan->regions[status].bytes;
    int binding = add_binding(launch, (struct binding){ACCESS_REPORT, status, 0, bytes});
    WRITE_HEAD(launch, "#define STATUS_BINDING %d\n#define STATUS_STRIDE %zu\n", binding,
               bytes / sizeof(uint32_t));
}

/* The nodes that a primitive computes, each once. */
static const char *name_nodes(struct lowering *lowering, const struct prim *prim)
{
    char names[160] = "";
    for (int i = 0; i < prim->expr_count; i++) {
        const struct node *node = prim->exprs[i].node;
        int first = 0;
        while (prim->exprs[first].node != node)
            first++;
        size_t length = strlen(names);
        if (node && first == i)
            (void)snprintf(names + length, sizeof names - length, "%s%s", length ? ", " : "",
                           node->name[0] ? node->name : node->op);
    }
    return lower_keep(lowering, names, strlen(names) + 1, 1);
}

/* Of a coded RIGHT, the share of its words that goes with this part of its depth. */
static int64_t panel_elements(const struct prim *prim, const struct view *view)
{
    int64_t weights = prim_size(prim) / prim_extent(prim, ROLE_ROW);
    if (!prim->coding)
        return weights;
    const struct coded_field *codes = &prim->coding->fields[FIELD_CODES];
    return weights * codes->bits / 32 * view->span / codes->rows;
}

/* What a dispatch moves if caches are perfect: each element that it touches, once. */
static uint64_t traffic(const struct prim *prim)
{
    size_t bytes = device_bytes(prim->out.storage->dtype, view_footprint(prim, &prim->out));
    for (int i = 0; i < prim->expr_count; i++) {
        const struct view *view = &prim->exprs[i].view;
        if (!expr_needs_binding(prim, &prim->exprs[i]))
            continue;
        /* The strides of panels hold only at the start of each. */
        bool in_panels = prim->panel && i == prim->roots[ROOT_RIGHT];
        bytes += stored_bytes(view->storage->dtype, view->storage->packed_bits,
                              in_panels ? panel_elements(prim, view) : view_footprint(prim, view));
    }
    return bytes;
}

static int64_t flops(const struct prim *prim)
{
    int64_t size = prim_size(prim), terms = size / prim_extent(prim, ROLE_COLUMN);
    int64_t results = prim_stores_throughout(prim) ? size : size / prim_extent(prim, ROLE_SERIAL);
    int64_t each_term = root_cost(prim, ROOT_TERM);
    if (prim->kind == PRIM_ATTENTION)
        each_term += 2 * prim->exprs[prim->roots[ROOT_KEYS]].view.span;
    int folding = prim->roots[ROOT_RIGHT] != NO_EXPR ? 2 : prim->kind != PRIM_MAP;
    return size * folding + terms * each_term + results * root_cost(prim, ROOT_RESULT);
}

static struct dispatch *make_dispatch(struct planner *planner, const struct prim *prim)
{
    struct lowering *lowering = planner->lowering;
    const struct kernel *kernel = kernel_for(prim, planner->limits);
    struct launch launch = {&planner->codegen,  planner->limits,    prim,
                            .coarsening = 1,    .lane_dim = NO_DIM, .strip_dim = NO_DIM,
                            .cross_dim = NO_DIM};
    kernel->launch(&launch);
    define_constant(&launch, "GROUP_SIZE", launch.group_size);
    define_uniform(&launch, "ITEMS", launch.items);
    define_uniform(&launch, "ZERO", 0);
    bind_operands(planner, &launch);
    write_prelude(&launch);

    struct dispatch *dispatch = LOWER_KEEP(lowering, struct dispatch, 1);
    dispatch->shader = finish_shader(&launch, kernel);
    dispatch->binding_count = launch.binding_count;
    dispatch->bindings =
        lower_keep(lowering, launch.bindings, (size_t)launch.binding_count, sizeof(struct binding));
    dispatch->uniform_count = (int)round_up(launch.uniform_count, 4);
    dispatch->uniforms =
        lower_keep(lowering, launch.uniforms, (size_t)dispatch->uniform_count, sizeof(int32_t));
    int64_t group_items = (int64_t)launch.group_size * launch.coarsening;
    dispatch->group_size = launch.group_size;
    dispatch->groups = divide_up(launch.items, group_items);
    dispatch->group_work = launch.item_work * group_items;
    dispatch->deals_items = launch.deals_items;
    dispatch->scatters = prim->roots[ROOT_PLACE] != NO_EXPR;
    dispatch->nodes = name_nodes(lowering, prim);
    dispatch->flops = (uint64_t)flops(prim);
    dispatch->bytes = traffic(prim);
    return dispatch;
}

/* A computed weight is known by all that goes into it. */
static void add_to_weight(struct plan *plan, struct region *weight, struct dispatch *dispatch)
{
    hash_add(&weight->hash, &dispatch->shader->hash, sizeof(struct hash));
    hash_add(&weight->hash, dispatch->uniforms, (size_t)dispatch->uniform_count * sizeof(int32_t));
    hash_add_int(&weight->hash, weight->count);
    for (int i = 0; i < dispatch->binding_count; i++) {
        struct hash operand = plan->regions[dispatch->bindings[i].region].hash;
        hash_add(&weight->hash, &operand, sizeof operand);
        hash_add_int(&weight->hash, (int64_t)dispatch->bindings[i].start);
    }
    struct dispatch **link = &weight->computed;
    while (*link)
        link = &(*link)->next;
    *link = dispatch;
}

static void add_dispatch(struct planner *planner, const struct prim *prim)
{
    struct dispatch *dispatch = make_dispatch(planner, prim);
    if (usage_of(&planner->flow, &prim->out)->constant) {
        int weight = region_for(planner, prim->out.storage);
        add_to_weight(planner->plan, &planner->plan->regions[weight], dispatch);
        return;
    }
    planner->plan->scatters |= dispatch->scatters;
    *planner->last_link = dispatch;
    planner->last_link = &dispatch->next;
}

static bool fits_binding(const struct planner *planner, const struct prim *prim,
                         const struct view *view)
{
    struct range range = view_range(prim, view);
    size_t bytes = stored_bytes(view->storage->dtype, view->storage->packed_bits,
                                range.last - range.first + OVERREAD);
    return bytes + 2 * planner->limits->alignment <= planner->limits->binding_bytes;
}

static const struct view *oversize_view(const struct planner *planner, const struct prim *prim)
{
    for (int i = 0; i < prim->expr_count; i++)
        if (expr_needs_binding(prim, &prim->exprs[i]) &&
            !fits_binding(planner, prim, &prim->exprs[i].view))
            return &prim->exprs[i].view;
    return fits_binding(planner, prim, &prim->out) ? NULL : &prim->out;
}

/* Where a dimension is best cut in two: so that panels and vec4s stay whole. */
static int64_t cut_at(const struct prim *prim, int dim)
{
    int64_t half = divide_up(prim->dims[dim].extent, 2);
    if (prim->dims[dim].role == ROLE_COLUMN)
        return round_up(half, prim->panel);
    return half > LANES ? round_up(half, LANES) : half;
}

static int dim_to_cut(const struct planner *planner, const struct prim *prim,
                      const struct view *view)
{
    int best = NO_DIM;
    int64_t furthest = 0;
    for (int dim = 0; dim < prim->rank; dim++) {
        int64_t extent = prim->dims[dim].extent, reach = (extent - 1) * llabs(view->strides[dim]);
        if (prim->dims[dim].role != ROLE_SERIAL && cut_at(prim, dim) < extent && reach > furthest) {
            best = dim;
            furthest = reach;
        }
    }
    if (best == NO_DIM)
        lower_fail(planner->lowering, STATUS_TOO_LARGE,
                   "one result of %s depends on more than the %zu MiB that the device can bind",
                   name_nodes(planner->lowering, prim), planner->limits->binding_bytes / MIB);
    return best;
}

static void dispatch_part(struct planner *planner, const struct prim *prim, int dim, int64_t start,
                          int64_t extent)
{
    struct prim part = *prim;
    part.exprs = LOWER_NEW(planner->lowering, struct expr, prim->expr_count);
    memcpy(part.exprs, prim->exprs, (size_t)prim->expr_count * sizeof *part.exprs);
    prim_narrow(&part, dim, start, extent);
    prim_simplify(&part);
    dispatch_prim(planner, &part);
}

void dispatch_prim(struct planner *planner, const struct prim *prim)
{
    const struct view *view = oversize_view(planner, prim);
    if (!view) {
        add_dispatch(planner, prim);
        return;
    }
    if (++planner->cut_count > MAX_CUTS)
        lower_fail(planner->lowering, STATUS_TOO_LARGE,
                   "fitting the tensors to the %zu MiB that the device can bind takes more than "
                   "the limit of %d extra dispatches",
                   planner->limits->binding_bytes / MIB, MAX_CUTS);
    int dim = dim_to_cut(planner, prim, view);
    int64_t cut = cut_at(prim, dim);
    dispatch_part(planner, prim, dim, 0, cut);
    dispatch_part(planner, prim, dim, cut, prim->dims[dim].extent - cut);
}
