#include "fuse/trial.h"

#include <stdlib.h>
#include <string.h>

#include "codegen/kernel.h"
#include "kernels/table.h"

enum {
    /* The arithmetic in one kernel's text. Every client waits while a driver compiles it, and that
     * time grows faster than the text. */
    MAX_CODE_COST = 480,
};

_Static_assert((int)MAX_CODE_COST < (int)LOOPING_COST, "what loops is not fused");

struct prim *trial_from(struct trial_prim *trial, const struct prim *prim)
{
    trial->prim = *prim;
    trial->prim.exprs =
        memcpy(trial->exprs, prim->exprs, (size_t)prim->expr_count * sizeof(struct expr));
    return &trial->prim;
}

/* How much of a dimension stays together however the primitive is cut. */
static int64_t uncut_extent(const struct prim *prim, int dim)
{
    if (prim->dims[dim].role == ROLE_COLUMN)
        return MIN(prim->dims[dim].extent, prim->panel);
    return prim->dims[dim].role == ROLE_SERIAL ? prim->dims[dim].extent : 1;
}

static bool within_reach(const struct dataflow *flow, const struct prim *prim,
                         const struct view *view)
{
    int64_t reach = MAX(view->span - 1, 0) * view->step;
    for (int i = 0; i < prim->rank; i++)
        reach += (uncut_extent(prim, i) - 1) * llabs(view->strides[i]);
    return reach < longest_reach(flow->lowering, view);
}

static int64_t code_cost(const struct dataflow *flow, const struct prim *prim)
{
    int64_t cost = 0;
    for (int root = 0; root < ROOT_COUNT; root++)
        cost += root_cost(prim, (enum root)root);
    return prim->kernel ? cost * prim->kernel->epilogue_copies(prim, flow->limits) : cost;
}

/* Each of the four primitives has a kernel for any case. What fusion makes of them has not. */
static bool has_kernel(const struct dataflow *flow, const struct prim *prim)
{
    return (prim->kind != PRIM_ROW && prim->kind != PRIM_ATTENTION) ||
           kernel_for(prim, flow->limits);
}

bool fits_one_kernel(const struct dataflow *flow, const struct prim *prim)
{
    int uniforms = 40 + 5 * prim->rank; /* For the loops and the result. */
    for (int i = 0; i < prim->expr_count; i++) {
        const struct expr *expr = &prim->exprs[i];
        uniforms += expr->fault != 0;
        if (!expr_reads(expr))
            continue;
        uniforms += expr_is_uniform(prim, expr) ? 2 : 5 + prim->rank;
        if (!within_reach(flow, prim, &expr->view))
            return false;
    }
    return uniforms <= MAX_UNIFORMS && within_reach(flow, prim, &prim->out) &&
           prim_bindings(prim) <= flow->limits->bindings &&
           code_cost(flow, prim) <= MAX_CODE_COST && has_kernel(flow, prim);
}

void adopt(struct dataflow *flow, struct prim *prim, const struct prim *trial)
{
    count_reads(flow, prim, -1);
    struct expr *room = prim->exprs;
    int capacity = prim->expr_capacity;
    if (capacity < trial->expr_count) {
        capacity = MIN(2 * trial->expr_count, MAX_EXPRS);
        room = LOWER_NEW(flow->lowering, struct expr, capacity);
    }
    *prim = *trial;
    prim->exprs = memcpy(room, trial->exprs, (size_t)trial->expr_count * sizeof *room);
    prim->expr_capacity = capacity;
    count_reads(flow, prim, 1);
}

const struct prim *sole_writer(const struct dataflow *flow, const struct prim *prim, int load)
{
    const struct expr *expr = &prim->exprs[load];
    if (expr->op != OP_LOAD || prim_is_factor(prim, load))
        return NULL;
    const struct usage *usage = usage_of(flow, &expr->view);
    if (usage->writers != 1 || usage->exported || expr->view.storage->source != SOURCE_COMPUTED)
        return NULL;
    const struct prim *writer = flow->prims[usage->writer];
    return writer->roots[ROOT_PLACE] == NO_EXPR ? writer : NULL;
}

void absorb(struct absorbed *absorbed, const struct prim *prim)
{
    absorbed->prims[absorbed->count++] = prim;
}

static int readers_among(const struct absorbed *absorbed, const struct storage *storage)
{
    int readers = 0;
    for (int i = 0; i < absorbed->count; i++) {
        const struct prim *prim = absorbed->prims[i];
        for (const struct expr *expr = prim->exprs; expr < prim->exprs + prim->expr_count; expr++)
            readers += expr_reads(expr) && expr->view.storage == storage;
    }
    return readers;
}

int next_to_absorb(const struct dataflow *flow, const struct prim *trial,
                   const struct absorbed *absorbed, enum prim_kind origin)
{
    int best = NO_EXPR, latest = -1;
    for (int i = 0; i < trial->expr_count && absorbed->count < MAX_ABSORBED; i++) {
        if (!sole_writer(flow, trial, i))
            continue;
        const struct storage *storage = trial->exprs[i].view.storage;
        const struct usage *usage = &flow->usage[storage->id];
        const struct prim *first = usage->origin == NO_ORIGIN ? NULL : flow->prims[usage->origin];
        if (first && first->kind == origin && !usage->constant && usage->writer > latest &&
            usage->readers == readers_among(absorbed, storage)) {
            best = i;
            latest = usage->writer;
        }
    }
    return best;
}
