/*
 * Projections of one input become one matmul by their matrices side by side, and their readers see
 * slices of its columns. Their biases and scales are joined in the same way. A projection with any
 * other epilogue stays apart, since that would then take a dispatch and a pass over memory.
 */
#include "fuse/projections.h"

#include <string.h>

#include "codegen/launch.h"
#include "fuse/compose.h"
#include "fuse/trial.h"
#include "lower/build.h"

enum {
    MOST_MERGED = 8,
    MOST_SEARCHED = 8, /* Of the groups that read one storage, the latest. */
};

/* What may follow a product, in this order. All but the first have a constant for each column. */
enum step {
    STEP_CAST,       /* Of integer sums to floats, */
    STEP_DEQUANTIZE, /* and then by their scale. */
    STEP_BIAS,
    STEP_SCALE,
    STEPS,
};

static const enum scalar_op step_ops[STEPS] = {OP_CAST, OP_MUL, OP_ADD, OP_MUL};

struct projection {
    int place, step_places[STEPS]; /* 0 where it has no such step. */
    struct value *matrix;          /* [columns, depth...] */
    struct value *operands[STEPS]; /* [columns], or NULL where it has no such step. */
    struct value *left_scale; /* A scalar of the request's that multiplies the weights', or NULL. */
    struct storage *result;   /* Of its last step, as [rows, columns]. */
    int64_t rows;
};

struct projection_group {
    struct projection members[MOST_MERGED];
    int count;
    int64_t columns;
    struct projection_group *earlier; /* That reads the same storage. */
};

static int column_dim(const struct prim *prim)
{
    return prim_last_dim(prim, ROLE_COLUMN);
}

static int64_t width_of(const struct projection *projection)
{
    return projection->matrix->shape.dims[0];
}

/* What a load sees along the dimensions from `first` on. */
static struct value *seen_from(struct lowering *lowering, const struct prim *prim,
                               const struct expr *load, int first)
{
    struct value *x = LOWER_NEW(lowering, struct value, 1);
    *x = (struct value){
        lowering, load->dtype, {prim->rank - first}, {load->view.storage, load->view.offset}};
    for (int dim = first; dim < prim->rank; dim++) {
        x->shape.dims[dim - first] = prim->dims[dim].extent;
        x->view.strides[dim - first] = load->view.strides[dim];
    }
    return x;
}

/* RIGHT as [columns, depth...], or if it is coded as [columns, words]. */
static struct value *matrix_of(struct lowering *lowering, const struct prim *prim)
{
    const struct expr *right = &prim->exprs[prim->roots[ROOT_RIGHT]];
    struct value *matrix = seen_from(lowering, prim, right, column_dim(prim));
    if (prim->coding) {
        matrix->shape = SHAPE(matrix->shape.dims[0], right->view.span);
        matrix->view.strides[1] = right->view.step;
    }
    return matrix;
}

static bool is_temporary(const struct dataflow *flow, const struct view *view)
{
    const struct usage *usage = usage_of(flow, view);
    return usage->writers == 1 && !usage->exported && !usage->constant;
}

/* Whether `map` takes the projection's result in its load `own`, and keeps its order. */
static bool follows(const struct dataflow *flow, const struct prim *map, int own, enum scalar_op op)
{
    int arity = scalar_op_info(op)->arity;
    return map->kind == PRIM_MAP && map->expr_count == arity + 1 && map->exprs[arity].op == op &&
           map->exprs[arity - 1].op == OP_LOAD && walks_in_order(map, &map->exprs[own].view) &&
           walks_in_order(map, &map->out) && is_temporary(flow, &map->out);
}

/* What a load of `map` gives as [columns], if that is the same in each row; or NULL. */
static struct value *by_column(const struct dataflow *flow, const struct prim *map,
                               const struct expr *load, int64_t width)
{
    int last = map->rank - 1;
    for (int dim = 0; dim <= last; dim++)
        if (load->view.strides[dim] != 0 && (dim < last || map->dims[dim].extent != width))
            return NULL;
    return v_expand(seen_from(flow->lowering, map, load,
                              last >= 0 && load->view.strides[last] ? last : map->rank),
                    SHAPE(width));
}

