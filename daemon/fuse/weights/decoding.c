/*
 * A constant is traced back through the maps that compute it, whichever ops made those. If it is
 * (code - zero) * scale, or less, a matmul gets the three as one matrix of words: see `struct
 * coding`. A lookup needs no such form, and takes in whatever maps there are.
 */
#include "fuse/weights/decoding.h"

#include "codegen/launch.h"
#include "fuse/compose.h"
#include "fuse/trial.h"
#include "lower/build.h"

enum {
    MOST_TRACED = 16,     /* Maps. */
    MOST_COMPARED = 65536 /* Zero points, to find that they are all one. */
};

static bool take_in_maps(const struct dataflow *flow, struct prim *probe)
{
    for (int load = 0, traced = 0; load < probe->expr_count; load++) {
        const struct prim *writer = sole_writer(flow, probe, load);
        if (!writer || writer->kind != PRIM_MAP)
            continue;
        if (++traced > MOST_TRACED || !compose_producer(probe, load, writer))
            return false;
        load = -1;
    }
    return true;
}

/* A plain load of `view` over prim's loops. As a reduction, it lets serial ones be split. */
static struct prim *begin_probe(struct trial_prim *trial, const struct prim *prim, int load)
{
    struct prim *probe = trial_from(trial, prim);
    probe->kind = PRIM_REDUCE;
    probe->exprs[0] = prim->exprs[load];
    probe->exprs[0].op = OP_LOAD;
    probe->exprs[0].args[0] = NO_EXPR;
    probe->expr_count = 1;
    for (int root = 0; root < ROOT_COUNT; root++)
        probe->roots[root] = root == ROOT_RESULT ? 0 : NO_EXPR;
    return probe;
}

/* ---- Products ---- */

/* The loads of a weight's parts; NULL for one that it lacks. */
struct weight_parts {
    const struct expr *of[FIELD_COUNT];
    enum dtype rounded;
};

/* Whether a conversion changes no number, given that integers here have at most 17 bits. */
static bool is_exact(const struct expr *conversion, const struct expr *from)
{
    enum dtype source = from->op == OP_LOAD ? from->view.storage->dtype : from->dtype;
    enum dtype target = conversion->dtype;
    if (dtype_is_wide(source) || dtype_is_wide(target))
        return false;
    if (dtype_is_float(source))
        return target == DTYPE_FLOAT32 || (conversion->op == OP_BITCAST && dtype_is_float(target));
    if (!dtype_is_float(target))
        return target == DTYPE_INT32 ||
               (conversion->op == OP_BITCAST && dtype_bits(source) < dtype_bits(target));
    return conversion->op == OP_CAST &&
           (target == DTYPE_FLOAT32 || (dtype_bits(target) == 16 && dtype_bits(source) <= 8));
}

static const struct expr *unconverted(const struct prim *probe, int number)
{
    const struct expr *expr = &probe->exprs[number];
    while ((expr->op == OP_CAST || expr->op == OP_BITCAST) &&
           is_exact(expr, &probe->exprs[expr->args[0]]))
        expr = &probe->exprs[expr->args[0]];
    return expr;
}

static bool is_number(const struct expr *load, bool in_floats)
{
    if (load->op != OP_LOAD)
        return false;
    enum dtype dtype = load->view.storage->dtype;
    return dtype_is_float(dtype) ? in_floats && !dtype_is_wide(dtype)
                                 : dtype != DTYPE_BOOL && dtype_bits(dtype) <= 16;
}

static bool find_decoding(const struct prim *probe, struct weight_parts *found)
{
    bool floats = dtype_is_float(probe->fold_dtype);
    const struct expr *expr = unconverted(probe, probe->roots[ROOT_RESULT]);
    *found = (struct weight_parts){.rounded = DTYPE_FLOAT32};
    if (expr->op == OP_CAST && dtype_is_float(expr->dtype) && dtype_bits(expr->dtype) == 16) {
        found->rounded = expr->dtype;
        expr = unconverted(probe, expr->args[0]);
    }
    if (expr->op == OP_MUL && dtype_is_float(expr->dtype)) {
        found->of[FIELD_SCALES] = unconverted(probe, expr->args[1]);
        expr = unconverted(probe, expr->args[0]);
    }
    if (expr->op == OP_SUB && (dtype_is_float(expr->dtype) || expr->dtype == DTYPE_INT32)) {
        found->of[FIELD_ZEROS] = unconverted(probe, expr->args[1]);
        expr = unconverted(probe, expr->args[0]);
    }
    found->of[FIELD_CODES] = expr;
    for (int field = 0; field < FIELD_COUNT; field++)
        if (found->of[field] && !is_number(found->of[field], floats))
            return false;
    return expr->view.storage->packed_bits && (floats || probe->fold_dtype == DTYPE_INT32);
}

