#include "client/cli/picture/levels.h"

#include <math.h>
#include <stdlib.h>

#include "client/cli/core/options.h"

enum preset {
    IMAGENET,
    CLIP,
    NO_PRESET
};

static const char *const preset_names[] = {"imagenet", "clip", NULL};

static const struct statistics {
    double mean[MAX_CHANNELS], std[MAX_CHANNELS];
} presets[] = {
    [IMAGENET] = {{0.485, 0.456, 0.406}, {0.229, 0.224, 0.225}},
    [CLIP] = {{0.48145466, 0.4578275, 0.40821073}, {0.26862954, 0.26130258, 0.27577711}},
    [NO_PRESET] = {{0}, {1, 1, 1, 1}},
};

static bool has_own_levels(const struct cli *cli)
{
    return option_flag(cli, "range") || option_flag(cli, "mean") || option_flag(cli, "std");
}

/* An ONNX file does not say how its pixels were scaled, so the user is told of the guess. */
static enum preset likely_preset(const struct cli *cli, const struct expectation *expected,
                                 int channels)
{
    if (!expected->has_shape || !dtype_is_float(expected->array.dtype) || has_own_levels(cli) ||
        option_flag(cli, "normalize"))
        return NO_PRESET;
    bool is_imagenet = channels == 3 && !cli->detecting;
    if (cli->pictures_read == 0)
        fprintf(stderr, "tkctl: assuming %s; the model's documentation may say otherwise\n",
                is_imagenet ? "--normalize imagenet" : "--range 0,1");
    return is_imagenet ? IMAGENET : NO_PRESET;
}

static bool read_range(struct cli *cli, enum dtype dtype, double range[2])
{
    range[0] = dtype == DTYPE_INT8 ? INT8_MIN : 0;
    range[1] = dtype_is_float(dtype) || dtype == DTYPE_BOOL ? 1 : range[0] + UINT8_MAX;
    if (dtype == DTYPE_UINT16)
        range[1] = UINT16_MAX;
    return option_reals(cli, "range", 2, range) &&
           (range[0] != range[1] || cli_misuse(cli, "--range takes two different numbers"));
}

static bool read_statistics(struct cli *cli, const struct expectation *expected, int channels,
                            const struct levels *levels, struct statistics *statistics)
{
    int preset = likely_preset(cli, expected, channels);
    if (!option_choice(cli, "normalize", preset_names, &preset))
        return false;
    if (preset != NO_PRESET && has_own_levels(cli))
        return cli_misuse(cli, "--normalize already sets --range, --mean and --std");
    if (preset != NO_PRESET && (channels != 3 || !dtype_is_float(expected->array.dtype)))
        return cli_misuse(cli, "--normalize is for 3 channels of floats, not %d of %s", channels,
                          dtype_name(expected->array.dtype));
    for (int c = 0; c < channels; c++) {
        statistics->mean[c] = presets[preset].mean[levels->source[c]];
        statistics->std[c] = presets[preset].std[levels->source[c]];
    }
    return option_reals(cli, "mean", (size_t)channels, statistics->mean) &&
           option_reals(cli, "std", (size_t)channels, statistics->std);
}

static bool check_fit(struct cli *cli, const struct levels *levels, enum dtype dtype, int channel)
{
    static const float extremes[2][MAX_CHANNELS] = {{0, 0, 0, 0}, {1, 1, 1, 1}};
    for (size_t i = 0; i < COUNT_OF(extremes); i++) {
        double value = levels_apply(levels, dtype, channel, extremes[i]);
        if (!element_set(&(uint64_t){0}, dtype, 0, value))
            return cli_misuse(cli, "%s would be %g, which does not fit %s", i ? "white" : "black",
                              value, dtype_name(dtype));
    }
    return true;
}

bool levels_choose(struct cli *cli, const struct expectation *expected, int channels,
                   struct levels *levels)
{
    bool swapped = channels >= 3 && option_flag(cli, "bgr");
    *levels = (struct levels){.source = {swapped ? 2 : 0, 1, swapped ? 0 : 2, 3}};
    double range[2];
    struct statistics statistics = {0};
    if (!read_range(cli, expected->array.dtype, range) ||
        !read_statistics(cli, expected, channels, levels, &statistics))
        return false;
    for (int c = 0; c < channels; c++) {
        double mean = statistics.mean[c], std = statistics.std[c];
        if (std <= 0)
            return cli_misuse(cli, "--std takes numbers above 0");
        if (!option_flag(cli, "range") && fmax(mean, std) > range[1])
            return cli_misuse(cli,
                              "pixels are from %g to %g; for this --mean or --std, give a "
                              "--range such as 0,255",
                              range[0], range[1]);
        levels->gain[c] = (range[1] - range[0]) / std;
        levels->black[c] = (range[0] - mean) / std;
        if (!check_fit(cli, levels, expected->array.dtype, c))
            return false;
    }
    return true;
}

double levels_apply(const struct levels *levels, enum dtype dtype, int channel, const float *pixel)
{
    double value = pixel[levels->source[channel]] * levels->gain[channel] + levels->black[channel];
    return dtype_is_float(dtype) ? value : round(value);
}
