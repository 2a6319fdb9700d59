/*
 * Joins two primitives that share a storage. One of them, the guest, walks the storage in order,
 * so an address there is a position of the guest's loops written in mixed radix. If the other's
 * view moves each of those digits without carries, the guest's views are strided in its loops too.
 */
#include "fuse/compose.h"

#include <stdlib.h>
#include <string.h>

/* A guest's position is `start`, plus `step[d]` along `digit[d]` for each step of dimension d. */
struct mapping {
    int64_t start[MAX_DIMS];
    int digit[MAX_DIMS];
    int64_t step[MAX_DIMS];
    int lookup_digit; /* The same for each step of a lookup's index. */
    int64_t lookup_step;
};

bool walks_in_order(const struct prim *prim, const struct view *view)
{
    int64_t stride = 1;
    for (int i = prim->rank - 1; i >= 0; i--) {
        if (view->strides[i] != stride)
            return false;
        stride *= prim->dims[i].extent;
    }
    return view->offset == 0 && stride == view->storage->count;
}

static bool can_split(const struct prim *prim, int dim)
{
    enum role role = prim->dims[dim].role;
    return prim->rank < MAX_DIMS && role != ROLE_COLUMN &&
           (role != ROLE_SERIAL || prim->kind == PRIM_REDUCE || prim->kind == PRIM_ROW);
}

static int digit_moved_by(const struct view *order, int64_t stride)
{
    int digit = 0;
    while (order->strides[digit] > llabs(stride))
        digit++;
    return digit;
}

/* Splits each dimension that runs through several of the guest's. */
static bool split_to_digits(struct prim *prim, const struct view *view, const struct prim *guest,
                            const struct view *order)
{
    for (int dim = 0; dim < prim->rank; dim++) {
        while (view->strides[dim] != 0 && prim->dims[dim].extent > 1) {
            int digit = digit_moved_by(order, view->strides[dim]);
            int64_t step = llabs(view->strides[dim]) / order->strides[digit];
            int64_t radix = guest->dims[digit].extent, extent = prim->dims[dim].extent;
            if (view->strides[dim] % order->strides[digit] != 0)
                return false;
            if (digit == 0 || (extent - 1) * step < radix)
                break;
            if (step >= radix || radix % step != 0 || extent % (radix / step) != 0 ||
                !can_split(prim, dim))
                return false;
            prim_split_dim(prim, dim, radix / step);
        }
    }
    return true;
}

/* False if that carries. The first digit cannot, though a padded load takes it out of range. */
static bool move_digit(const struct prim *guest, struct range *ranges, int digit, int64_t distance)
{
    *(distance < 0 ? &ranges[digit].first : &ranges[digit].last) += distance;
    return digit == 0 ||
           (ranges[digit].first >= 0 && ranges[digit].last < guest->dims[digit].extent);
}

/* `view` is one of prim's, and `order` the guest's view of the same storage. */
static bool find_mapping(struct prim *prim, const struct view *view, const struct prim *guest,
                         const struct view *order, struct mapping *mapping)
{
    if (!walks_in_order(guest, order) || !split_to_digits(prim, view, guest, order))
        return false;
    *mapping = (struct mapping){{0}};
    struct range ranges[MAX_DIMS] = {{0}};
    int64_t rest = view->offset;
    for (int digit = guest->rank - 1; digit >= 0; digit--) {
        int64_t radix = guest->dims[digit].extent;
        mapping->start[digit] = digit > 0 ? (rest % radix + radix) % radix : rest;
        rest = (rest - mapping->start[digit]) / radix;
        ranges[digit] = (struct range){mapping->start[digit], mapping->start[digit]};
    }
    for (int dim = 0; dim < prim->rank; dim++) {
        if (view->strides[dim] == 0 || prim->dims[dim].extent == 1)
            continue;
        int digit = mapping->digit[dim] = digit_moved_by(order, view->strides[dim]);
        mapping->step[dim] = view->strides[dim] / order->strides[digit];
        if (!move_digit(guest, ranges, digit, (prim->dims[dim].extent - 1) * mapping->step[dim]))
            return false;
    }
    if (view->span <= 1 || view->step == 0)
        return true;
    int digit = mapping->lookup_digit = digit_moved_by(order, view->step);
    mapping->lookup_step = view->step / order->strides[digit];
    return view->step % order->strides[digit] == 0 &&
           move_digit(guest, ranges, digit, (view->span - 1) * mapping->lookup_step);
}

static struct view mapped(const struct mapping *mapping, const struct view *view)
{
    struct view result = *view;
    for (int i = 0; i < MAX_DIMS; i++) {
        result.offset += mapping->start[i] * view->strides[i];
        result.strides[i] = mapping->step[i] * view->strides[mapping->digit[i]];
    }
    return result;
}

