#include "client/cli/picture/resample.h"

#include <math.h>
#include <string.h>

#include "proto/util/arena.h"

/* The source pixels, along one axis, that make one pixel of the result. */
struct filter_taps {
    int first, count;
    float *weights;
};

static double filter_weight(enum filter filter, double distance)
{
    if (filter == FILTER_BILINEAR)
        return fmax(1 - distance, 0);
    /* Keys's cubic, with a = -0.5. */
    if (distance < 1)
        return (1.5 * distance - 2.5) * distance * distance + 1;
    return distance < 2 ? ((2.5 - 0.5 * distance) * distance - 4) * distance + 2 : 0;
}

static struct filter_taps *taps_along(int size, struct scaling scaling, enum filter filter,
                                      struct arena *arena)
{
    double step = scaling.extent / scaling.count, width = fmax(step, 1);
    double reach = filter == FILTER_BICUBIC ? 2 * width : width;
    struct filter_taps *all = ARENA_NEW(arena, struct filter_taps, (size_t)scaling.count);
    for (int i = 0; all && i < scaling.count; i++) {
        struct filter_taps *taps = &all[i];
        double centre = (size - scaling.extent) / 2 + (i + 0.5) * step, total = 0;
        taps->first = (int)fmax(round(centre - reach), 0);
        taps->count = (int)fmin(round(centre + reach), size) - taps->first;
        taps->weights = ARENA_NEW(arena, float, (size_t)taps->count);
        if (!taps->weights)
            return NULL;
        for (int k = 0; k < taps->count; k++) {
            taps->weights[k] = filter_weight(filter, fabs(taps->first + k + 0.5 - centre) / width);
            total += taps->weights[k];
        }
        for (int k = 0; k < taps->count; k++)
            taps->weights[k] /= total;
    }
    return all;
}

static void blend_rows(const struct picture *picture, struct filter_taps rows, int channels,
                       float *scratch, float *blend)
{
    size_t length = (size_t)picture->width * (size_t)channels;
    memset(blend, 0, length * sizeof *blend);
    for (int k = 0; k < rows.count; k++) {
        if (rows.weights[k] == 0)
            continue;
        picture_read_row(picture, rows.first + k, channels, scratch);
        for (size_t i = 0; i < length; i++)
            blend[i] += rows.weights[k] * scratch[i];
    }
}

static void blend_columns(const float *row, struct filter_taps columns, int channels, float *pixel)
{
    for (int c = 0; c < channels; c++) {
        float sum = 0;
        for (int k = 0; k < columns.count; k++)
            sum += columns.weights[k] * row[(columns.first + k) * channels + c];
        pixel[c] = MIN(MAX(sum, 0), 1); /* The cubic overshoots at edges. */
    }
}

bool resample(const struct picture *picture, const struct resampling *resampling, pixel_sink *sink,
              void *context)
{
    struct arena arena = {0};
    size_t length = (size_t)picture->width * (size_t)resampling->channels;
    float *scratch = ARENA_NEW(&arena, float, length), *row = ARENA_NEW(&arena, float, length);
    struct filter_taps *columns =
        taps_along(picture->width, resampling->x, resampling->filter, &arena);
    struct filter_taps *rows =
        taps_along(picture->height, resampling->y, resampling->filter, &arena);
    bool allocated = scratch && row && columns && rows;
    for (int y = 0; allocated && y < resampling->y.count; y++) {
        blend_rows(picture, rows[y], resampling->channels, scratch, row);
        for (int x = 0; x < resampling->x.count; x++) {
            float pixel[MAX_CHANNELS];
            blend_columns(row, columns[x], resampling->channels, pixel);
            sink(context, x, y, pixel);
        }
    }
    arena_free(&arena);
    return allocated;
}
