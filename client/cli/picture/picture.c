#include "client/cli/picture/picture.h"

#include <stdint.h>
#include <stdlib.h>

void picture_free(struct picture *picture)
{
    free(picture->pixels);
}

static float sample(const struct picture *picture, size_t index)
{
    if (picture->has_16_bits)
        return (float)((const uint16_t *)picture->pixels)[index] / UINT16_MAX;
    return (float)((const uint8_t *)picture->pixels)[index] / UINT8_MAX;
}

void picture_read_row(const struct picture *picture, int y, int channels, float *row)
{
    size_t stored = (size_t)picture->channels;
    bool has_colour = stored >= 3, has_alpha = stored % 2 == 0;
    size_t at = (size_t)y * (size_t)picture->width * stored;
    if (picture->channels == channels) {
        for (size_t i = 0; i < (size_t)picture->width * stored; i++)
            row[i] = sample(picture, at + i);
        return;
    }
    for (int x = 0; x < picture->width; x++, at += stored, row += channels) {
        float alpha = has_alpha ? sample(picture, at + stored - 1) : 1;
        float opacity = channels == MAX_CHANNELS ? 1 : alpha;
        float pixel[MAX_CHANNELS] = {[3] = alpha};
        for (size_t c = 0; c < 3; c++)
            pixel[c] = sample(picture, at + (has_colour ? c : 0)) * opacity + (1 - opacity);
        if (channels == 1 && has_colour) /* The luma of ITU-R BT.601. */
            pixel[0] = 0.299F * pixel[0] + 0.587F * pixel[1] + 0.114F * pixel[2];
        for (int c = 0; c < channels; c++)
            row[c] = pixel[c];
    }
}
