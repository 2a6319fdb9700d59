/*
 * NonMaxSuppression. Each class of each image is a row, and all rows advance together.
 *
 * Boxes under the score threshold are dropped, and the rest sorted. Then each turn of a loop takes
 * a block of candidates, rules out those that overlap a box kept earlier, and settles the block by
 * repeating "a box stays if no better one that stays overlaps it". The one fixed point of that
 * rule is the greedy algorithm's answer.
 */
#include <math.h>
#include <string.h>

#include "ops/tensor/selection.h"

enum {
    BLOCK = 64,
    ROUNDS = 4, /* Of the rule in one turn. A block that has not settled by then gets another. */
};

/* What the loop carries. */
enum {
    CORNERS,    /* [4, images, 1, boxes]: the two low coordinates, then the two high ones. */
    THRESHOLD,  /* Of the overlap. */
    CANDIDATES, /* [images, classes, any]: box numbers, the best first, then -1. */
    KEPT,       /* [images, classes, the most for a class]: the same. */
    START,      /* Of the block among the candidates. */
    STAYING,    /* [images, classes, BLOCK]: the last round's answer, where the next begins. */
    CARRIED_COUNT,
};

static struct value *both(struct value *a, struct value *b)
{
    return v_binary(OP_AND, a, b);
}

static struct value *negate(struct value *x)
{
    return v_unary(OP_NOT, x);
}

static struct value *is_box(struct value *numbers)
{
    return v_with(OP_GREATER_EQUAL, numbers, 0);
}

static struct value *fold_all(enum scalar_op op, struct value *x)
{
    return v_reshape(v_reduce(op, v_flatten(x), AXIS(0)), SCALAR_SHAPE);
}

/*
 * The exponent of the power of two, of at least a block, that holds the largest count. Reading
 * this and not the count lets one plan serve many pictures.
 */
static struct value *size_class(struct value *counts)
{
    struct value *below = v_with(OP_SUB, v_with(OP_MAX, fold_all(OP_MAX, counts), BLOCK), 1);
    struct value *bits = v_bitcast(v_cast(below, DTYPE_FLOAT32), DTYPE_INT32);
    return v_with(OP_SUB, v_with(OP_DIV, bits, 1 << 23), 126);
}

static struct value *box_corners(struct value *boxes, bool centered)
{
    boxes = v_unsqueeze(v_move_axis(v_cast(boxes, DTYPE_FLOAT32), 2, 0), 2);
    struct value *a = v_slice(boxes, 0, 0, 2, 1), *b = v_slice(boxes, 0, 2, 2, 1);
    struct value *half = v_with(OP_MUL, b, 0.5);
    struct value *ends[] = {centered ? v_sub(a, half) : v_binary(OP_MIN, a, b),
                            centered ? v_add(a, half) : v_binary(OP_MAX, a, b)};
    return v_concat(ends, 2, 0);
}

/* [4, images, classes, count], copied because every pair of boxes reads it. */
static struct value *corners_of(struct value *const *state, struct value *numbers)
{
    return v_copy(take_along(state[CORNERS], v_unsqueeze(numbers, 0)));
}

static struct value *side(struct value *corners, int axis)
{
    return v_sub(v_select(corners, 0, 2 + axis), v_select(corners, 0, axis));
}

static struct value *shared_side(struct value *a, struct value *b, int axis)
{
    struct value *low = v_binary(OP_MAX, v_select(a, 0, axis), v_select(b, 0, axis));
    struct value *high = v_binary(OP_MIN, v_select(a, 0, 2 + axis), v_select(b, 0, 2 + axis));
    return v_with(OP_MAX, v_sub(high, low), 0);
}

