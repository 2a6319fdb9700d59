/*
 * A scatter goes into a copy of its operand. If that is a port which nothing else reads, the port
 * can be the copy. The engine then binds the client's tensor if it was donated, and else copies it.
 */
#include "fuse/update.h"

#include "fuse/compose.h"

/* A segment that may be run again needs its ports as they were. */
static bool may_run_again(const struct lowering *lowering)
{
    for (int i = 0; i < lowering->fault_count; i++)
        if (lowering->faults[i].wants_plain)
            return true;
    return false;
}

static bool is_only_use_of_port(const struct dataflow *flow, const struct prim *prim)
{
    if (prim->kind != PRIM_MAP || prim->expr_count != 1 || prim->exprs[0].op != OP_LOAD)
        return false;
    const struct view *from = &prim->exprs[0].view;
    const struct usage *usage = usage_of(flow, from);
    return from->storage->source == SOURCE_PORT && usage->readers == 1 && usage->writers == 0 &&
           !usage->exported && !from->storage->packed_bits &&
           from->storage->dtype == prim->out.storage->dtype && walks_in_order(prim, from) &&
           walks_in_order(prim, &prim->out);
}

void update_ports(struct dataflow *flow)
{
    if (!flow->lowering->options.donates || may_run_again(flow->lowering))
        return;
    for (int place = 0; place < flow->prim_count; place++) {
        const struct prim *copy = flow->prims[place];
        if (!copy || !is_only_use_of_port(flow, copy) || usage_of(flow, &copy->out)->writers < 2)
            continue;
        struct storage *target = copy->out.storage;
        target->source = SOURCE_PORT;
        target->port = copy->exprs[0].view.storage->port;
        target->updated = true;
        usage_of(flow, &copy->out)->writers--;
        count_reads(flow, copy, -1);
        flow->prims[place] = NULL;
    }
}
