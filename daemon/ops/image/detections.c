/*
 * tkd.Detections: a detector's outputs as the table of boxes that Frigate takes. It is an op so
 * that the bridge, tkctl and any other client decode alike.
 *
 * Suppression is a fixed number of rounds, where NonMaxSuppression loops. So nothing pauses, and a
 * picture with more in it than any before needs no new plan.
 */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "walk/call.h"

/* Frigate's own detectors use these. */
#define LEAST_SCORE 0.4
#define MOST_OVERLAP 0.4

enum {
    TABLE_ROWS = 20,
    LARGEST_SIDE = 1U << 16U,
    GRIDS = 3, /* Of a YOLO, with strides of 8, 16 and 32. */
    ANCHORS = 3,
    LISTED_FIELDS = 7, /* In a row of SSD or YOLO-NAS. */
};

struct detector {
    struct lowering *lowering;
    struct value **outputs;
    int count;
    int64_t width, height; /* Of its picture. */
};

struct candidates {
    struct value *classes, *scores; /* [1, n] */
    struct value *low, *high;       /* [2, n]: x and y, from 0 to 1. */
};

/* ---- Parts of decoders. `fields` have a row for each field and a column for each candidate. ----
 */

static struct value *rows(struct value *fields, int64_t first, int64_t count)
{
    return v_slice(fields, 0, first, count, 1);
}

static struct value *rows_from(struct value *fields, int64_t first)
{
    return rows(fields, first, fields->shape.dims[0] - first);
}

/* From an output whose last axis has the fields. */
static struct value *fields_of(struct value *output)
{
    int last = output->shape.rank - 1;
    struct shape shape = SHAPE(v_extent(output, 0, last), output->shape.dims[last]);
    return v_move_axis(v_reshape(v_cast(output, DTYPE_FLOAT32), shape), 1, 0);
}

static struct value *over(struct value *points, double x, double y)
{
    struct value *sides = v_numbers(points->lowering, DTYPE_FLOAT32, (double[]){x, y}, 2);
    return v_div(points, v_unsqueeze(sides, 1));
}

static struct value *from_pixels(const struct detector *detector, struct value *points)
{
    return over(points, (double)detector->width, (double)detector->height);
}

/* The first position along the axis where a condition holds, or else the axis's size. */
static struct value *first_true(struct value *holds, int axis)
{
    int64_t count = holds->shape.dims[axis];
    struct value *places = v_coordinate(holds->lowering, 2, axis, count);
    return v_reduce(OP_MIN, v_where(holds, places, v_like(places, (double)count)), AXIS(axis));
}

static struct candidates centred(struct value *centres, struct value *sizes, struct value *scores)
{
    struct value *best = v_reduce(OP_MAX, scores, AXIS(0)), *halves = v_with(OP_MUL, sizes, 0.5);
    return (struct candidates){
        v_cast(first_true(v_binary(OP_EQUAL, scores, best), 0), DTYPE_FLOAT32), best,
        v_sub(centres, halves), v_add(centres, halves)};
}

static int64_t stride_of(int grid)
{
    return INT64_C(8) << grid;
}

static int64_t cells_in(const struct detector *detector, int grid)
{
    return detector->width / stride_of(grid) * (detector->height / stride_of(grid));
}

static int64_t all_cells(const struct detector *detector)
{
    return cells_in(detector, 0) + cells_in(detector, 1) + cells_in(detector, 2);
}

/* A candidate for each cell of a grid, perhaps many times over: offset, size, objectness, classes.
 */
static struct candidates on_grid(const struct detector *detector, int grid, struct shape cells,
                                 struct value *fields, struct value *offsets, struct value *sizes)
{
    double height = (double)cells.dims[0], width = (double)cells.dims[1];
    struct value *places = v_coordinate(detector->lowering, 2, 1, fields->shape.dims[1]);
    struct value *xy[] = {v_with(OP_MOD, places, width),
                          v_with(OP_MOD, v_with(OP_DIV, places, width), height)};
    struct value *centres = v_add(offsets, v_cast(v_concat(xy, 2, 0), DTYPE_FLOAT32));
    struct candidates found =
        centred(from_pixels(detector, v_with(OP_MUL, centres, (double)stride_of(grid))),
                from_pixels(detector, sizes), rows_from(fields, 5));
    found.scores = v_mul(found.scores, rows(fields, 4, 1));
    return found;
}