/* [images, classes, boxes, others]: whether their intersection over union is past the threshold. */
static struct value *overlaps(struct value *boxes, struct value *others, struct value *threshold)
{
    struct value *a = v_unsqueeze(boxes, 4), *b = v_unsqueeze(others, 3);
    struct value *shared = v_mul(shared_side(a, b, 0), shared_side(a, b, 1));
    struct value *areas = v_add(v_mul(side(a, 0), side(a, 1)), v_mul(side(b, 0), side(b, 1)));
    return both(v_with(OP_GREATER, shared, 0),
                v_binary(OP_GREATER, v_div(shared, v_sub(areas, shared)), threshold));
}

/* The boxes that overlap none of the others that are `present`. */
static struct value *clear_of(struct value *overlap, struct value *present)
{
    struct value *hits = both(overlap, v_unsqueeze(present, 2));
    return negate(v_squeeze(v_reduce(OP_MAX, hits, AXIS(3)), AXIS(3)));
}

/* The candidates at `places`, or -1 past the last. */
static struct value *candidates_at(struct value *const *state, struct value *places)
{
    struct value *inside = v_with(OP_LESS, places, (double)state[CANDIDATES]->shape.dims[2]);
    return v_where(inside, v_gather(state[CANDIDATES], 2, places, 0), v_like(places, -1));
}

/* Applies the rule to a block a few times, and returns whether that has settled it. */
static struct value *settle(struct value **state, struct value *block, struct value *kept)
{
    struct lowering *lowering = block->lowering;
    struct value *boxes = corners_of(state, block);
    struct value *open = is_box(block);
    if (v_count(kept) > 0) {
        struct value *earlier = overlaps(boxes, corners_of(state, kept), state[THRESHOLD]);
        open = both(open, clear_of(earlier, is_box(kept)));
    }
    struct value *better =
        v_binary(OP_LESS, v_coordinate(lowering, 2, 1, BLOCK), v_coordinate(lowering, 2, 0, BLOCK));
    struct value *rivals = v_copy(both(overlaps(boxes, boxes, state[THRESHOLD]), better));
    struct value *before = NULL;
    for (int round = 0; round < ROUNDS; round++) {
        before = state[STAYING];
        state[STAYING] = v_copy(both(open, clear_of(rivals, before)));
    }
    return fold_all(OP_MIN, v_binary(OP_EQUAL, before, state[STAYING]));
}

/*
 * No row has kept more than `kept_so_far` boxes. The signal is the size class of that number while
 * there is more to do, and then the negated number of all boxes kept.
 */
static noreturn void take_turn(struct call *call, struct value **state, int64_t kept_so_far)
{
    int64_t most = state[KEPT]->shape.dims[2];
    struct value *block = candidates_at(state, v_add(v_iota(call->lowering, BLOCK), state[START]));
    struct value *kept = v_slice(state[KEPT], 2, 0, MIN(kept_so_far, most), 1);
    struct value *settled = settle(state, block, kept);

    struct value *taken = both(state[STAYING], settled), *counts = count_true(is_box(kept));
    struct value *places = v_scan(OP_ADD, v_cast(taken, DTYPE_INT32), 2, SCAN_EXCLUSIVE);
    state[KEPT] = v_copy(state[KEPT]);
    v_scatter_into(state[KEPT], 2, v_where(taken, v_add(places, counts), v_like(places, -1)),
                   block);
    counts = v_with(OP_MIN, v_add(counts, count_true(taken)), (double)most);
    state[START] = v_where(settled, v_with(OP_ADD, state[START], BLOCK), state[START]);

    struct value *waiting = is_box(candidates_at(state, v_unsqueeze(state[START], 0)));
    struct value *more = fold_all(OP_MAX, both(waiting, v_with(OP_LESS, counts, (double)most)));
    struct value *total = v_unary(OP_NEG, fold_all(OP_ADD, counts));
    call_repeat(call, state, CARRIED_COUNT, v_where(more, size_class(counts), total));
}

