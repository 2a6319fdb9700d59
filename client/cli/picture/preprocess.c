#include "client/cli/picture/preprocess.h"

#include <math.h>

#include "client/cli/core/progress.h"
#include "client/cli/picture/decode.h"
#include "client/cli/picture/layout.h"
#include "client/cli/picture/levels.h"
#include "client/cli/picture/resample.h"

/* What the YOLO family is trained with. */
#define PADDING_GREY (114 / 255.0F)

const struct option picture_options[] = {
    {"size", "WxH", "resize pictures to this (default: the model's size, or their own)"},
    {"fit", "HOW", "crop, stretch or pad a picture of other proportions (default: crop)"},
    {"crop", "PART", "keep only this part of each side, such as 0.875 (default: 1)"},
    {"filter", "NAME", "bilinear or bicubic (default: bilinear)"},
    {"layout", "AXES", "nchw, nhwc, chw, hwc, nhw, hw or flat (default: by the model's shape)"},
    {"bgr", NULL, "put blue first, as OpenCV does"},
    {"normalize", "NAME", "imagenet or clip (default: imagenet for three channels of floats)"},
    {"range", "BLACK,WHITE",
     "instead, scale pixels to this (default: 0,1 for floats, 0,255 for uint8)"},
    {"mean", "LIST", "then subtract this: one number, or one a channel (default: 0)"},
    {"std", "LIST", "then divide by this (default: 1)"},
    {0},
};

enum fit {
    FIT_CROP,
    FIT_STRETCH,
    FIT_PAD
};

struct canvas {
    struct picture_layout layout;
    struct levels levels;
    struct orientation orientation;
    struct scaling x, y; /* The axes of the upright picture. */
    enum dtype dtype;
    void *data;
};

static void paint(const struct canvas *canvas, int64_t x, int64_t y, const float *pixel)
{
    const struct picture_layout *layout = &canvas->layout;
    size_t at = (size_t)x * layout->x.stride + (size_t)y * layout->y.stride;
    for (int c = 0; c < layout->channel.size; c++, at += layout->channel.stride)
        element_set(canvas->data, canvas->dtype, at,
                    levels_apply(&canvas->levels, canvas->dtype, c, pixel));
}

static void paint_padding(const struct canvas *canvas)
{
    static const float grey[MAX_CHANNELS] = {PADDING_GREY, PADDING_GREY, PADDING_GREY, 1};
    for (int64_t y = 0; y < canvas->layout.y.size; y++) {
        for (int64_t x = 0; x < canvas->layout.x.size; x++)
            paint(canvas, x, y, grey);
    }
}

static int64_t centred(int position, bool reversed, struct scaling scaling, int64_t size)
{
    return (size - scaling.count) / 2 + (reversed ? scaling.count - 1 - position : position);
}

static void paint_upright(void *context, int stored_x, int stored_y, const float *pixel)
{
    const struct canvas *canvas = context;
    struct orientation turn = canvas->orientation;
    int x = turn.swaps_axes ? stored_y : stored_x, y = turn.swaps_axes ? stored_x : stored_y;
    paint(canvas, centred(x, turn.reverses_x, canvas->x, canvas->layout.x.size),
          centred(y, turn.reverses_y, canvas->y, canvas->layout.y.size), pixel);
}

/* Decides which part of the picture is used, and how much of the canvas it covers. */
static bool frame(struct cli *cli, double width, double height, struct canvas *canvas)
{
    int fit = cli->detecting ? FIT_PAD : FIT_CROP;
    double part = 1;
    if (!option_choice(cli, "fit", (const char *[]){"crop", "stretch", "pad", NULL}, &fit) ||
        !option_reals(cli, "crop", 1, &part))
        return false;
    if (part <= 0 || part > 1)
        return cli_misuse(cli, "--crop takes a part above 0 and up to 1, such as 0.875 for 224 "
                               "pixels of 256");
    struct scaling *x = &canvas->x, *y = &canvas->y;
    *x = (struct scaling){width * part, (int)canvas->layout.x.size};
    *y = (struct scaling){height * part, (int)canvas->layout.y.size};
    double x_scale = x->count / x->extent, y_scale = y->count / y->extent;
    if (fit == FIT_CROP) {
        x->extent = x->count / fmax(x_scale, y_scale);
        y->extent = y->count / fmax(x_scale, y_scale);
    } else if (fit == FIT_PAD) {
        x->count = (int)fmax(round(x->extent * fmin(x_scale, y_scale)), 1);
        y->count = (int)fmax(round(y->extent * fmin(x_scale, y_scale)), 1);
    }
    return true;
}

static bool draw(struct cli *cli, const struct picture *picture, struct canvas *canvas)
{
    int filter = FILTER_BILINEAR;
    if (!option_choice(cli, "filter", (const char *[]){"bilinear", "bicubic", NULL}, &filter))
        return false;
    bool swaps = picture->orientation.swaps_axes;
    struct resampling resampling = {swaps ? canvas->y : canvas->x, swaps ? canvas->x : canvas->y,
                                    filter, (int)canvas->layout.channel.size};
    progress_start("Resizing the picture");
    if (canvas->x.count < canvas->layout.x.size || canvas->y.count < canvas->layout.y.size)
        paint_padding(canvas);
    bool drawn = resample(picture, &resampling, paint_upright, canvas);
    progress_stop();
    return drawn || error_no_memory(&cli->error);
}

static struct placement_axis place(int size, struct scaling scaling, int64_t canvas_size)
{
    double step = scaling.extent / scaling.count;
    double margin = (double)centred(0, false, scaling, canvas_size);
    return (struct placement_axis){size, (size - scaling.extent) / 2 - margin * step,
                                   (double)canvas_size * step};
}

bool preprocess_picture(struct cli *cli, struct file file, const struct expectation *expected,
                        struct array *array)
{
    __attribute__((cleanup(picture_free))) struct picture picture = {0};
    progress_start("Decoding the picture");
    bool decoded = picture_decode(file.bytes, file.size, &picture, &cli->error);
    progress_stop();
    if (!decoded)
        return false;

    struct canvas canvas = {.orientation = picture.orientation, .dtype = expected->array.dtype};
    int width = picture.orientation.swaps_axes ? picture.height : picture.width;
    int height = picture.orientation.swaps_axes ? picture.width : picture.height;
    array->dtype = canvas.dtype;
    if (!layout_choose(cli, expected, width, height, &canvas.layout, array) ||
        !(canvas.data = array_allocate(array, &cli->arena, &cli->error)) ||
        !frame(cli, width, height, &canvas) ||
        !levels_choose(cli, expected, (int)canvas.layout.channel.size, &canvas.levels))
        return false;
    struct placement *placement = CLI_NEW(cli, struct placement, 1);
    *placement = (struct placement){place(width, canvas.x, canvas.layout.x.size),
                                    place(height, canvas.y, canvas.layout.y.size), file};
    cli->placement = placement;
    cli->pictures_read++;
    return draw(cli, &picture, &canvas);
}
