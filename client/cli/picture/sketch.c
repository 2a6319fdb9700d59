#include "client/cli/picture/sketch.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <png.h>

#include "client/cli/picture/decode.h"
#include "client/cli/picture/preprocess.h"

enum {
    GLYPH_WIDTH = 3,
    GLYPH_HEIGHT = 5,
    PIXELS_PER_DOT = 320, /* Of the picture's longer side. */
};

/* Each octal digit is a row of dots, from the top. */
static const uint16_t glyphs[128] = {
    ['0'] = 075557, ['1'] = 026227, ['2'] = 071747, ['3'] = 071317, ['4'] = 055711, ['5'] = 074717,
    ['6'] = 074757, ['7'] = 071122, ['8'] = 075757, ['9'] = 075717, ['A'] = 025755, ['B'] = 065656,
    ['C'] = 034443, ['D'] = 065556, ['E'] = 074647, ['F'] = 074644, ['G'] = 034553, ['H'] = 055755,
    ['I'] = 072227, ['J'] = 011152, ['K'] = 055655, ['L'] = 044447, ['M'] = 057755, ['N'] = 065555,
    ['O'] = 025552, ['P'] = 065644, ['Q'] = 025563, ['R'] = 065655, ['S'] = 034216, ['T'] = 072222,
    ['U'] = 055557, ['V'] = 055552, ['W'] = 055775, ['X'] = 055255, ['Y'] = 055222, ['Z'] = 071247,
    ['%'] = 051245, ['-'] = 000700, ['_'] = 000007, ['.'] = 000002,
};

struct colour {
    uint8_t levels[3];
};

struct sketch {
    struct colour *pixels;
    int width, height, dot;
};

static void fill(const struct sketch *sketch, int left, int top, int width, int height,
                 struct colour colour)
{
    for (int y = MAX(top, 0); y < MIN(top + height, sketch->height); y++) {
        for (int x = MAX(left, 0); x < MIN(left + width, sketch->width); x++)
            sketch->pixels[(size_t)y * (size_t)sketch->width + (size_t)x] = colour;
    }
}

static void draw_text(const struct sketch *sketch, int x, int y, const char *text,
                      struct colour ground)
{
    int dot = sketch->dot;
    for (; *text; text++, x += (GLYPH_WIDTH + 1) * dot) {
        unsigned glyph = isascii(*text) ? glyphs[toupper(*text)] : 0;
        fill(sketch, x, y, (GLYPH_WIDTH + 2) * dot, (GLYPH_HEIGHT + 2) * dot, ground);
        for (int i = 0; i < GLYPH_WIDTH * GLYPH_HEIGHT; i++) {
            if (glyph >> (unsigned)i & 1U)
                fill(sketch, x + (GLYPH_WIDTH - i % GLYPH_WIDTH) * dot,
                     y + (GLYPH_HEIGHT - i / GLYPH_WIDTH) * dot, dot, dot, (struct colour){0});
        }
    }
}

static void draw_box(const struct sketch *sketch, const struct box *box)
{
    static const struct colour colours[] = {{{0, 255, 0}},     {{255, 255, 0}}, {{0, 255, 255}},
                                            {{255, 128, 255}}, {{255, 160, 0}}, {{255, 255, 255}}};
    struct colour colour = colours[(uint64_t)box->class % COUNT_OF(colours)];
    int left = (int)lround(box->left), width = (int)lround(box->right) - left;
    int top = (int)lround(box->top), height = (int)lround(box->bottom) - top, dot = sketch->dot;
    fill(sketch, left, top, width, dot, colour);
    fill(sketch, left, top + height - dot, width, dot, colour);
    fill(sketch, left, top, dot, height, colour);
    fill(sketch, left + width - dot, top, dot, height, colour);
    char text[64];
    if (box->label)
        snprintf(text, sizeof text, "%.40s %.0f%%", box->label, 100 * box->score);
    else
        snprintf(text, sizeof text, "%" PRId64 " %.0f%%", box->class, 100 * box->score);
    draw_text(sketch, left, MAX(top - (GLYPH_HEIGHT + 2) * dot, 0), text, colour);
}

static void copy_upright(const struct sketch *sketch, const struct picture *picture, float *row)
{
    struct orientation turn = picture->orientation;
    for (int stored_y = 0; stored_y < picture->height; stored_y++) {
        picture_read_row(picture, stored_y, 3, row);
        for (int stored_x = 0; stored_x < picture->width; stored_x++) {
            int x = turn.swaps_axes ? stored_y : stored_x,
                y = turn.swaps_axes ? stored_x : stored_y;
            struct colour colour;
            for (int c = 0; c < 3; c++)
                colour.levels[c] = (uint8_t)lroundf(row[3 * stored_x + c] * UINT8_MAX);
            fill(sketch, turn.reverses_x ? sketch->width - 1 - x : x,
                 turn.reverses_y ? sketch->height - 1 - y : y, 1, 1, colour);
        }
    }
}

static bool save(struct cli *cli, const struct sketch *sketch, const char *path)
{
    png_image image = {.version = PNG_IMAGE_VERSION,
                       .width = (png_uint_32)sketch->width,
                       .height = (png_uint_32)sketch->height,
                       .format = PNG_FORMAT_RGB,
                       .flags = PNG_IMAGE_FLAG_FAST};
    return png_image_write_to_file(&image, path, 0, sketch->pixels, 0, NULL) ||
           error_set(&cli->error, STATUS_INVALID_ARGUMENT, "%s: %s", path, image.message);
}

bool sketch_save(struct cli *cli, const struct box *boxes, size_t count, const char *path)
{
    const struct placement *placement = cli->placement;
    __attribute__((cleanup(picture_free))) struct picture picture = {0};
    if (!picture_decode(placement->file.bytes, placement->file.size, &picture, &cli->error))
        return false;
    struct sketch sketch = {.width = placement->x.size, .height = placement->y.size};
    sketch.dot = 1 + MAX(sketch.width, sketch.height) / PIXELS_PER_DOT;
    sketch.pixels = CLI_NEW(cli, struct colour, (size_t)sketch.width * (size_t)sketch.height);
    copy_upright(&sketch, &picture, CLI_NEW(cli, float, 3 * (size_t)picture.width));
    while (count > 0)
        draw_box(&sketch, &boxes[--count]);
    return save(cli, &sketch, path);
}
