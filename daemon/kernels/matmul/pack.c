#include "kernels/matmul/pack.h"

#include <string.h>

#include "lower/build.h"
#include "proto/util/size.h"

static int append_dims(const struct prim *prim, enum role role, int *order, int count)
{
    for (int dim = 0; dim < prim->rank; dim++)
        if (prim->dims[dim].role == role)
            order[count++] = dim;
    return count;
}

/* As [outer, depth, columns]; if it is coded, with its rows of words for the depth. */
static struct value *right_matrices(struct lowering *lowering, const struct prim *prim)
{
    const struct expr *right = &prim->exprs[prim->roots[ROOT_RIGHT]];
    int order[MAX_DIMS] = {0}, outer = append_dims(prim, ROLE_OUTER, order, 0);
    int count = prim->coding ? outer : append_dims(prim, ROLE_SERIAL, order, outer);
    struct value *x =
        value_of_load(lowering, prim, right, order, append_dims(prim, ROLE_COLUMN, order, count));
    int64_t depth = prim_extent(prim, ROLE_SERIAL);
    if (prim->coding) {
        x = v_unsqueeze(x, outer);
        x->shape.dims[outer] = depth = right->view.span;
        x->view.strides[outer] = right->view.step;
    }
    return v_reshape(x,
                     SHAPE(prim_extent(prim, ROLE_OUTER), depth, prim_extent(prim, ROLE_COLUMN)));
}

static bool is_in_vec4s(const struct prim *prim, const struct view *view)
{
    int last = prim->rank - 1;
    int64_t low_bits = view->offset | prim->dims[last].extent;
    for (int i = 0; i < last; i++)
        low_bits |= view->strides[i];
    return low_bits % LANES == 0 && view->strides[last] == 1 && storage_holds_words(view->storage);
}

/* A convolution's windows overlap, so it aligns its input itself, before it takes them. */
static void align_left(struct lowering *lowering, struct prim *prim)
{
    struct expr *left = &prim->exprs[prim->roots[ROOT_LEFT]];
    int last = prim->rank - 1, order[MAX_DIMS] = {0}, count = 0;
    if (is_in_vec4s(prim, &left->view))
        return;
    for (int dim = 0; dim <= last; dim++)
        if (left->view.strides[dim] != 0 || dim == last)
            order[count++] = dim;
    const struct value *aligned = value_in_vec4s(value_of_load(lowering, prim, left, order, count));
    left->view = (struct view){aligned->view.storage, aligned->view.offset};
    for (int i = 0; i < count; i++)
        left->view.strides[order[i]] = aligned->view.strides[i];
    prim->dims[last].extent = aligned->shape.dims[count - 1];
}

/* [outer, depth, columns] as [outer, columns / panel, depth, panel], with zeros to fill it. */
static struct value *in_panels(struct value *right, int64_t depth, int64_t panel)
{
    int64_t outer = right->shape.dims[0], panels = divide_up(right->shape.dims[2], panel);
    int64_t after[] = {0, depth - right->shape.dims[1], panels * panel - right->shape.dims[2]};
    right = v_pad(right, (int64_t[]){0, 0, 0}, after, BORDER_CONSTANT, NULL);
    right = v_reshape(right, SHAPE(outer, depth, panels, panel));
    return value_in_vec4s(v_contiguous(v_move_axis(right, 2, 1)));
}

/* Tells the tables that RIGHT was made of where their rows now lie. */
static void note_panels(const struct prim *prim, struct value *right, struct value *packed)
{
    struct coded_field whole = {.rows = right->shape.dims[1]};
    if (!right->view.storage->packed_bits)
        whole.table = value_table(v_move_axis(right, 1, 2));
    for (int i = 0; i < (prim->coding ? FIELD_COUNT : 1); i++) {
        const struct coded_field *field = prim->coding ? &prim->coding->fields[i] : &whole;
        if (!field->table)
            continue;
        field->table->panels = v_slice(v_select(packed, 0, 0), 1, field->row, field->rows, 1);
        field->table->storage->table = field->table;
    }
}

