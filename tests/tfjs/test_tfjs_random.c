/* The seven TensorFlow.js-style ops against plain C, over every rank and dtype at random sizes. */
#include "support/daemon/expect.h"
#include "support/random.h"

static const enum dtype dtypes[] = {DTYPE_FLOAT32, DTYPE_INT32, DTYPE_BOOL};

enum {
    ROUNDS = MAX_RANK * COUNT_OF(dtypes),
    MOST_ELEMENTS = 20000,
};

/* A round's first shape is empty, and the rest are not. */
enum {
    SHAPES_PER_ROUND = 3
};

struct round {
    enum dtype dtype;
    int rank;
};

static struct round start_round(int number)
{
    random_branch(number);
    return (struct round){dtypes[number % COUNT_OF(dtypes)], 1 + number / (int)COUNT_OF(dtypes)};
}

static bool coin(void)
{
    return random_int(0, 1);
}

static struct shape random_shape(int rank, int64_t most, bool empty)
{
    static const int64_t sizes[] = {1, 2, 3, 4, 5, 7, 8, 13, 31, 64, 65, 257, 1021, 4099};
    struct shape shape = {rank};
    int first = (int)random_int(0, MAX_RANK);
    for (int i = 0; i < rank; i++) {
        int64_t size = sizes[random_int(0, i == 0 ? COUNT_OF(sizes) - 1 : 7)];
        size = MIN(size, most);
        shape.dims[(first + i) % rank] = size;
        most /= size;
    }
    if (empty && rank > 0)
        shape.dims[random_int(0, rank - 1)] = 0;
    return shape;
}

static struct tensor random_values(enum dtype dtype, struct shape shape)
{
    if (dtype == DTYPE_INT32)
        return tensor_random(dtype, shape, INT32_MIN, INT32_MAX);
    return tensor_random(dtype, shape, dtype == DTYPE_BOOL ? 0 : -1, 1);
}

/* Factors whose product neither vanishes nor, as a float, overflows. */
static struct tensor random_factors(enum dtype dtype, struct shape shape)
{
    if (dtype == DTYPE_FLOAT32)
        return tensor_random(dtype, shape, 0.99, 1.01);
    struct tensor x = random_values(DTYPE_INT32, shape), factors = tensor_filled(dtype, shape, 0);
    for (int64_t i = shape_count(&shape); i-- > 0;) {
        int64_t value = tensor_get_int(&x, i);
        tensor_set_int(&factors, i, dtype == DTYPE_BOOL ? value % 20 : value | 1);
    }
    return factors;
}

static struct tensor random_indices(struct shape shape, int64_t low, int64_t high)
{
    return tensor_random(coin() ? DTYPE_INT32 : DTYPE_INT64, shape, (double)low, (double)high);
}

static void check_scans(int number, bool product)
{
    struct round round = start_round(number);
    for (int i = 0; i < SHAPES_PER_ROUND; i++) {
        struct shape shape = random_shape(round.rank, MOST_ELEMENTS, i == 0);
        struct scan scan = {(int)random_int(0, round.rank - 1), product};
        scan.exclusive = coin();
        scan.reverse = coin();
        expect_scan((product ? random_factors : random_values)(round.dtype, shape), scan);
    }
}

START_TEST(cumsum)
{
    check_scans(_i, false);
}

START_TEST(cumprod)
{
    check_scans(_i, true);
}

static struct padding random_padding(const struct shape *shape, enum border border)
{
    struct padding padding = {.border = border, .value = 1};
    for (int i = 0; i < 5; i++) {
        int64_t axis = random_int(0, shape->rank - 1);
        int64_t widest = shape->dims[axis] - (border == BORDER_REFLECT);
        int64_t side = coin();
        padding.widths[axis][side] = random_int(0, border == BORDER_CONSTANT ? 5 : MAX(widest, 0));
    }
    return padding;
}

static void check_pads(int number, enum border border)
{
    struct round round = start_round(number);
    /* To reflect, an axis needs an edge. */
    for (int i = border == BORDER_REFLECT; i < SHAPES_PER_ROUND; i++) {
        struct shape shape = random_shape(round.rank, MOST_ELEMENTS / 10, i == 0);
        struct padding padding = random_padding(&shape, border);
        expect_pad(random_values(round.dtype, shape), &padding);
    }
}

START_TEST(pad)
{
    check_pads(_i, BORDER_CONSTANT);
}

START_TEST(mirror_pad)
{
    check_pads(_i, BORDER_REFLECT);
    check_pads(_i, BORDER_SYMMETRIC);
}

START_TEST(add_n)
{
    struct round round = start_round(_i);
    for (int i = 0; i < SHAPES_PER_ROUND; i++) {
        struct shape shape = random_shape(round.rank, MOST_ELEMENTS, i == 0);
        struct tensor terms[20];
        size_t count = (size_t)random_int(1, round.dtype == DTYPE_BOOL ? 4 : COUNT_OF(terms));
        for (size_t term = 0; term < count; term++)
            terms[term] = random_values(round.dtype, shape);
        expect_op(reference_add_n(terms, count), "add_n", NULL, terms, count);
    }
}

START_TEST(gather)
{
    struct round round = start_round(_i);
    for (int i = 0; i < SHAPES_PER_ROUND; i++) {
        struct shape shape = random_shape(round.rank, MOST_ELEMENTS, i == 0);
        int axis = (int)random_int(0, round.rank - 1);
        int batch_dims = coin() ? 0 : (int)random_int(0, axis);
        int picked_rank = (int)random_int(shape.dims[axis] == 0, MAX_RANK - round.rank + 1);
        struct shape picks = random_shape(picked_rank, 30, shape.dims[axis] == 0);
        struct shape indices = shape;
        indices.rank = batch_dims + picked_rank;
        memcpy(&indices.dims[batch_dims], picks.dims, (size_t)picked_rank * sizeof *picks.dims);
        struct tensor x = random_values(round.dtype, shape);
        expect_gather(x, random_indices(indices, 0, shape.dims[axis] - 1), axis, batch_dims);
    }
}

START_TEST(unsorted_segment_sum)
{
    struct round round = start_round(_i);
    for (int i = 0; i < SHAPES_PER_ROUND; i++) {
        struct shape shape = random_shape(round.rank, MOST_ELEMENTS, i == 0);
        int64_t segments = random_int(1, coin() ? 9 : 2 * shape.dims[0] + 1);
        struct tensor x = random_values(round.dtype, shape);
        expect_segment_sum(x, random_indices(SHAPE(shape.dims[0]), -1, segments), segments);
    }
}

static void add_tests(TCase *tcase)
{
    const TTest *tests[] = {cumsum, cumprod, pad, mirror_pad, add_n, gather, unsorted_segment_sum};
    for (size_t i = 0; i < COUNT_OF(tests); i++)
        tcase_add_loop_test(tcase, tests[i], 0, ROUNDS);
}

Suite *test_suite(void)
{
    Suite *suite = suite_create("tfjs_random");
    suite_add_both_ways(suite, add_tests);
    return suite;
}