/* The numbers of the boxes whose scores pass the threshold, the best first, then -1. */
static struct value *rank_candidates(struct call *call, struct value *scores)
{
    struct value *least = call_input(call, 4);
    if (!least)
        return v_argsort(scores, true);
    REQUIRE_BY_SPEC(call, v_count(least) == 1,
                    "the score threshold must have one element, not the shape %s",
                    shape_text(&least->shape).text);
    struct value *passes = v_binary(OP_GREATER, scores, v_reshape(least, SCALAR_SHAPE));
    int64_t room = INT64_C(1) << call_read_int(call, size_class(count_true(passes)));
    struct value *numbers = true_positions(passes, MIN(room, scores->shape.dims[2]));
    struct value *passed =
        v_where(is_box(numbers), take_along(scores, numbers), v_like(scores, -INFINITY));
    return take_along(numbers, v_argsort(passed, true));
}

/* [count, 3]: the image, class and number of each box kept. */
static struct value *list_kept(struct value *kept, int64_t count)
{
    double classes = (double)kept->shape.dims[1], most = (double)kept->shape.dims[2];
    struct value *places = true_positions(is_box(v_flatten(kept)), count);
    struct value *rows = v_with(OP_DIV, places, most);
    struct value *columns[] = {v_with(OP_DIV, rows, classes), v_with(OP_MOD, rows, classes),
                               take_along(v_flatten(kept), places)};
    for (size_t i = 0; i < COUNT_OF(columns); i++)
        columns[i] = v_unsqueeze(columns[i], 1);
    return v_cast(v_concat(columns, COUNT_OF(columns), 1), DTYPE_INT64);
}

static struct value *begin(struct call *call)
{
    struct lowering *lowering = call->lowering;
    struct value *boxes = call->inputs[0], *scores = call->inputs[1];
    v_expect(boxes, FLOATS, "the boxes");
    v_expect(scores, FLOATS, "the scores");
    int64_t images = scores->shape.dims[0], classes = scores->shape.dims[1];
    REQUIRE(call,
            scores->shape.rank == 3 &&
                shape_equal(&boxes->shape, &SHAPE(images, scores->shape.dims[2], 4)),
            "expected boxes [images, boxes, 4] and scores [images, classes, boxes], got %s and %s",
            shape_text(&boxes->shape).text, shape_text(&scores->shape).text);
    int64_t most = call_input(call, 2) ? call_read_int(call, call->inputs[2]) : 0;
    double threshold = call_input(call, 3) ? call_read_float(call, call->inputs[3]) : 0;
    REQUIRE(call, threshold >= 0 && threshold <= 1, "iou_threshold must be from 0 to 1, not %g",
            threshold);
    if (most <= 0 || v_count(scores) == 0)
        return v_expand(v_integer(lowering, DTYPE_INT64, 0), SHAPE(0, 3));

    struct value *candidates = rank_candidates(call, scores);
    most = MIN(most, candidates->shape.dims[2]);
    struct value *state[CARRIED_COUNT] = {
        [CORNERS] = box_corners(boxes, attr_flag(call, "center_point_box", false)),
        [THRESHOLD] = v_number(lowering, DTYPE_FLOAT32, threshold),
        [CANDIDATES] = candidates,
        [KEPT] = v_expand(v_like(candidates, -1), SHAPE(images, classes, most)),
        [START] = v_like(candidates, 0),
        [STAYING] = v_expand(v_integer(lowering, DTYPE_BOOL, 0), SHAPE(images, classes, BLOCK)),
    };
    take_turn(call, state, 0);
}

static struct value *lower_suppression(struct call *call)
{
    struct resumed resumed = call_resumed(call);
    if (!resumed.carried)
        return begin(call);
    if (resumed.signal <= 0)
        return list_kept(resumed.carried[KEPT], -resumed.signal);
    struct value *state[CARRIED_COUNT];
    memcpy(state, resumed.carried, sizeof(state));
    take_turn(call, state, INT64_C(1) << resumed.signal);
}

const struct op suppression_ops[] = {
    {"NonMaxSuppression", 10, 2, 5, 1, "center_point_box", lower_suppression},
    {0},
};
