#include "ir/prim.h"

#include <stdlib.h>
#include <string.h>

/* Visits `out`, and then the view of each expression that reads. */
static struct view *next_view(struct prim *prim, int *cursor)
{
    if (*cursor < 0) {
        *cursor = 0;
        return &prim->out;
    }
    while (*cursor < prim->expr_count) {
        struct expr *expr = &prim->exprs[(*cursor)++];
        if (expr_reads(expr))
            return &expr->view;
    }
    return NULL;
}

int64_t prim_extent(const struct prim *prim, enum role role)
{
    int64_t extent = 1;
    for (int i = 0; i < prim->rank; i++)
        if (prim->dims[i].role == role)
            extent *= prim->dims[i].extent;
    return extent;
}

int64_t prim_size(const struct prim *prim)
{
    int64_t size = 1;
    for (int i = 0; i < prim->rank; i++)
        size *= prim->dims[i].extent;
    return size;
}

int prim_last_dim(const struct prim *prim, enum role role)
{
    int dim = prim->rank - 1;
    while (dim >= 0 && prim->dims[dim].role != role)
        dim--;
    return dim;
}

void prim_reach(const struct prim *prim, int root, bool *reached)
{
    for (int i = 0; i < prim->expr_count; i++)
        reached[i] = i == root;
    for (int i = root; i >= 0; i--)
        for (int arg = 0; reached[i] && arg < 3; arg++)
            if (prim->exprs[i].args[arg] != NO_EXPR)
                reached[prim->exprs[i].args[arg]] = true;
}

void prim_prune(struct prim *prim)
{
    bool needed[MAX_EXPRS] = {false}, reached[MAX_EXPRS];
    for (int root = 0; root < ROOT_COUNT; root++) {
        prim_reach(prim, prim->roots[root], reached);
        for (int i = 0; i < prim->expr_count; i++)
            needed[i] |= reached[i];
    }
    int renumbered[MAX_EXPRS], count = 0;
    for (int i = 0; i < prim->expr_count; i++) {
        struct expr *expr = &prim->exprs[i];
        for (int arg = 0; arg < 3 && expr->args[arg] != NO_EXPR; arg++)
            expr->args[arg] = renumbered[expr->args[arg]];
        renumbered[i] = count;
        if (needed[i])
            prim->exprs[count++] = *expr;
    }
    prim->expr_count = count;
    for (int root = 0; root < ROOT_COUNT; root++)
        if (prim->roots[root] != NO_EXPR)
            prim->roots[root] = renumbered[prim->roots[root]];
}

void prim_permute(struct prim *prim, const int *order)
{
    struct dim dims[MAX_DIMS];
    memcpy(dims, prim->dims, sizeof dims);
    for (int i = 0; i < prim->rank; i++)
        prim->dims[i] = dims[order[i]];
    struct view *view;
    for (int cursor = -1; (view = next_view(prim, &cursor));) {
        struct view before = *view;
        for (int i = 0; i < MAX_DIMS; i++)
            view->strides[i] = i < prim->rank ? before.strides[order[i]] : 0;
    }
}

static bool walked_as_one(struct prim *prim, int outer, int inner)
{
    if (prim->dims[outer].role != prim->dims[inner].role)
        return false;
    struct view *view;
    for (int cursor = -1; (view = next_view(prim, &cursor));)
        if (view->strides[outer] != view->strides[inner] * prim->dims[inner].extent)
            return false;
    return true;
}

void prim_simplify(struct prim *prim)
{
    int kept[MAX_DIMS], count = 0;
    for (int dim = 0; dim < prim->rank; dim++) {
        if (prim->dims[dim].extent == 1 && prim->dims[dim].role != ROLE_COLUMN)
            continue;
        if (count > 0 && walked_as_one(prim, kept[count - 1], dim))
            prim->dims[dim].extent *= prim->dims[kept[--count]].extent;
        kept[count++] = dim;
    }
    prim->rank = count;
    prim_permute(prim, kept);
}