/* Whether the host sees that a load gives one number throughout, and which. */
static bool is_one_number(const struct prim *probe, const struct expr *load, union scalar *number)
{
    const struct storage *storage = load->view.storage;
    struct range range = view_range(probe, &load->view);
    if (storage->source != SOURCE_HOST || range.last - range.first >= MOST_COMPARED)
        return false;
    union scalar first = element_read(storage->dtype, storage->data, range.first);
    for (int64_t at = range.first; at <= range.last; at++)
        if (element_read(storage->dtype, storage->data, at).i != first.i)
            return false;
    *number = scalar_cast(first, storage->dtype, format_of(probe->fold_dtype)->dtype);
    return true;
}

/* How many of the probe's dimensions lie outside a block, within which only codes change. */
static int rank_of_blocks(const struct prim *probe, const struct weight_parts *found)
{
    int rank = probe->rank;
    for (; probe->dims[rank - 1].role == ROLE_SERIAL; rank--)
        for (int field = FIELD_SCALES; field < FIELD_COUNT; field++)
            if (found->of[field] && found->of[field]->view.strides[rank - 1] != 0)
                return rank;
    return rank;
}

/* What a load sees along the first `rank` dimensions, as [outer, columns, the rest]. */
static struct value *field_bits(struct lowering *lowering, const struct prim *probe,
                                const struct expr *load, int rank)
{
    struct value *x = value_of_load(lowering, probe, load, layout_row_major().axes, rank);
    int64_t outer = prim_extent(probe, ROLE_OUTER), columns = prim_extent(probe, ROLE_COLUMN);
    return v_reshape(value_bits(x), SHAPE(outer, columns, v_count(x) / outer / columns));
}

/* Gives RIGHT as [outer, columns, words], or NULL if that would not pay. */
static struct value *encode(struct lowering *lowering, const struct prim *probe,
                            struct weight_parts *found, struct coding *coding)
{
    if (found->of[FIELD_ZEROS] && is_one_number(probe, found->of[FIELD_ZEROS], &coding->zero))
        found->of[FIELD_ZEROS] = NULL;
    int rank = rank_of_blocks(probe, found), count = 0;
    int64_t block = 1, rows = 0, depth = prim_extent(probe, ROLE_SERIAL);
    for (int dim = rank; dim < probe->rank; dim++)
        block *= probe->dims[dim].extent;
    coding->block = block == depth ? 0 : block;
    coding->rounded = found->rounded;
    if (coding->block % LANES != 0 || depth < LANES)
        return NULL;
    /* The codes that pad the depth could round to infinity, which a zero would not cancel. */
    if (depth % LANES != 0 && found->rounded != DTYPE_FLOAT32)
        return NULL;
    struct value *parts[FIELD_COUNT];
    for (int field = 0; field < FIELD_COUNT; field++) {
        const struct expr *load = found->of[field];
        if (!load)
            continue;
        bool codes = field == FIELD_CODES;
        const struct storage *storage = load->view.storage;
        struct value *bits = field_bits(lowering, probe, load, codes ? probe->rank : rank);
        struct value *words = value_in_words(bits, storage_bits(storage), codes ? LANES : 1);
        coding->fields[field] = (struct coded_field){storage->dtype, storage_bits(storage), rows,
                                                     words->shape.dims[2], value_table(bits)};
        rows += words->shape.dims[2];
        parts[count++] = words;
    }
    return rows < depth ? v_concat(parts, count, 2) : NULL;
}

static void decode_in_product(const struct dataflow *flow, struct prim *prim)
{
    struct expr *right = &prim->exprs[prim->roots[ROOT_RIGHT]];
    if (!usage_of(flow, &right->view)->constant)
        return;
    struct trial_prim trial;
    struct prim *probe = begin_probe(&trial, prim, prim->roots[ROOT_RIGHT]);
    probe->out = (struct view){prim->out.storage};
    for (int dim = 0; dim < probe->rank; dim++)
        if (probe->dims[dim].role == ROLE_ROW)
            probe->dims[dim].extent = 1;
    prim_simplify(probe);
    struct weight_parts found;
    if (!take_in_maps(flow, probe) || probe->rank > MAX_RANK || !find_decoding(probe, &found))
        return;
    struct coding *coding = LOWER_NEW(flow->lowering, struct coding, 1);
    const struct value *words = encode(flow->lowering, probe, &found, coding);
    if (!words)
        return;
    prim->coding = coding;
    read_coded(prim, words);
}

