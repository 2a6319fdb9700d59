/*
 * stb_image decodes. It ignores EXIF, checksums and a missing end, so the file's segments are
 * surveyed first, which also gives the size before anything is allocated.
 */
#include "client/cli/picture/picture.h"

#include <limits.h>
#include <stb/stb_image.h>
#include <stdint.h>
#include <string.h>

enum {
    MAX_MEGAPIXELS = 250,
    EXIF_ORIENTATION = 0x112,
    EXIF_ENTRY_SIZE = 12,
    PNG_CHUNK_OVERHEAD = 12,
};

enum jpeg_marker {
    JPEG_BASELINE = 0xc0,
    JPEG_PROGRESSIVE = 0xc2,
    JPEG_HUFFMAN_TABLES = 0xc4,
    JPEG_LAST_FRAME_KIND = 0xcf,
    JPEG_SCAN = 0xda,
    JPEG_EXIF = 0xe1,
    JPEG_FILL = 0xff,
};

struct byte_view {
    const uint8_t *bytes;
    size_t size;
};

struct survey {
    uint32_t width, height;
    struct byte_view exif;
};

/* Past the end of the span there are zeros. */
static uint32_t number_in(struct byte_view span, size_t offset, size_t size, bool big_endian)
{
    uint32_t number = 0;
    for (size_t i = 0; i < size && offset + size <= span.size; i++)
        number = number << 8U | span.bytes[offset + (big_endian ? i : size - 1 - i)];
    return number;
}

static bool has_text(struct byte_view span, size_t offset, const char *text)
{
    return offset + strlen(text) <= span.size &&
           memcmp(span.bytes + offset, text, strlen(text)) == 0;
}

static bool damaged(struct error *error, const char *what)
{
    return error_set(error, STATUS_INVALID_ARGUMENT, "the picture is damaged: %s", what);
}

/* Metadata that cannot be read leaves the picture as it is stored, as it does in viewers. */
static struct orientation exif_orientation(struct byte_view exif)
{
    static const struct orientation by_value[] = {
        [2] = {false, true, false}, [3] = {false, true, true}, [4] = {false, false, true},
        [5] = {true, false, false}, [6] = {true, true, false}, [7] = {true, true, true},
        [8] = {true, false, true},
    };
    bool big_endian = has_text(exif, 0, "MM");
    size_t directory = number_in(exif, 4, 4, big_endian);
    for (size_t i = 0; i < number_in(exif, directory, 2, big_endian); i++) {
        size_t entry = directory + 2 + i * EXIF_ENTRY_SIZE;
        uint32_t value = number_in(exif, entry + 8, 2, big_endian);
        if (number_in(exif, entry, 2, big_endian) == EXIF_ORIENTATION && value < COUNT_OF(by_value))
            return by_value[value];
    }
    return (struct orientation){0};
}

static bool survey_jpeg(struct byte_view file, struct survey *survey, struct error *error)
{
    for (size_t at = 2; at + 4 <= file.size;) {
        int marker = file.bytes[at + 1];
        if (file.bytes[at] != JPEG_FILL || marker == JPEG_FILL) {
            at++;
            continue;
        }
        size_t end = at + 2 + MAX(number_in(file, at + 2, 2, true), 2);
        if (end > file.size)
            break;
        struct byte_view content = {file.bytes + at + 4, end - at - 4};
        if (marker == JPEG_SCAN && memmem(file.bytes + end, file.size - end, "\xff\xd9", 2))
            return true;
        if (marker == JPEG_SCAN)
            break;
        if (marker == JPEG_EXIF && has_text(content, 0, "Exif") && content.size > 6)
            survey->exif = (struct byte_view){content.bytes + 6, content.size - 6};
        if (marker >= JPEG_BASELINE && marker <= JPEG_LAST_FRAME_KIND &&
            marker != JPEG_HUFFMAN_TABLES) {
            if (marker > JPEG_PROGRESSIVE || number_in(content, 0, 1, true) != 8)
                return error_set(error, STATUS_UNSUPPORTED,
                                 "this JPEG is lossless, arithmetic-coded or over 8 bits deep; "
                                 "convert it to PNG");
            survey->height = number_in(content, 1, 2, true);
            survey->width = number_in(content, 3, 2, true);
        }
        at = end;
    }
    return damaged(error, "it is cut short");
}

