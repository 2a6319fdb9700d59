#include "fuse/dataflow.h"

static int64_t reads_by(const struct prim *prim, int number, const bool *in_term)
{
    const struct expr *expr = &prim->exprs[number];
    if (expr->op != OP_LOAD || prim_is_factor(prim, number))
        return expr->view.storage->count + 1;
    if (in_term[number] || prim_stores_throughout(prim))
        return prim_size(prim) / prim_extent(prim, ROLE_COLUMN);
    return prim_size(prim) / prim_extent(prim, ROLE_SERIAL);
}

void count_reads(struct dataflow *flow, const struct prim *prim, int sign)
{
    bool in_term[MAX_EXPRS];
    prim_reach(prim, prim->roots[ROOT_TERM], in_term);
    for (int i = 0; i < prim->expr_count; i++) {
        if (!expr_reads(&prim->exprs[i]))
            continue;
        struct usage *usage = usage_of(flow, &prim->exprs[i].view);
        usage->readers += sign;
        usage->pins += sign * (prim->exprs[i].op != OP_LOAD || prim_is_factor(prim, i));
        usage->reads += sign * reads_by(prim, i, in_term);
    }
}

void drop_if_unread(struct dataflow *flow, int place)
{
    const struct prim *prim = flow->prims[place];
    const struct usage *usage = usage_of(flow, &prim->out);
    if (usage->readers > 0 || usage->exported)
        return;
    count_reads(flow, prim, -1);
    flow->prims[place] = NULL;
}

static void note_writer(struct dataflow *flow, int place)
{
    const struct prim *prim = flow->prims[place];
    struct usage *out = usage_of(flow, &prim->out);
    bool pure = out->writers == 0 && prim->kind == PRIM_MAP;
    int cost = root_cost(prim, ROOT_RESULT);
    out->writers++;
    out->writer = place;
    out->origin = prim->kind == PRIM_MAP ? out->origin : place;
    out->constant &= !prim_has_faults(prim); /* A fault must reach each request. */
    for (int i = 0; i < prim->expr_count; i++) {
        const struct expr *expr = &prim->exprs[i];
        if (!expr_reads(expr))
            continue;
        const struct usage *in = usage_of(flow, &expr->view);
        out->constant &= in->constant;
        out->origin = MAX(out->origin, in->origin);
        if (!expr_needs_binding(prim, expr))
            continue;
        pure &= expr->op == OP_LOAD && in->pure_cost != NOT_PURE;
        cost = MIN(cost + in->pure_cost, INT16_MAX);
    }
    out->pure_cost = pure ? cost : NOT_PURE;
}

static void start_usage(struct dataflow *flow, const struct segment_end *end)
{
    struct lowering *lowering = flow->lowering;
    flow->usage = LOWER_NEW(lowering, struct usage, lowering->storage_count);
    for (int i = 0; i < end->result_count; i++)
        usage_of(flow, &end->results[i]->view)->exported = true;
    for (int i = 0; i < end->carried_count; i++)
        flow->usage[end->carried[i]->id].exported = true;
    for (const struct storage *storage = lowering->storages; storage; storage = storage->next) {
        struct usage *usage = &flow->usage[storage->id];
        usage->constant = storage->source == SOURCE_HOST || storage->source == SOURCE_INDEX ||
                          (storage->source == SOURCE_COMPUTED && !usage->exported);
        usage->pure_cost = NOT_PURE;
        usage->origin = NO_ORIGIN;
    }
}

/* A pass that reused one would find that it comes later in the list, or has been dropped. */
static void forget_concatenations(struct lowering *lowering)
{
    for (struct storage *storage = lowering->storages; storage; storage = storage->next)
        storage->concat = NULL;
}

void survey_prims(struct dataflow *flow, const struct segment_end *end)
{
    forget_concatenations(flow->lowering);
    start_usage(flow, end);
    flow->prim_count = 0;
    flow->prims = LOWER_NEW(flow->lowering, struct prim *, flow->lowering->prim_count);
    for (struct prim *prim = flow->lowering->first_prim; prim; prim = prim->next) {
        flow->prims[flow->prim_count++] = prim;
        count_reads(flow, prim, 1);
    }
    for (int place = flow->prim_count - 1; place >= 0; place--)
        drop_if_unread(flow, place);
    for (int place = 0; place < flow->prim_count; place++)
        if (flow->prims[place])
            note_writer(flow, place);
}

static void add_user(struct dataflow *flow, struct users *users, int place)
{
    if (users->first && users->first->place == place)
        return;
    struct user_link *user = LOWER_NEW(flow->lowering, struct user_link, 1);
    *user = (struct user_link){place, users->first};
    users->first = user;
}

struct users *find_users(struct dataflow *flow)
{
    struct users *users = LOWER_NEW(flow->lowering, struct users, flow->lowering->storage_count);
    for (int place = 0; place < flow->prim_count; place++) {
        const struct prim *prim = flow->prims[place];
        if (!prim)
            continue;
        add_user(flow, &users[prim->out.storage->id], place);
        users[prim->out.storage->id].scattered |= prim->roots[ROOT_PLACE] != NO_EXPR;
        for (int i = 0; i < prim->expr_count; i++)
            if (expr_reads(&prim->exprs[i]))
                add_user(flow, &users[prim->exprs[i].view.storage->id], place);
    }
    return users;
}

void restart_with_constants(struct dataflow *flow)
{
    struct lowering *lowering = flow->lowering;
    lowering->first_prim = lowering->last_prim = NULL;
    lowering->prim_count = 0;
    for (int place = 0; place < flow->prim_count; place++) {
        if (flow->prims[place] && usage_of(flow, &flow->prims[place]->out)->constant) {
            lower_append(lowering, flow->prims[place]);
            flow->prims[place] = NULL;
        }
    }
}
