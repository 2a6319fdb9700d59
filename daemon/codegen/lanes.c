#include "codegen/lanes.h"

#include <stdlib.h>

static bool is_dense(const struct view *view, int dim)
{
    return llabs(view->strides[dim]) == 1 && !dtype_is_wide(view->storage->dtype);
}

/* Whether each step along `dim` begins an aligned vec4 of the view, forward or backward. */
static bool starts_on_vec4s(const struct prim *prim, const struct view *view, int dim)
{
    int64_t low_bits = (view->offset - (view->strides[dim] < 0 ? LANES - 1 : 0)) | view->step;
    for (int i = 0; i < prim->rank; i++)
        low_bits |= i == dim ? 0 : view->strides[i];
    return is_dense(view, dim) && low_bits % LANES == 0;
}

bool lanes_step_back(const struct launch *launch, int dim)
{
    const struct prim *prim = launch->prim;
    if (dim == NO_DIM || (dim != launch->lane_dim && dim != launch->cross_dim))
        return false;
    int64_t extent = prim->dims[dim].extent;
    if (prim->dims[dim].role != ROLE_OUTER || extent < LANES || extent % LANES == 0)
        return false;
    for (const struct expr *expr = prim->exprs; expr < prim->exprs + prim->expr_count; expr++)
        if (expr_needs_binding(prim, expr) && is_dense(&expr->view, dim) &&
            !starts_on_vec4s(prim, &expr->view, dim))
            return true;
    return false;
}

bool lanes_overhang(const struct launch *launch)
{
    int dim = launch->lane_dim;
    return dim != NO_DIM && launch->prim->dims[dim].extent % LANES != 0 &&
           !lanes_step_back(launch, dim);
}

bool lanes_are_a_vec4(const struct launch *launch, const struct view *view, enum access access)
{
    int dim = launch->lane_dim;
    if (dim == NO_DIM || !starts_on_vec4s(launch->prim, view, dim))
        return false;
    /* A matmul's lanes may all be past the end. */
    return launch->prim->dims[dim].extent % LANES == 0 ||
           (access == ACCESS_READ && launch->prim->dims[dim].role == ROLE_OUTER &&
            lanes_overhang(launch));
}