static struct candidates joined(const struct candidates *parts, int count)
{
    struct value *classes[GRIDS], *scores[GRIDS], *low[GRIDS], *high[GRIDS];
    for (int i = 0; i < count; i++) {
        classes[i] = parts[i].classes;
        scores[i] = parts[i].scores;
        low[i] = parts[i].low;
        high[i] = parts[i].high;
    }
    return (struct candidates){v_concat(classes, count, 1), v_concat(scores, count, 1),
                               v_concat(low, count, 1), v_concat(high, count, 1)};
}

/* Lists of a fixed length mark their unused rows with a negative number. */
static struct value *unless_negative(struct value *marks, struct value *scores)
{
    return v_where(v_with(OP_LESS, marks, 0), v_like(scores, 0), scores);
}

/* Whether an output has this shape, in which -1 is any size. */
static bool has_shape(const struct detector *detector, int output, struct shape pattern)
{
    const struct shape *shape = &detector->outputs[MIN(output, detector->count - 1)]->shape;
    bool same = output < detector->count && shape->rank == pattern.rank;
    for (int i = 0; same && i < pattern.rank; i++)
        same = pattern.dims[i] < 0 || pattern.dims[i] == shape->dims[i];
    return same;
}

static int64_t size_of(const struct detector *detector, int output, int axis)
{
    return detector->outputs[output]->shape.dims[axis];
}

/* ---- The model types. Each says how many classes its outputs have, or one of these. ---- */

enum {
    MISFIT = -1,
    UNCOUNTED = 0
};

static int64_t ssd_classes(const struct detector *detector)
{
    return has_shape(detector, 0, SHAPE(1, 1, -1, LISTED_FIELDS)) ? UNCOUNTED : MISFIT;
}

/* Picture, class, score, corners. */
static struct candidates ssd(const struct detector *detector)
{
    struct value *fields = fields_of(detector->outputs[0]);
    return (struct candidates){rows(fields, 1, 1),
                               unless_negative(rows(fields, 0, 1), rows(fields, 2, 1)),
                               rows(fields, 3, 2), rows(fields, 5, 2)};
}

static int64_t yolo_nas_classes(const struct detector *detector)
{
    return has_shape(detector, 0, SHAPE(-1, LISTED_FIELDS)) ? UNCOUNTED : MISFIT;
}

/* Picture, corners, score, class. */
static struct candidates yolo_nas(const struct detector *detector)
{
    struct value *fields = fields_of(detector->outputs[0]), *classes = rows(fields, 6, 1);
    return (struct candidates){classes, unless_negative(classes, rows(fields, 5, 1)),
                               from_pixels(detector, rows(fields, 1, 2)),
                               from_pixels(detector, rows(fields, 3, 2))};
}

/* The columns are COCO's sparse numbers, which label files cover to different ends. */
static int64_t rf_detr_classes(const struct detector *detector)
{
    bool fits = has_shape(detector, 0, SHAPE(1, -1, 4)) &&
                has_shape(detector, 1, SHAPE(1, size_of(detector, 0, 1), -1));
    return fits && size_of(detector, 1, 2) > 1 ? UNCOUNTED : MISFIT;
}

/* The softmax is over all columns, but the first is no class. */
static struct candidates rf_detr(const struct detector *detector)
{
    struct value *boxes = fields_of(detector->outputs[0]);
    struct value *logits = fields_of(detector->outputs[1]);
    struct candidates found = centred(rows(boxes, 0, 2), rows(boxes, 2, 2), rows_from(logits, 1));
    struct value *odds = v_reduce(OP_ADD, v_unary(OP_EXP, v_sub(logits, found.scores)), AXIS(0));
    found.scores = v_div(v_like(odds, 1), odds);
    return found;
}

static int64_t d_fine_classes(const struct detector *detector)
{
    bool fits = has_shape(detector, 0, SHAPE(1, -1)) &&
                has_shape(detector, 1, SHAPE(1, size_of(detector, 0, 1), 4)) &&
                has_shape(detector, 2, detector->outputs[0]->shape);
    return fits ? UNCOUNTED : MISFIT;
}