/* Of a scale that is the input's, found as the request runs, times the weights': the latter. */
static struct value *weights_scale(const struct dataflow *flow, const struct value *scale,
                                   struct projection *projection)
{
    const struct usage *usage = usage_of(flow, &scale->view);
    const struct prim *map = usage->writers == 1 ? flow->prims[usage->writer] : NULL;
    if (!map || map->kind != PRIM_MAP || map->expr_count != 3 || map->exprs[2].op != OP_MUL ||
        map->exprs[1].op != OP_LOAD || !walks_in_order(map, &map->out) ||
        prim_size(map) != (scale->view.strides[0] == 1 ? width_of(projection) : 1) ||
        scale->view.strides[0] < 0)
        return NULL;
    const struct expr *left = &map->exprs[0], *right = &map->exprs[1];
    struct range range = view_range(map, &left->view);
    if (range.first != range.last || usage_of(flow, &left->view)->writer >= projection->place ||
        !usage_of(flow, &right->view)->constant)
        return NULL;
    struct value *operand = by_column(flow, map, right, width_of(projection));
    projection->left_scale = operand ? seen_from(flow->lowering, map, left, map->rank) : NULL;
    return operand;
}

/* Whether `map` is that step of the projection. Notes its operand. */
static bool take_step(const struct dataflow *flow, const struct prim *map,
                      struct projection *projection, enum step step)
{
    if (step == STEP_CAST)
        return follows(flow, map, 0, OP_CAST) && map->exprs[1].dtype == DTYPE_FLOAT32;
    int own = map->expr_count > 1 && map->exprs[1].view.storage == projection->result;
    if (!follows(flow, map, own, step_ops[step]) || map->exprs[0].dtype != map->exprs[1].dtype ||
        (step == STEP_DEQUANTIZE && !projection->step_places[STEP_CAST]))
        return false;
    struct value *operand = by_column(flow, map, &map->exprs[!own], width_of(projection));
    if (operand && !usage_of(flow, &operand->view)->constant)
        operand = step == STEP_DEQUANTIZE ? weights_scale(flow, operand, projection) : NULL;
    projection->operands[step] = operand;
    return operand != NULL;
}

/* Users come last first, and so a sole reader before the writer. */
static void follow_steps(const struct dataflow *flow, const struct users *users,
                         struct projection *projection)
{
    int bindings = 3;
    for (int step = 0; step < STEPS && bindings < flow->limits->bindings; step++) {
        int place = users[projection->result->id].first->place;
        if (flow->usage[projection->result->id].readers != 1)
            return;
        if (!take_step(flow, flow->prims[place], projection, (enum step)step))
            continue;
        projection->step_places[step] = place;
        projection->result = flow->prims[place]->out.storage;
        bindings += step != STEP_CAST;
    }
}

/* Has `reader` find the projection's result in `slice`, whose strides are of rows and columns. */
static bool move_reads(struct prim *reader, const struct projection *projection, struct view slice)
{
    int64_t width = width_of(projection), rows = projection->rows;
    struct expr load = {OP_LOAD, .view = {projection->result, 0, {width, 1}}};
    struct prim copy = {PRIM_MAP, 2, {{rows}, {width}}, slice, .expr_count = 1, .exprs = &load};
    int rank = reader->rank;
    for (struct expr *expr = reader->exprs; expr < reader->exprs + reader->expr_count; expr++)
        if (expr_reads(expr) && expr->view.storage == projection->result &&
            !compose_copy(reader, &expr->view, &copy))
            return false;
    return reader->rank == rank;
}

/* Whether all its readers can do with a slice, and not all could become its epilogue. */
static bool readers_allow(const struct dataflow *flow, const struct users *users,
                          const struct projection *projection)
{
    const struct storage *result = projection->result;
    struct view anywhere = {NULL, 0, {width_of(projection), 1}};
    bool stored_anyway = false;
    for (const struct user_link *user = users[result->id].first; user; user = user->next) {
        const struct prim *reader = flow->prims[user->place];
        struct trial_prim trial;
        if (reader->out.storage == result)
            continue;
        if (reader->long_fold || !move_reads(trial_from(&trial, reader), projection, anywhere))
            return false;
        stored_anyway |= reader->kind != PRIM_MAP || prim_size(reader) != result->count;
    }
    return stored_anyway;
}

