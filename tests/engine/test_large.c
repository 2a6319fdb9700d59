/*
 * Every kernel past the sizes at which drivers go wrong without a word: llvmpipe ends an
 * invocation's loops after 65,535 rounds, a dispatch has at most 65,535 groups on an axis, and a
 * binding reaches 128 MiB. All values are whole numbers, so every result is exact.
 */
#include "support/daemon/expect.h"
#include "support/random.h"

enum {
    /* Past the loop cap, even four at a time. */
    LONG = 4 * 65536 + 37,
    /* Elements past one binding. Half of it is past 65,535 groups of 256. */
    VAST = (1 << 25) + (1 << 16) + 4,
    SIDE = 5801, /* Its square is past one binding too. */
    PERIOD = 100003,
};

/* Random values that repeat with a prime period: quick to make, yet a wrong offset shows. */
static struct tensor pattern(enum dtype dtype, struct shape shape, int64_t low, int64_t high)
{
    struct tensor period = tensor_filled(dtype, SHAPE(PERIOD), 0);
    for (int i = 0; i < PERIOD; i++)
        tensor_set_int(&period, i, random_int(low, high));
    size_t size = tensor_bytes(&(struct tensor){dtype, shape}), step = tensor_bytes(&period);
    char *data = test_alloc(size, 1);
    for (size_t done = 0; done < size; done += step)
        memcpy(data + done, period.data, MIN(step, size - done));
    return (struct tensor){dtype, shape, data};
}

static struct tensor integers(struct shape shape)
{
    return pattern(DTYPE_INT32, shape, -1000, 1000);
}

static struct tensor signs(struct shape shape)
{
    return pattern(DTYPE_FLOAT32, shape, -1, 1);
}

static struct tensor indices_below(int64_t end, int64_t count)
{
    struct tensor indices = pattern(DTYPE_INT32, SHAPE(count), 0, end - 1);
    tensor_set_int(&indices, count - 1, end - 1);
    return indices;
}

START_TEST(elementwise)
{
    struct tensor terms[] = {integers(SHAPE(VAST)), integers(SHAPE(VAST))};
    expect_op(reference_add_n(terms, 2), "add_n", NULL, terms, 2);
}

START_TEST(broadcast)
{
    struct tensor column = integers(SHAPE(SIDE, 1)), row = integers(SHAPE(SIDE));
    struct tensor sums = tensor_filled(DTYPE_INT32, SHAPE(SIDE, SIDE), 0);
    const int32_t *a = column.data, *b = row.data;
    for (int i = 0; i < SIDE * SIDE; i++)
        ((int32_t *)sums.data)[i] = a[i / SIDE] + b[i % SIDE];
    EXPECT_OP(sums, "Add", NULL, column, row);
}

START_TEST(transpose)
{
    struct tensor x = integers(SHAPE(SIDE, SIDE)), y = tensor_filled(DTYPE_INT32, x.shape, 0);
    for (int i = 0; i < SIDE * SIDE; i++)
        ((int32_t *)y.data)[i] = ((const int32_t *)x.data)[i % SIDE * SIDE + i / SIDE];
    EXPECT_OP(y, "Transpose", NULL, x);
}

static const struct {
    int64_t rows, columns;
    int axis;
} lines[] = {
    {3, LONG, 1}, {LONG, 5, 0}, {1, VAST, 1}, {VAST / 2, 2, 1}, {2, VAST / 2, 0}, {SIDE, SIDE, 0},
};

START_TEST(reduce)
{
    int64_t rows = lines[_i].rows, columns = lines[_i].columns, axis = lines[_i].axis;
    struct tensor x = integers(SHAPE(rows, columns));
    struct tensor sums = tensor_filled(DTYPE_INT32, SHAPE(axis ? rows : columns), 0);
    const int32_t *next = x.data;
    for (int64_t row = 0; row < rows; row++)
        for (int64_t column = 0; column < columns; column++)
            ((int32_t *)sums.data)[axis ? row : column] += *next++;
    EXPECT_OP(sums, "ReduceSum", "{keepdims: 0}", x, (struct tensor){DTYPE_INT64, SHAPE(1), &axis});
}

START_TEST(scan)
{
    expect_scan(integers(SHAPE(lines[_i].rows, lines[_i].columns)),
                (struct scan){lines[_i].axis, .exclusive = _i % 3 == 1, .reverse = _i % 2});
}