bool compose_copy(struct prim *prim, struct view *view, const struct prim *copy)
{
    struct mapping mapping;
    if (!find_mapping(prim, view, copy, &copy->exprs[0].view, &mapping))
        return false;
    int64_t span = view->span;
    *view = mapped(&mapping, &copy->out);
    view->span = span;
    view->step = mapping.lookup_step * copy->out.strides[mapping.lookup_digit];
    return true;
}

static bool same_expr(const struct expr *a, const struct expr *b)
{
    return a->op == b->op && a->dtype == b->dtype && a->fault == b->fault &&
           a->fill.i == b->fill.i && memcmp(a->args, b->args, sizeof a->args) == 0 &&
           memcmp(&a->view, &b->view, sizeof a->view) == 0;
}

/* Adds an expression unless it is there already. There is room. */
static int add_expr(struct prim *prim, struct expr expr, const int *renumbered)
{
    for (int i = 0; i < 3 && expr.args[i] != NO_EXPR; i++)
        expr.args[i] = renumbered[expr.args[i]];
    for (int i = 0; i < prim->expr_count; i++)
        if (same_expr(&prim->exprs[i], &expr))
            return i;
    prim->exprs[prim->expr_count] = expr;
    return prim->expr_count++;
}

/* What a load of `dtype` would see of a stored expression. */
static int as_loaded(struct prim *prim, int stored, enum dtype dtype)
{
    const struct expr *expr = &prim->exprs[stored];
    if (expr->dtype == dtype)
        return stored;
    struct expr same_bits = {OP_BITCAST, dtype, {0, NO_EXPR, NO_EXPR}, .node = expr->node};
    return add_expr(prim, same_bits, &stored);
}

/* Adds the guest's expressions, with `stored` for its load `replaced`, and returns its result. */
static int add_guest(struct prim *prim, const struct prim *guest, const struct mapping *mapping,
                     int replaced, int stored)
{
    int renumbered[MAX_EXPRS] = {0};
    for (int i = 0; i < guest->expr_count; i++) {
        struct expr expr = guest->exprs[i];
        if (expr_reads(&expr))
            expr.view = mapped(mapping, &expr.view);
        renumbered[i] =
            i == replaced ? as_loaded(prim, stored, expr.dtype) : add_expr(prim, expr, renumbered);
    }
    if (guest->roots[ROOT_PLACE] != NO_EXPR)
        prim->roots[ROOT_PLACE] = renumbered[guest->roots[ROOT_PLACE]];
    return renumbered[guest->roots[ROOT_RESULT]];
}

bool compose_producer(struct prim *prim, int load, const struct prim *producer)
{
    struct mapping mapping;
    if (prim->expr_count + producer->expr_count > MAX_EXPRS ||
        !find_mapping(prim, &prim->exprs[load].view, producer, &producer->out, &mapping))
        return false;
    struct expr own[MAX_EXPRS];
    int count = prim->expr_count, renumbered[MAX_EXPRS] = {0};
    memcpy(own, prim->exprs, (size_t)count * sizeof *own);
    prim->expr_count = 0;
    for (int i = 0; i < count; i++) {
        if (i == load)
            renumbered[i] = as_loaded(prim, add_guest(prim, producer, &mapping, NO_EXPR, NO_EXPR),
                                      own[i].dtype);
        else
            renumbered[i] = add_expr(prim, own[i], renumbered);
    }
    for (int root = 0; root < ROOT_COUNT; root++)
        if (prim->roots[root] != NO_EXPR)
            prim->roots[root] = renumbered[prim->roots[root]];
    prim_simplify(prim);
    return true;
}

void order_dims_by(struct prim *prim, const struct view *view)
{
    int order[MAX_DIMS];
    for (int dim = 0; dim < prim->rank; dim++) {
        int at = dim;
        for (; at > 0 && view->strides[dim] > view->strides[order[at - 1]]; at--)
            order[at] = order[at - 1];
        order[at] = dim;
    }
    prim_permute(prim, order);
    prim_simplify(prim);
}

bool compose_consumer(struct prim *prim, struct prim *consumer, int load)
{
    struct mapping mapping;
    const struct view *order = &consumer->exprs[load].view;
    order_dims_by(consumer, order);
    if (prim->expr_count + consumer->expr_count > MAX_EXPRS ||
        !find_mapping(prim, &prim->out, consumer, order, &mapping))
        return false;
    prim->roots[ROOT_RESULT] = add_guest(prim, consumer, &mapping, load, prim->roots[ROOT_RESULT]);
    prim->out = mapped(&mapping, &consumer->out);
    prim_simplify(prim);
    return true;
}