static bool is_projection(const struct dataflow *flow, const struct prim *prim)
{
    return prim && prim->kind == PRIM_MATMUL && prim_extent(prim, ROLE_OUTER) == 1 &&
           prim->exprs[prim->roots[ROOT_LEFT]].op == OP_LOAD &&
           prim->exprs[prim->roots[ROOT_RESULT]].op == OP_FOLDED &&
           usage_of(flow, &prim->exprs[prim->roots[ROOT_RIGHT]].view)->constant &&
           is_temporary(flow, &prim->out) && prim_extent(prim, ROLE_COLUMN) % LANES == 0 &&
           prim->out.strides[column_dim(prim)] == 1 &&
           prim->out.storage->count == prim_size(prim) / prim_extent(prim, ROLE_SERIAL);
}

static bool coded_alike(const struct coding *a, const struct coding *b)
{
    if (!a || !b)
        return a == b;
    bool same = a->block == b->block && a->zero.i == b->zero.i && a->rounded == b->rounded;
    for (int i = 0; i < FIELD_COUNT; i++)
        same &= a->fields[i].dtype == b->fields[i].dtype &&
                a->fields[i].bits == b->fields[i].bits && a->fields[i].rows == b->fields[i].rows;
    return same;
}

static bool same_but_for_columns(const struct prim *a, const struct prim *b)
{
    const struct view *left = &a->exprs[a->roots[ROOT_LEFT]].view;
    const struct view *other = &b->exprs[b->roots[ROOT_LEFT]].view;
    int64_t a_width = prim_extent(a, ROLE_COLUMN), b_width = prim_extent(b, ROLE_COLUMN);
    bool same = a->rank == b->rank && column_dim(a) == column_dim(b) &&
                a->fold_dtype == b->fold_dtype && left->offset == other->offset &&
                coded_alike(a->coding, b->coding);
    for (int dim = 0; same && dim < a->rank; dim++)
        same = dim == column_dim(a) ||
               (a->dims[dim].extent == b->dims[dim].extent &&
                left->strides[dim] == other->strides[dim] &&
                a->out.strides[dim] / a_width == b->out.strides[dim] / b_width);
    return same;
}

static bool dequantized_alike(const struct projection *a, const struct projection *b)
{
    const struct value *one = a->left_scale, *other = b->left_scale;
    if (!a->step_places[STEP_CAST] != !b->step_places[STEP_CAST] || !one != !other)
        return false;
    return !one ||
           (one->view.storage == other->view.storage && one->view.offset == other->view.offset);
}

/* What is too large for half a binding would be cut again, and fills the device as it is. */
static bool has_room(const struct dataflow *flow, const struct projection_group *group,
                     const struct prim *prim)
{
    int64_t longer = MAX(prim_extent(prim, ROLE_ROW), prim_extent(prim, ROLE_SERIAL));
    return group->count < MOST_MERGED &&
           longer * (group->columns + prim_extent(prim, ROLE_COLUMN)) <
               longest_reach(flow->lowering, &prim->out);
}

/* `latest` is the last group that reads the same storage. */
static struct projection_group *group_for(const struct dataflow *flow,
                                          const struct projection *projection,
                                          struct projection_group **latest)
{
    const struct prim *prim = flow->prims[projection->place];
    struct projection_group *group = *latest;
    for (int searched = 0; group && searched < MOST_SEARCHED; searched++, group = group->earlier)
        if (same_but_for_columns(flow->prims[group->members[0].place], prim) &&
            dequantized_alike(&group->members[0], projection) && has_room(flow, group, prim))
            return group;
    group = LOWER_NEW(flow->lowering, struct projection_group, 1);
    group->earlier = *latest;
    return *latest = group;
}

/* Gives the groups of two or more by the place of their first member, or NULL if there is none. */
static struct projection_group **find_groups(struct dataflow *flow, const struct users *users)
{
    struct lowering *lowering = flow->lowering;
    struct projection_group **by_input =
        LOWER_NEW(lowering, struct projection_group *, lowering->storage_count);
    struct projection_group **by_place = NULL;
    for (int place = 0; place < flow->prim_count; place++) {
        const struct prim *prim = flow->prims[place];
        if (!is_projection(flow, prim))
            continue;
        struct projection projection = {place, .matrix = matrix_of(lowering, prim),
                                        .result = prim->out.storage,
                                        .rows = prim_extent(prim, ROLE_ROW)};
        follow_steps(flow, users, &projection);
        if (!readers_allow(flow, users, &projection))
            continue;
        int input = prim->exprs[prim->roots[ROOT_LEFT]].view.storage->id;
        struct projection_group *group = group_for(flow, &projection, &by_input[input]);
        group->members[group->count++] = projection;
        group->columns += width_of(&projection);
        if (group->count != 2)
            continue;
        if (!by_place)
            by_place = LOWER_NEW(lowering, struct projection_group *, flow->prim_count);
        by_place[group->members[0].place] = group;
    }
    return by_place;
}