static uint32_t png_checksum(const uint8_t *bytes, size_t size)
{
    static uint32_t of_byte[UINT8_MAX + 1];
    for (uint32_t byte = 1; !of_byte[UINT8_MAX]; byte++) {
        of_byte[byte] = byte;
        for (int bit = 0; bit < 8; bit++)
            of_byte[byte] = of_byte[byte] >> 1U ^ (0xedb88320U & -(of_byte[byte] & 1U));
    }
    uint32_t crc = UINT32_MAX;
    for (size_t i = 0; i < size; i++)
        crc = crc >> 8U ^ of_byte[(uint8_t)crc ^ bytes[i]];
    return ~crc;
}

static bool survey_png(struct byte_view file, struct survey *survey, struct error *error)
{
    for (size_t at = 8; at + PNG_CHUNK_OVERHEAD <= file.size;) {
        struct byte_view content = {file.bytes + at + 8, number_in(file, at, 4, true)};
        if (content.size > file.size - at - PNG_CHUNK_OVERHEAD)
            break;
        /* Chunks that the pixels depend on start with a capital. */
        bool is_critical = file.bytes[at + 4] < 'a';
        if (is_critical && png_checksum(file.bytes + at + 4, content.size + 4) !=
                               number_in(file, at + 8 + content.size, 4, true))
            return damaged(error, "a checksum is wrong");
        if (has_text(file, at + 4, "IEND"))
            return true;
        if (has_text(file, at + 4, "eXIf"))
            survey->exif = content;
        if (has_text(file, at + 4, "IHDR")) {
            survey->width = number_in(content, 0, 4, true);
            survey->height = number_in(content, 4, 4, true);
        }
        at += content.size + PNG_CHUNK_OVERHEAD;
    }
    return damaged(error, "it is cut short");
}

/* Those without a survey are known only so as to be named. They often hide behind ".jpg". */
static const struct picture_format {
    const char *name;
    size_t offset;
    const char *magic;
    bool (*survey)(struct byte_view file, struct survey *survey, struct error *error);
} formats[] = {
    {"JPEG", 0, "\xff\xd8\xff", survey_jpeg},
    {"PNG", 0, "\x89PNG", survey_png},
    {"WebP", 8, "WEBP"},
    {"HEIC", 4, "ftyphei"},
    {"AVIF", 4, "ftypavi"},
    {"GIF", 0, "GIF8"},
    {"TIFF", 0, "II*"},
    {"BMP", 0, "BM"},
};

static const struct picture_format *format_of(struct byte_view file)
{
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        if (has_text(file, formats[i].offset, formats[i].magic))
            return &formats[i];
    }
    return NULL;
}

bool picture_has_magic(const void *file, size_t size)
{
    return format_of((struct byte_view){file, size}) != NULL;
}

static bool survey_file(struct byte_view file, struct survey *survey, struct error *error)
{
    const struct picture_format *format = format_of(file);
    if (!format)
        return error_set(error, STATUS_INVALID_ARGUMENT, "%s",
                         file.size ? "this is not a JPEG or PNG picture" : "the file is empty");
    if (!format->survey)
        return error_set(error, STATUS_UNSUPPORTED,
                         "the picture's format is %s; convert it to JPEG or PNG", format->name);
    if (!format->survey(file, survey, error))
        return false;
    return (double)survey->width * survey->height <= MAX_MEGAPIXELS * 1e6 ||
           error_set(error, STATUS_TOO_LARGE, "%ux%u pixels are over the limit of %d million",
                     survey->width, survey->height, MAX_MEGAPIXELS);
}

bool picture_decode(const void *file, size_t size, struct picture *picture, struct error *error)
{
    struct survey survey = {0};
    if (!survey_file((struct byte_view){file, size}, &survey, error))
        return false;
    int length = (int)MIN(size, INT_MAX);
    int *width = &picture->width, *height = &picture->height, *channels = &picture->channels;
    picture->orientation = exif_orientation(survey.exif);
    picture->has_16_bits = stbi_is_16_bit_from_memory(file, length);
    if (picture->has_16_bits)
        picture->pixels = stbi_load_16_from_memory(file, length, width, height, channels, 0);
    else
        picture->pixels = stbi_load_from_memory(file, length, width, height, channels, 0);
    return picture->pixels ||
           error_set(error, STATUS_INVALID_ARGUMENT, "the picture cannot be decoded (%s)",
                     stbi_failure_reason());
}

void picture_free(struct picture *picture)
{
    stbi_image_free(picture->pixels);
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