/* The model scales x and y by its second input, for which Frigate gives the height first. */
static struct candidates d_fine(const struct detector *detector)
{
    struct value *corners = fields_of(detector->outputs[1]);
    double x = (double)detector->height, y = (double)detector->width;
    return (struct candidates){v_cast(detector->outputs[0], DTYPE_FLOAT32),
                               v_cast(detector->outputs[2], DTYPE_FLOAT32),
                               over(rows(corners, 0, 2), x, y), over(rows(corners, 2, 2), x, y)};
}

static int64_t yolox_classes(const struct detector *detector)
{
    bool fits = has_shape(detector, 0, SHAPE(1, all_cells(detector), -1)) &&
                cells_in(detector, GRIDS - 1) > 0 && size_of(detector, 0, 2) > 5;
    return fits ? size_of(detector, 0, 2) - 5 : MISFIT;
}

/* Sizes are logarithms. */
static struct candidates yolox(const struct detector *detector)
{
    struct value *all = fields_of(detector->outputs[0]);
    struct candidates parts[GRIDS];
    int64_t start = 0;
    for (int grid = 0; grid < GRIDS; start += cells_in(detector, grid++)) {
        int64_t stride = stride_of(grid);
        struct value *fields = v_slice(all, 1, start, cells_in(detector, grid), 1);
        struct value *sizes = v_with(OP_MUL, v_unary(OP_EXP, rows(fields, 2, 2)), (double)stride);
        struct shape cells = SHAPE(detector->height / stride, detector->width / stride);
        parts[grid] = on_grid(detector, grid, cells, fields, rows(fields, 0, 2), sizes);
    }
    return joined(parts, GRIDS);
}

static int64_t anchored_classes(const struct detector *detector)
{
    if (detector->count < 2 || detector->count > GRIDS ||
        !has_shape(detector, 0, SHAPE(1, -1, -1, -1)))
        return MISFIT;
    int64_t channels = size_of(detector, 0, 1);
    bool fits = channels % ANCHORS == 0 && channels / ANCHORS > 5;
    for (int grid = 0; grid < detector->count; grid++)
        fits &= has_shape(detector, grid,
                          SHAPE(1, channels, detector->height / stride_of(grid),
                                detector->width / stride_of(grid))) &&
                cells_in(detector, grid) > 0;
    return fits ? channels / ANCHORS - 5 : MISFIT;
}

/* YOLOv4 and v7, after the sigmoid. */
static struct candidates anchored_grid(const struct detector *detector, int grid)
{
    static const double sides[GRIDS][2 * ANCHORS] = {/* The widths, then the heights. */
                                                     {12, 19, 40, 16, 36, 28},
                                                     {36, 76, 72, 75, 55, 146},
                                                     {142, 192, 459, 110, 243, 401}};
    int64_t cells = cells_in(detector, grid), count = size_of(detector, grid, 1) / ANCHORS;
    struct value *fields =
        v_reshape(v_cast(detector->outputs[grid], DTYPE_FLOAT32), SHAPE(ANCHORS, count, cells));
    fields = v_reshape(v_move_axis(fields, 1, 0), SHAPE(count, ANCHORS * cells));
    struct value *anchors = v_numbers(detector->lowering, DTYPE_FLOAT32, sides[grid], 2 * ANCHORS);
    anchors = v_expand(v_reshape(anchors, SHAPE(2, ANCHORS, 1)), SHAPE(2, ANCHORS, cells));
    struct value *doubled = v_with(OP_MUL, rows(fields, 0, 4), 2), *roots = rows(doubled, 2, 2);
    return on_grid(detector, grid, SHAPE(size_of(detector, grid, 2), size_of(detector, grid, 3)),
                   fields, v_with(OP_SUB, rows(doubled, 0, 2), 0.5),
                   v_mul(v_mul(roots, roots), v_reshape(anchors, roots->shape)));
}

/* Whether it has the shape of a list of finished boxes, or of YOLOv5's rows with an objectness. */
static bool has_other_fields(const struct detector *detector)
{
    bool is_yolo_v10 =
        has_shape(detector, 0, SHAPE(1, -1, 6)) && size_of(detector, 0, 1) != all_cells(detector);
    return is_yolo_v10 || ssd_classes(detector) != MISFIT || yolo_nas_classes(detector) != MISFIT ||
           has_shape(detector, 0, SHAPE(1, ANCHORS * all_cells(detector), -1));
}

