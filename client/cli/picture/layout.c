#include "client/cli/picture/layout.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "client/cli/core/options.h"

enum {
    MAX_SIDE = 1 << 24
};

/* FLAT is NHWC with all but the batch in one axis, as fully connected models take it. */
enum order {
    NCHW,
    NHWC,
    CHW,
    HWC,
    NHW,
    HW,
    FLAT,
    UNCLEAR
};

static const char *const order_names[] = {"nchw", "nhwc", "chw", "hwc", "nhw", "hw", "flat", NULL};

/* 0 if the model leaves it open. */
static int64_t declared(const struct expectation *expected, ptrdiff_t axis)
{
    return expected->has_shape && !expected->is_free[axis] ? expected->array.shape[axis] : 0;
}

static bool is_channel_count(int64_t size)
{
    return size == 1 || size == 3 || size == 4;
}

static enum order likely_order(const struct expectation *expected)
{
    int64_t sizes[4];
    for (int axis = 0; axis < 4; axis++)
        sizes[axis] = declared(expected, axis);
    switch (expected->has_shape ? expected->array.rank : 4) {
    case 4:
        return is_channel_count(sizes[3]) && !is_channel_count(sizes[1]) ? NHWC : NCHW;
    case 3:
        if (is_channel_count(sizes[2]))
            return HWC;
        if (sizes[0] > 1)
            return CHW;
        return sizes[1] > 0 ? NHW : UNCLEAR;
    case 2:
        if (sizes[0] > 1)
            return HW;
        return sizes[1] > 0 ? FLAT : UNCLEAR;
    default:
        return UNCLEAR;
    }
}

static bool read_size(struct cli *cli, struct picture_layout *layout)
{
    const char *text = option_text(cli, "size");
    if (!text)
        return true;
    char *end;
    int64_t width = strtoll(text, &end, 10);
    int64_t height = *end == 'x' || *end == 'X' ? strtoll(end + 1, &end, 10) : width;
    layout->x.size = width;
    layout->y.size = height;
    return (*end == '\0' && MIN(width, height) >= 1 && MAX(width, height) <= MAX_SIDE) ||
           cli_misuse(cli, "--size takes WIDTHxHEIGHT or one side, such as 640x480, not \"%s\"",
                      text);
}

static struct layout_axis *axis_named(struct picture_layout *layout, char letter)
{
    if (letter == 'n')
        return NULL;
    if (letter == 'c')
        return &layout->channel;
    return letter == 'h' ? &layout->y : &layout->x;
}

/* Without --size, a flat picture is taken to be grey and square. */
static bool divide_flat(struct cli *cli, int64_t count, struct picture_layout *layout)
{
    if (layout->x.size == 0)
        layout->x.size = layout->y.size = (int64_t)sqrt((double)MAX(count, 1));
    int64_t pixels = layout->x.size * layout->y.size;
    layout->channel.size = count / pixels;
    return (count > 0 && count % pixels == 0) ||
           error_set(&cli->error, STATUS_INVALID_ARGUMENT,
                     "the model takes a row of %" PRId64 " values; give a --size that fills it",
                     count);
}

static bool take_declared(struct cli *cli, const struct expectation *expected, enum order order,
                          struct picture_layout *layout)
{
    const char *letters = order_names[order];
    int rank = order == FLAT ? 2 : (int)strlen(letters);
    if (expected->has_shape && expected->array.rank != rank)
        return cli_misuse(cli, "--layout %s has %d axes, but the model takes %d", letters, rank,
                          expected->array.rank);
    if (order == FLAT)
        return divide_flat(cli, declared(expected, 1), layout);
    for (int i = 0; i < rank; i++) {
        struct layout_axis *axis = axis_named(layout, letters[i]);
        if (axis && axis->size == 0)
            axis->size = declared(expected, i);
    }
    if (layout->channel.size == 0)
        layout->channel.size = strchr(letters, 'c') ? 3 : 1;
    return true;
}

/* Open sides are the picture's own, or in proportion to the one that is set. */
static void fill_open_sides(int width, int height, struct picture_layout *layout)
{
    double scale = fmax((double)layout->x.size / width, (double)layout->y.size / height);
    scale = scale > 0 ? scale : 1;
    if (layout->x.size == 0)
        layout->x.size = llround(fmin(fmax(width * scale, 1), INT32_MAX));
    if (layout->y.size == 0)
        layout->y.size = llround(fmin(fmax(height * scale, 1), INT32_MAX));
}

static void arrange(enum order order, struct picture_layout *layout, struct array *array)
{
    const char *letters = order_names[order == FLAT ? NHWC : order];
    array->rank = (int)strlen(letters);
    size_t stride = 1;
    for (int i = array->rank - 1; i >= 0; i--) {
        struct layout_axis *axis = axis_named(layout, letters[i]);
        array->shape[i] = axis ? axis->size : 1;
        if (axis)
            axis->stride = stride;
        stride *= (size_t)array->shape[i];
    }
    if (order == FLAT) {
        array->rank = 2;
        array->shape[1] = (int64_t)stride;
    }
}

bool layout_choose(struct cli *cli, const struct expectation *expected, int width, int height,
                   struct picture_layout *layout, struct array *array)
{
    *layout = (struct picture_layout){0};
    int order = likely_order(expected);
    if (!option_choice(cli, "layout", order_names, &order) || !read_size(cli, layout))
        return false;
    if (order == UNCLEAR)
        return error_set(&cli->error, STATUS_INVALID_ARGUMENT,
                         "the input's shape does not look like a picture's; if it is one, give "
                         "its --layout");
    if (!take_declared(cli, expected, order, layout))
        return false;
    if (!is_channel_count(layout->channel.size))
        return error_set(&cli->error, STATUS_INVALID_ARGUMENT,
                         "as %s the input has %" PRId64 " channels, but a picture has 1, 3 or 4",
                         order_names[order], layout->channel.size);
    fill_open_sides(width, height, layout);
    arrange(order, layout, array);
    return true;
}