static const struct {
    int64_t batch, rows, depth, columns;
} products[] = {
    {1, 2, LONG, 3},    {1, 17, LONG, 20},  {1, 1, VAST, 1}, {1, VAST / 2, 2, 1},
    {1, 1, SIDE, SIDE}, {1, SIDE, 2, SIDE}, {LONG, 2, 3, 2},
};

START_TEST(matmul)
{
    int64_t batch = products[_i].batch, depth = products[_i].depth;
    struct tensor a = signs(SHAPE(batch, products[_i].rows, depth));
    struct tensor b = signs(SHAPE(batch, depth, products[_i].columns));
    ASSERT_TENSOR_EQ(reply_output(WIRE_OP(shared_wire, "MatMul", NULL, a, b), "0"),
                     reference_matmul(a, b));
}

static const struct {
    int64_t rows, columns, picks;
    int axis;
} gathers[] = {
    {3, LONG, 2, 0},      {SIDE, SIDE, 300, 0}, {SIDE, SIDE, 3, 1},
    {1, VAST, 100003, 1}, {7, SIDE, SIDE, 0},   {1, 1000, VAST, 1},
};

START_TEST(gather)
{
    struct tensor x = integers(SHAPE(gathers[_i].rows, gathers[_i].columns));
    int axis = gathers[_i].axis;
    expect_gather(x, indices_below(x.shape.dims[axis], gathers[_i].picks), axis, 0);
}

static const struct {
    int64_t rows, columns;
    struct padding padding;
} pads[] = {
    {2, LONG, {{{1, 0}, {3, LONG}}, .value = 7}},
    {1, VAST, {{{0, 0}, {3, 2}}, .value = 7}},
    {3, 3, {{{SIDE - 1, 1}, {1, SIDE}}, .value = 7}},
    {SIDE, SIDE, {{{2, 3}, {1, 2}}, BORDER_REFLECT}},
};

START_TEST(pad)
{
    expect_pad(integers(SHAPE(pads[_i].rows, pads[_i].columns)), &pads[_i].padding);
}

static const struct {
    int64_t rows, columns, segments;
} segment_sums[] = {
    {LONG, 3, 1}, {3, LONG, 2}, {SIDE, SIDE, 5}, {VAST, 1, 3}, {1001, 1, VAST},
};

START_TEST(segment_sum)
{
    int64_t rows = segment_sums[_i].rows, segments = segment_sums[_i].segments;
    expect_segment_sum(integers(SHAPE(rows, segment_sums[_i].columns)),
                       indices_below(segments, rows), segments);
}

/* The last has a result past one binding. */
static const struct {
    int64_t rows, columns, step;
} nonzeros[] = {{2, LONG, 3}, {SIDE, SIDE, 4099}, {VAST / 4, 2, 1}};

START_TEST(nonzero)
{
    int64_t columns = nonzeros[_i].columns, step = nonzeros[_i].step;
    struct tensor x = tensor_filled(DTYPE_BOOL, SHAPE(nonzeros[_i].rows, columns), 0);
    int64_t count = (shape_count(&x.shape) + step - 1) / step;
    int64_t *places = test_alloc(2 * (size_t)count, sizeof *places);
    for (int64_t i = 0; i < count; i++) {
        ((bool *)x.data)[i * step] = true;
        places[i] = i * step / columns;
        places[count + i] = i * step % columns;
    }
    EXPECT_OP(((struct tensor){DTYPE_INT64, SHAPE(2, count), places}), "NonZero", NULL, x);
}

static void add_tests(TCase *tcase)
{
    tcase_add_test(tcase, elementwise);
    tcase_add_test(tcase, broadcast);
    tcase_add_test(tcase, transpose);
    ADD_TABLE_TEST(tcase, reduce, lines);
    ADD_TABLE_TEST(tcase, scan, lines);
    ADD_TABLE_TEST(tcase, matmul, products);
    ADD_TABLE_TEST(tcase, gather, gathers);
    ADD_TABLE_TEST(tcase, pad, pads);
    ADD_TABLE_TEST(tcase, segment_sum, segment_sums);
    ADD_TABLE_TEST(tcase, nonzero, nonzeros);
}

Suite *test_suite(void)
{
    Suite *suite = suite_create("large");
    suite_add_both_ways(suite, add_tests);
    return suite;
}