/* YOLOv8 and later: centre, size and classes, along the shorter of two axes. NULL if not so. */
static struct value *anchor_free_fields(const struct detector *detector)
{
    struct value *output = detector->outputs[0];
    int rank = output->shape.rank;
    if (detector->count != 1 || has_other_fields(detector) || rank < 2 ||
        v_extent(output, 0, rank - 2) != 1)
        return NULL;
    struct value *fields = fields_of(output);
    if (fields->shape.dims[0] > fields->shape.dims[1])
        fields = v_move_axis(fields, 1, 0);
    return fields->shape.dims[0] > 4 ? fields : NULL;
}

static int64_t yolo_classes(const struct detector *detector)
{
    struct value *fields = anchor_free_fields(detector);
    return fields ? fields->shape.dims[0] - 4 : anchored_classes(detector);
}

static struct candidates yolo(const struct detector *detector)
{
    struct value *fields = anchor_free_fields(detector);
    if (fields)
        return centred(from_pixels(detector, rows(fields, 0, 2)),
                       from_pixels(detector, rows(fields, 2, 2)), rows_from(fields, 4));
    struct candidates parts[GRIDS];
    for (int grid = 0; grid < detector->count; grid++)
        parts[grid] = anchored_grid(detector, grid);
    return joined(parts, detector->count);
}

static const struct model_type {
    const char *name, *outputs;
    int64_t (*classes)(const struct detector *detector);
    struct candidates (*decode)(const struct detector *detector);
    bool overlaps; /* The model leaves suppression to its caller. */
} model_types[] = {
    {"dfine", "labels [1, n], boxes [1, n, 4] and scores [1, n]", d_fine_classes, d_fine, true},
    {"rfdetr", "boxes [1, n, 4] and logits [1, n, 1 + classes]", rf_detr_classes, rf_detr, true},
    {"ssd", "[1, 1, n, 7]", ssd_classes, ssd},
    {"yolox", "[1, cells, 5 + classes]", yolox_classes, yolox, true},
    {"yolonas", "[n, 7]", yolo_nas_classes, yolo_nas},
    {"yolo-generic", "[1, 4 + classes, n], or grids of [1, 3 * (5 + classes), rows, columns]",
     yolo_classes, yolo, true},
};

#define MODEL_TYPE_NAMES "dfine rfdetr ssd yolox yolonas yolo-generic"

/* Whether nothing else is likely to have these outputs, as a classifier may have YOLO-NAS's. */
static bool is_unmistakable(const struct detector *detector, const struct model_type *type)
{
    if (type->decode == yolo)
        return detector->count > 1 || has_shape(detector, 0, SHAPE(1, -1, all_cells(detector)));
    return type->decode != yolox && type->decode != yolo_nas;
}

static const struct model_type *choose_type(struct call *call, const struct detector *detector)
{
    const struct model_type *asked = NULL, *likely = NULL;
    if (attr_given(call, "model_type"))
        asked = &model_types[attr_choice(call, "model_type", MODEL_TYPE_NAMES)];
    if (asked && asked->classes(detector) != MISFIT)
        return asked;
    for (size_t i = 0; !likely && i < COUNT_OF(model_types); i++)
        likely = model_types[i].classes(detector) != MISFIT ? &model_types[i] : NULL;
    if (!asked && likely && is_unmistakable(detector, likely))
        return likely;

    char shapes[300] = "";
    for (int i = 0; i < detector->count; i++) {
        size_t used = strlen(shapes);
        (void)snprintf(shapes + used, sizeof shapes - used, "%s%s", i ? ", " : "",
                       shape_text(&detector->outputs[i]->shape).text);
    }
    const char *advice = likely ? "; try " : "", *other = likely ? likely->name : "";
    if (asked)
        lower_fail(call->lowering, STATUS_INVALID_ARGUMENT,
                   "model_type %s needs %s, but the model gives %s%s%s", asked->name,
                   asked->outputs, shapes, advice, other);
    lower_fail(call->lowering, STATUS_INVALID_ARGUMENT,
               "outputs of %s do not tell the model_type%s%s", shapes, advice, other);
}

/* ---- From candidates to the table ---- */

static struct value *area(struct value *low, struct value *high)
{
    struct value *sides = v_with(OP_MAX, v_sub(high, low), 0);
    return v_mul(rows(sides, 0, 1), rows(sides, 1, 1));
}

