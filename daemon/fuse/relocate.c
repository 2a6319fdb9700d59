/*
 * A storage that is copied whole into another, as a concatenation's part is, can lie there from the
 * start: its writers and its other readers get views of the other, and the copy goes. That is safe
 * because, scatters aside, each element of a storage is written once, before anything reads it.
 */
#include "fuse/relocate.h"

#include "codegen/launch.h"
#include "fuse/compose.h"
#include "fuse/trial.h"

enum {
    MOST_TRIES = 4 /* For one storage, since each try visits all its users. */
};

/* Of a temporary, and such that neighbours stay neighbours. */
static bool is_plain_copy(const struct dataflow *flow, const struct prim *prim)
{
    if (prim->kind != PRIM_MAP || prim->expr_count != 1 || prim->exprs[0].op != OP_LOAD ||
        prim->roots[ROOT_PLACE] != NO_EXPR)
        return false;
    const struct view *from = &prim->exprs[0].view;
    const struct usage *usage = usage_of(flow, from);
    return from->storage->source == SOURCE_COMPUTED && !usage->exported && !usage->constant &&
           from->storage->dtype == prim->out.storage->dtype && walks_in_order(prim, from) &&
           (prim->rank == 0 || prim->out.strides[prim->rank - 1] == 1);
}

/* Whether each aligned vec4 of the source is one in the copy too. */
static bool keeps_vec4s(const struct prim *copy)
{
    int64_t low_bits = copy->out.offset;
    for (int dim = 0; dim < copy->rank - 1; dim++)
        low_bits |= copy->out.strides[dim] | copy->exprs[0].view.strides[dim];
    return low_bits % LANES == 0;
}

/* Factors have been laid out for their kernel. */
static bool may_move(const struct prim *prim, int load, const struct prim *copy)
{
    bool strided = prim->kind == PRIM_MATMUL && load == prim->roots[ROOT_LEFT];
    return !prim_is_factor(prim, load) || (keeps_vec4s(copy) && (strided || copy->rank == 1));
}

static bool move_views(struct prim *prim, const struct prim *copy)
{
    const struct storage *source = copy->exprs[0].view.storage;
    for (int i = 0; i < prim->expr_count; i++) {
        struct expr *expr = &prim->exprs[i];
        if (expr_reads(expr) && expr->view.storage == source &&
            !(may_move(prim, i, copy) && compose_copy(prim, &expr->view, copy)))
            return false;
    }
    if (prim->out.storage == source && !compose_copy(prim, &prim->out, copy))
        return false;
    prim_simplify(prim);
    return true;
}

static bool all_can_move(const struct dataflow *flow, const struct user_link *user,
                         const struct prim *copy)
{
    struct trial_prim trial;
    for (; user; user = user->next) {
        const struct prim *prim = flow->prims[user->place];
        if (prim && prim != copy &&
            !(move_views(trial_from(&trial, prim), copy) && fits_one_kernel(flow, &trial.prim)))
            return false;
    }
    return true;
}

static void relocate(struct dataflow *flow, int place, const struct user_link *user)
{
    const struct prim *copy = flow->prims[place];
    count_reads(flow, copy, -1);
    flow->prims[place] = NULL;
    usage_of(flow, &copy->out)->writers += usage_of(flow, &copy->exprs[0].view)->writers - 1;
    for (; user; user = user->next) {
        struct prim *prim = flow->prims[user->place];
        if (!prim)
            continue;
        count_reads(flow, prim, -1);
        move_views(prim, copy);
        count_reads(flow, prim, 1);
    }
}

/* Last first, so that a copy's target has found its own place by the time its source moves. */
void relocate_storages(struct dataflow *flow)
{
    struct users *users = find_users(flow);
    for (int place = flow->prim_count - 1; place >= 0; place--) {
        const struct prim *copy = flow->prims[place];
        if (!copy || !is_plain_copy(flow, copy))
            continue;
        struct users *own = &users[copy->exprs[0].view.storage->id];
        bool had_vec4s = copy->rank > 0 && copy->dims[copy->rank - 1].extent % LANES == 0;
        if (own->scattered || users[copy->out.storage->id].scattered ||
            (had_vec4s && !keeps_vec4s(copy)))
            continue;
        if (own->tries++ >= MOST_TRIES || !all_can_move(flow, own->first, copy))
            continue;
        /* The target gains users that its list lacks, and so must stay where it is. */
        users[copy->out.storage->id].tries = MOST_TRIES;
        relocate(flow, place, own->first);
    }
}