/* ---- Lookups ---- */

static size_t storage_bytes(const struct storage *storage)
{
    return stored_bytes(storage->dtype, storage->packed_bits, storage->count);
}

/* Whether all that it reads is plainly loaded, and takes less memory than `table` would. */
static bool reads_less(const struct prim *probe, const struct storage *table)
{
    size_t bytes = 0;
    for (const struct expr *expr = probe->exprs; expr < probe->exprs + probe->expr_count; expr++) {
        if (expr_reads(expr) && expr->op != OP_LOAD)
            return false;
        bytes += expr_needs_binding(probe, expr) ? storage_bytes(expr->view.storage) : 0;
    }
    return bytes < storage_bytes(table);
}

/*
 * The probe's last dimension stands for the index. Its first expression becomes the index's load,
 * which `position` says how to make, and the loads that move along that dimension its lookups.
 */
static void look_up_along_last(struct prim *probe, struct expr position)
{
    int last = --probe->rank;
    for (int i = probe->expr_count++; i > 0; i--) {
        struct expr *expr = &probe->exprs[i];
        *expr = expr[-1];
        for (int arg = 0; arg < 3 && expr->args[arg] != NO_EXPR; arg++)
            expr->args[arg]++;
        if (!expr_reads(expr) || expr->view.strides[last] == 0)
            continue;
        expr->op = OP_LOOKUP;
        expr->args[0] = 0;
        expr->view.span = probe->dims[last].extent;
        expr->view.step = expr->view.strides[last];
        expr->view.strides[last] = 0;
    }
    probe->exprs[0] = position;
    probe->roots[ROOT_RESULT]++;
}

static bool moves_forward(const struct prim *probe)
{
    for (int i = 0; i < probe->expr_count; i++)
        if (expr_reads(&probe->exprs[i]) && probe->exprs[i].view.strides[probe->rank - 1] < 0)
            return false;
    return true;
}

/* `map` is as lowering made it: the load of an index, and a lookup. */
static void decode_in_lookup(struct dataflow *flow, struct prim *map)
{
    const struct view *table = &map->exprs[1].view;
    if (!usage_of(flow, table)->constant || usage_of(flow, &map->out)->constant ||
        table->storage->source != SOURCE_COMPUTED || map->rank == MAX_DIMS)
        return;
    struct trial_prim trial;
    struct prim *probe = begin_probe(&trial, map, 1);
    /* The index's view rides along in `out`, whose own can be had again from the extents. */
    probe->out = map->exprs[0].view;
    probe->dims[probe->rank] = (struct dim){table->span, ROLE_COLUMN};
    probe->exprs[0].view.strides[probe->rank++] = table->step;
    probe->exprs[0].view.span = probe->exprs[0].view.step = 0;
    if (!walks_in_order(map, &map->out) || !take_in_maps(flow, probe) ||
        probe->expr_count == MAX_EXPRS || !reads_less(probe, table->storage) ||
        !moves_forward(probe))
        return;
    struct expr position = map->exprs[0];
    position.view = probe->out;
    look_up_along_last(probe, position);
    probe->kind = PRIM_MAP;
    probe->out = (struct view){map->out.storage};
    for (int64_t dim = probe->rank - 1, stride = 1; dim >= 0; stride *= probe->dims[dim--].extent)
        probe->out.strides[dim] = stride;
    if (fits_one_kernel(flow, probe))
        adopt(flow, map, probe);
}

void fuse_decoding(struct dataflow *flow)
{
    struct lowering *lowering = flow->lowering;
    lowering->first_prim = lowering->last_prim = NULL;
    lowering->prim_count = 0;
    for (int place = 0; place < flow->prim_count; place++) {
        struct prim *prim = flow->prims[place];
        if (!prim)
            continue;
        lowering->node = prim->node;
        if (prim->kind == PRIM_MATMUL)
            decode_in_product(flow, prim);
        else if (prim->kind == PRIM_MAP && prim->expr_count == 2 && prim->exprs[1].op == OP_LOOKUP)
            decode_in_lookup(flow, prim);
        lower_append(lowering, prim);
    }
}