void prim_split_dim(struct prim *prim, int dim, int64_t inner)
{
    int order[MAX_DIMS] = {0};
    prim->rank++;
    for (int i = 0; i < prim->rank; i++)
        order[i] = i <= dim ? i : i - 1;
    prim_permute(prim, order);
    prim->dims[dim].extent /= inner;
    prim->dims[dim + 1].extent = inner;
    struct view *view;
    for (int cursor = -1; (view = next_view(prim, &cursor));)
        view->strides[dim] *= inner;
}

void prim_narrow(struct prim *prim, int dim, int64_t start, int64_t extent)
{
    prim->dims[dim].extent = extent;
    struct view *view;
    for (int cursor = -1; (view = next_view(prim, &cursor));)
        view->offset += start * view->strides[dim];
}

struct range view_range(const struct prim *prim, const struct view *view)
{
    struct range range = {view->offset, view->offset + MAX(view->span - 1, 0) * view->step};
    for (int i = 0; i < prim->rank; i++) {
        int64_t length = (prim->dims[i].extent - 1) * view->strides[i];
        *(length < 0 ? &range.first : &range.last) += length;
    }
    return range;
}

/* Evenly spaced elements. */
struct comb {
    int64_t stride, count;
};

static int by_stride(const void *one, const void *other)
{
    int64_t a = ((const struct comb *)one)->stride, b = ((const struct comb *)other)->stride;
    return (a > b) - (a < b);
}

int64_t view_footprint(const struct prim *prim, const struct view *view)
{
    struct comb combs[MAX_DIMS + 1] = {{llabs(view->step), view->span}};
    for (int dim = 0; dim < prim->rank; dim++)
        combs[dim + 1] = (struct comb){llabs(view->strides[dim]), prim->dims[dim].extent};
    qsort(combs, (size_t)prim->rank + 1, sizeof *combs, by_stride);
    struct range range = view_range(prim, view);
    int64_t most = MIN(MIN(range.last - range.first + 1, view->storage->count), prim_size(prim));
    int64_t below = 1;
    struct comb run = {1, 1};
    for (const struct comb *comb = combs; comb <= combs + prim->rank; comb++) {
        if (comb->stride == 0 || comb->count <= 1)
            continue;
        if (comb->stride % run.stride == 0 && comb->stride / run.stride <= run.count) {
            run.count += (comb->count - 1) * (comb->stride / run.stride); /* Windows overlap. */
        } else {
            below = MIN(below * run.count, most);
            run = *comb;
        }
    }
    return MIN(below * run.count, most);
}

int expr_cost(const struct prim *prim, const struct expr *expr)
{
    int cost = scalar_cost(expr->op, expr->dtype);
    return expr->args[0] == NO_EXPR
               ? cost
               : MAX(cost, scalar_cost(expr->op, prim->exprs[expr->args[0]].dtype));
}

bool expr_is_uniform(const struct prim *prim, const struct expr *expr)
{
    if (expr->op != OP_LOAD || expr->view.storage->source != SOURCE_HOST)
        return false;
    struct range range = view_range(prim, &expr->view);
    return range.first == range.last;
}

bool expr_is_same_along_row(const struct prim *prim, int number)
{
    bool reached[MAX_EXPRS];
    prim_reach(prim, number, reached);
    for (int i = 0; i <= number; i++)
        for (int dim = 0; reached[i] && expr_reads(&prim->exprs[i]) && dim < prim->rank; dim++)
            if (prim->dims[dim].role == ROLE_SERIAL && prim->exprs[i].view.strides[dim] != 0)
                return false;
    return true;
}

bool expr_needs_binding(const struct prim *prim, const struct expr *expr)
{
    return expr_reads(expr) && expr->view.storage->source != SOURCE_INDEX &&
           !expr_is_uniform(prim, expr);
}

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
    int count = 1 + prim_has_faults(prim) + (prim->peaks.storage && !prim_only_finds_peaks(prim));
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