static void read_joined(struct prim *prim, struct value *joined)
{
    if (prim->coding) {
        struct coding *coding = LOWER_NEW(joined->lowering, struct coding, 1);
        *coding = *prim->coding;
        for (int i = 0; i < FIELD_COUNT; i++)
            coding->fields[i].table = NULL;
        prim->coding = coding;
        read_coded(prim, v_unsqueeze(joined, 0));
        return;
    }
    struct view *right = &prim->exprs[prim->roots[ROOT_RIGHT]].view;
    *right = (struct view){joined->view.storage, joined->view.offset};
    memcpy(&right->strides[column_dim(prim)], joined->view.strides,
           (size_t)joined->shape.rank * sizeof *right->strides);
}

/* Widens the first member's product to all the columns, and returns that as [rows, columns]. */
static struct value *multiply_all(struct dataflow *flow, const struct projection_group *group)
{
    struct prim *prim = flow->prims[group->members[0].place];
    struct value *matrices[MOST_MERGED];
    for (int i = 0; i < group->count; i++)
        matrices[i] = group->members[i].matrix;
    struct value *joined = v_concat(matrices, group->count, 0);
    struct value *product =
        value_new(flow->lowering, prim->fold_dtype,
                  SHAPE(prim_extent(prim, ROLE_ROW), group->columns), layout_row_major(), false);

    int column = column_dim(prim);
    read_joined(prim, joined);
    for (int dim = 0; dim < column; dim++)
        prim->out.strides[dim] =
            prim->out.strides[dim] / prim->dims[column].extent * group->columns;
    prim->out.storage = product->view.storage;
    prim->dims[column].extent = group->columns;
    lower_append(flow->lowering, prim);
    return product;
}

/* Members without the step get an operand that changes nothing, not even the sign of a zero. */
static struct value *apply_step(struct value *x, const struct projection_group *group, int step)
{
    const struct projection *first = &group->members[0];
    if (step == STEP_CAST)
        return first->step_places[step] ? v_cast(x, DTYPE_FLOAT32) : x;
    struct value *operands[MOST_MERGED];
    bool needed = false;
    for (int i = 0; i < group->count; i++) {
        const struct projection *member = &group->members[i];
        needed |= member->operands[step] != NULL;
        operands[i] = member->operands[step];
        if (!operands[i])
            operands[i] =
                v_expand(v_like(x, step_ops[step] == OP_ADD ? -0.0 : 1), SHAPE(width_of(member)));
    }
    if (!needed)
        return x;
    struct value *joined = v_concat(operands, group->count, 0);
    if (step == STEP_DEQUANTIZE &&
        first->left_scale) /* At full size, to be part of the epilogue. */
        joined = v_mul(v_expand(first->left_scale, x->shape), joined);
    return v_binary(step_ops[step], x, joined);
}

static void replace_member(struct dataflow *flow, const struct users *users,
                           const struct projection *member, struct view slice)
{
    flow->prims[member->place] = NULL;
    for (int step = 0; step < STEPS; step++)
        if (member->step_places[step])
            flow->prims[member->step_places[step]] = NULL;
    for (const struct user_link *user = users[member->result->id].first; user; user = user->next)
        if (flow->prims[user->place])
            move_reads(flow->prims[user->place], member, slice);
}

static void merge(struct dataflow *flow, const struct users *users,
                  const struct projection_group *group)
{
    flow->lowering->node = flow->prims[group->members[0].place]->node;
    struct value *all = multiply_all(flow, group);
    for (int step = 0; step < STEPS; step++)
        all = apply_step(all, group, step);
    struct view slice = all->view;
    for (int i = 0; i < group->count; i++) {
        replace_member(flow, users, &group->members[i], slice);
        slice.offset += width_of(&group->members[i]);
    }
}

/* A later member's matrix may be computed, so all that is constant goes first. */
void merge_projections(struct dataflow *flow)
{
    const struct users *users = find_users(flow);
    struct projection_group **groups = find_groups(flow, users);
    if (!groups)
        return;
    restart_with_constants(flow);
    for (int place = 0; place < flow->prim_count; place++) {
        if (groups[place])
            merge(flow, users, groups[place]);
        else if (flow->prims[place])
            lower_append(flow->lowering, flow->prims[place]);
    }
}