/* By intersection over union. */
static struct value *overlapping(struct value *corners, struct value *box)
{
    struct value *low = rows(corners, 0, 2), *high = rows(corners, 2, 2);
    struct value *box_low = rows(box, 0, 2), *box_high = rows(box, 2, 2);
    struct value *shared = area(v_binary(OP_MAX, low, box_low), v_binary(OP_MIN, high, box_high));
    struct value *either = v_sub(v_add(area(low, high), area(box_low, box_high)), shared);
    return v_binary(OP_GREATER, shared, v_with(OP_MUL, either, MOST_OVERLAP));
}

/* The scores of a table's columns; 0 where one is too low, or some field is not finite. */
static struct value *passing_scores(struct value *table)
{
    struct value *magnitudes = v_reduce(OP_ADD, v_unary(OP_ABS, table), AXIS(0));
    struct value *scores = rows(table, 1, 1);
    struct value *passes = v_binary(OP_AND, v_with(OP_GREATER, scores, LEAST_SCORE),
                                    v_with(OP_LESS, magnitudes, INFINITY));
    return v_where(passes, scores, v_like(scores, 0));
}

/* The best columns. Unused places are past the last. */
static struct value *pick_best(struct value *scores)
{
    scores =
        v_pad(v_flatten(scores), (int64_t[]){0}, (int64_t[]){TABLE_ROWS}, BORDER_CONSTANT, NULL);
    struct value *picks = v_top_k(scores, TABLE_ROWS, true);
    return v_where(v_with(OP_GREATER, v_gather(scores, 0, picks, 0), 0), picks,
                   v_like(picks, INT32_MAX));
}

/* Likewise, without those that overlap a better one of whatever class. */
static struct value *pick_apart(struct value *scores, struct value *corners)
{
    struct value *places = v_coordinate(scores->lowering, 2, 1, scores->shape.dims[1]);
    struct value *picks[TABLE_ROWS];
    for (int i = 0; i < TABLE_ROWS; i++) {
        scores = v_copy(scores);
        struct value *best = v_with(OP_MAX, v_reduce(OP_MAX, scores, AXIS(1)), LEAST_SCORE);
        picks[i] = v_flatten(first_true(v_binary(OP_EQUAL, scores, best), 1));
        struct value *done = v_binary(OP_OR, v_binary(OP_EQUAL, places, picks[i]),
                                      overlapping(corners, v_gather(corners, 1, picks[i], 0)));
        scores = v_where(done, v_like(scores, 0), scores);
    }
    return v_concat(picks, TABLE_ROWS, 0);
}

static struct value *tabulate(struct candidates found, bool suppresses)
{
    int64_t count = found.scores->shape.dims[1];
    struct value *zero = v_like(found.scores, 0);
    if (count == 0)
        return v_expand(zero, SHAPE(TABLE_ROWS, 6));
    struct value *parts[] = {found.classes, found.scores, v_flip(found.low, 0),
                             v_flip(found.high, 0)};
    struct value *table = v_concat(parts, COUNT_OF(parts), 0), *scores = passing_scores(table);
    struct value *picks = suppresses ? pick_apart(scores, rows(table, 2, 4)) : pick_best(scores);
    struct value *best = v_gather(table, 1, picks, 0);
    struct value *is_corner = v_with(OP_GREATER, v_coordinate(zero->lowering, 2, 0, 6), 1);
    best = v_where(is_corner, v_clamp(best, 0, 1), best);
    return v_move_axis(v_where(v_with(OP_LESS, picks, (double)count), best, zero), 1, 0);
}

static struct value *lower_detections(struct call *call)
{
    struct detector detector = {call->lowering, call->inputs, call->input_count,
                                attr_int(call, "width", 0), attr_int(call, "height", 0)};
    REQUIRE(call,
            MIN(detector.width, detector.height) >= 1 &&
                MAX(detector.width, detector.height) <= LARGEST_SIDE,
            "width and height must be those of the model's picture, from 1 to %d", LARGEST_SIDE);
    for (int i = 0; i < call->input_count; i++)
        REQUIRE(call, call->inputs[i], "input %d cannot be omitted", i);
    const struct model_type *type = choose_type(call, &detector);
    call_output(call, 1, v_integer(call->lowering, DTYPE_INT64, type->classes(&detector)));
    return tabulate(type->decode(&detector), type->overlaps);
}

const struct op detection_ops[] = {
    {"tkd.Detections", 1, 1, MANY, 2, "model_type width height", lower_detections},
    {0},
};