void pack_operands(struct lowering *lowering, struct prim *prim, int64_t panel)
{
    if (prim_last_dim(prim, ROLE_SERIAL) == NO_DIM)
        prim->dims[prim->rank++] = (struct dim){1, ROLE_SERIAL};
    struct value *right = right_matrices(lowering, prim);
    align_left(lowering, prim);
    int64_t depth = prim->coding ? right->shape.dims[1] : prim_extent(prim, ROLE_SERIAL);
    struct value *packed = in_panels(right, depth, panel);
    note_panels(prim, right, packed);

    /* The column's stride is right at the start of each panel, which is where kernels use it. */
    int64_t next[ROLE_COUNT] = {
        [ROLE_OUTER] = v_extent(packed, 1, 4), [ROLE_COLUMN] = depth, [ROLE_SERIAL] = panel};
    struct view *view = &prim->exprs[prim->roots[ROOT_RIGHT]].view;
    *view = (struct view){packed->view.storage, packed->view.offset};
    if (prim->coding) {
        view->span = depth;
        view->step = panel;
        next[ROLE_SERIAL] = 0;
    }
    for (int i = prim->rank - 1; i >= 0; i--) {
        view->strides[i] = next[prim->dims[i].role];
        next[prim->dims[i].role] *= prim->dims[i].extent;
    }
    prim->panel = panel;
    prim_simplify(prim);
}

void pack_for_groups(struct lowering *lowering, struct prim *prim)
{
    int64_t columns = prim_extent(prim, ROLE_COLUMN);
    pack_operands(lowering, prim, MIN(WIDEST_PANEL / 2, round_up(columns, 8)));
}

void pack_for_wide_tiles(struct lowering *lowering, struct prim *prim, int64_t width)
{
    int64_t panel = WIDEST_PANEL;
    while (round_up(prim_extent(prim, ROLE_COLUMN), width) % panel != 0)
        panel -= width;
    pack_operands(lowering, prim, panel);
}

static struct prim *copy_prim(struct lowering *lowering, const struct prim *prim)
{
    struct prim *copy = LOWER_NEW(lowering, struct prim, 1);
    *copy = *prim;
    copy->exprs = LOWER_NEW(lowering, struct expr, prim->expr_capacity);
    memcpy(copy->exprs, prim->exprs, (size_t)prim->expr_count * sizeof *copy->exprs);
    return copy;
}

/* Has it write a storage of its own, and returns that. */
static struct view write_partial_sums(struct lowering *lowering, struct prim *prim)
{
    struct view sums = {0};
    int64_t count = 1;
    for (int dim = prim_last_dim(prim, ROLE_COLUMN); dim >= 0; dim--) {
        sums.strides[dim] = prim->dims[dim].extent > 1 ? count : 0;
        count *= prim->dims[dim].extent;
    }
    sums.storage = lower_storage(lowering, SOURCE_COMPUTED, prim->out.storage->dtype, count);
    return prim->out = sums;
}

static void add_partial_sums(struct lowering *lowering, struct prim *prim, struct view sums)
{
    int terms[] = {prim_apply(lowering, prim, OP_LOAD, prim->fold_dtype, NULL),
                   prim->roots[ROOT_RESULT]};
    prim->exprs[terms[0]].view = sums;
    prim->roots[ROOT_RESULT] = prim_apply(lowering, prim, OP_ADD, prim->fold_dtype, terms);
}

/* A product being taken apart. Only the newest link is not in the segment yet. */
struct chain {
    struct lowering *lowering;
    int64_t deepest;
    struct prim *newest;
};

static void add_link(struct chain *chain, struct prim *link)
{
    if (chain->newest) {
        add_partial_sums(chain->lowering, link, write_partial_sums(chain->lowering, chain->newest));
        lower_append(chain->lowering, chain->newest);
    }
    chain->newest = link;
}

/* Cuts the outermost dimensions first, so that each part's depth stays together in RIGHT. */
static void add_links(struct chain *chain, const struct prim *prim, int dim)
{
    int64_t extent = prim->dims[dim].extent, inner = prim_extent(prim, ROLE_SERIAL) / extent;
    int64_t unit = dim < prim->rank - 1 ? 1 : prim->coding ? LONGEST_CHUNK : LANES;
    int64_t most = MAX(chain->deepest / inner / unit, 1) * unit;
    int64_t each = round_up(divide_up(extent, divide_up(extent, most)), unit);
    int64_t start = 0;
    do {
        struct prim *part = copy_prim(chain->lowering, prim);
        prim_narrow(part, dim, start, MIN(each, extent - start));
        part->first_step += start * inner;
        if (inner > chain->deepest)
            add_links(chain, part, dim + 1);
        else
            add_link(chain, part);
    } while ((start += each) < extent);
}

void chain_depth(struct lowering *lowering, struct prim *prim, int64_t deepest)
{
    if (prim_extent(prim, ROLE_SERIAL) <= deepest)
        return;
    struct chain chain = {lowering, deepest};
    add_links(&chain, prim, prim_last_dim(prim, ROLE_COLUMN) + 1);
    *prim = *chain.newest;
}
