/* Who reads and writes each storage, and what follows from that. */
#include "plan/planner.h"

bool prim_has_faults(const struct prim *prim)
{
    for (int i = 0; i < prim->expr_count; i++)
        if (prim->exprs[i].fault)
            return true;
    return false;
}

bool prim_loops(const struct prim *prim)
{
    for (int i = 0; i < prim->expr_count; i++)
        if (expr_cost(prim, &prim->exprs[i]) == LOOPING_COST)
            return true;
    return false;
}

int prim_bindings(const struct prim *prim)
{
    int count = 1 + prim_has_faults(prim);
    for (int i = 0; i < prim->expr_count; i++)
        count += expr_needs_binding(prim, &prim->exprs[i]);
    return count;
}

int root_cost(const struct prim *prim, enum root root)
{
    bool reached[MAX_EXPRS];
    prim_reach(prim, prim->roots[root], reached);
    int cost = 0;
    for (int i = 0; i < prim->expr_count; i++)
        cost += reached[i] ? expr_cost(prim, &prim->exprs[i]) : 0;
    return cost;
}

static int64_t reads_by(const struct prim *prim, int number, const bool *in_term)
{
    const struct expr *expr = &prim->exprs[number];
    if (expr->op == OP_LOOKUP || number == prim->roots[ROOT_LEFT] ||
        number == prim->roots[ROOT_RIGHT])
        return expr->view.storage->count + 1;
    if (in_term[number] || prim->kind == PRIM_SCAN)
        return prim_size(prim);
    return prim_size(prim) / prim_extent(prim, ROLE_SERIAL);
}

void count_reads(struct planner *planner, const struct prim *prim, int sign)
{
    bool in_term[MAX_EXPRS];
    prim_reach(prim, prim->roots[ROOT_TERM], in_term);
    for (int i = 0; i < prim->expr_count; i++) {
        if (!expr_reads(&prim->exprs[i]))
            continue;
        struct usage *usage = usage_of(planner, &prim->exprs[i].view);
        usage->readers += sign;
        usage->reads += sign * reads_by(prim, i, in_term);
    }
}

void drop_if_unread(struct planner *planner, int place)
{
    const struct prim *prim = planner->prims[place];
    const struct usage *usage = usage_of(planner, &prim->out);
    if (usage->readers > 0 || usage->exported)
        return;
    count_reads(planner, prim, -1);
    planner->prims[place] = NULL;
}

static void note_writer(struct planner *planner, int place)
{
    const struct prim *prim = planner->prims[place];
    struct usage *out = usage_of(planner, &prim->out);
    bool pure = out->writers == 0 && prim->kind == PRIM_MAP;
    int cost = root_cost(prim, ROOT_RESULT);
    out->writers++;
    out->writer = place;
    out->constant &= !prim_has_faults(prim); /* A fault must reach each request. */
    for (int i = 0; i < prim->expr_count; i++) {
        const struct expr *expr = &prim->exprs[i];
        if (!expr_reads(expr))
            continue;
        const struct usage *in = usage_of(planner, &expr->view);
        out->constant &= in->constant;
        if (!expr_needs_binding(prim, expr))
            continue;
        pure &= expr->op == OP_LOAD && in->pure_cost != NOT_PURE;
        cost = MIN(cost + in->pure_cost, INT16_MAX);
    }
    out->pure_cost = pure ? cost : NOT_PURE;
}

static void start_usage(struct planner *planner, const struct segment_end *end)
{
    struct lowering *lowering = planner->lowering;
    planner->usage = LOWER_NEW(lowering, struct usage, lowering->storage_count);
    for (int i = 0; i < end->result_count; i++)
        usage_of(planner, &end->results[i]->view)->exported = true;
    for (int i = 0; i < end->carried_count; i++)
        planner->usage[end->carried[i]->id].exported = true;
    for (const struct storage *storage = lowering->storages; storage; storage = storage->next) {
        struct usage *usage = &planner->usage[storage->id];
        usage->constant = storage->source == SOURCE_HOST || storage->source == SOURCE_INDEX ||
                          (storage->source == SOURCE_COMPUTED && !usage->exported);
        usage->pure_cost = NOT_PURE;
        usage->region = NO_REGION;
    }
}

void survey_prims(struct planner *planner, const struct segment_end *end)
{
    start_usage(planner, end);
    planner->prims = LOWER_NEW(planner->lowering, struct prim *, planner->lowering->prim_count);
    for (struct prim *prim = planner->lowering->first_prim; prim; prim = prim->next) {
        planner->prims[planner->prim_count++] = prim;
        count_reads(planner, prim, 1);
    }
    for (int place = planner->prim_count - 1; place >= 0; place--)
        drop_if_unread(planner, place);
    for (int place = 0; place < planner->prim_count; place++)
        if (planner->prims[place])
            note_writer(planner, place);
}
