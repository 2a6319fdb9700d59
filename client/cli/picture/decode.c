#include "client/cli/picture/decode.h"

#include <endian.h>
#include <png.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <webp/decode.h>
#include <webp/demux.h>

/* These need stdio.h first, and this order. */
#include <jpeglib.h>

#include <jerror.h>

enum {
    MAX_MEGAPIXELS = 250,
    MAX_JPEG_SCANS = 500, /* Each costs a pass over the picture, and encoders write about ten. */
    EXIF_ORIENTATION = 0x112,
    EXIF_ENTRY_SIZE = 12,
};

#define CUT_SHORT "it is cut short"

struct byte_view {
    const uint8_t *bytes;
    size_t size;
};

struct picture_reader {
    struct byte_view file;
    struct picture *picture;
    struct error *error;
    jmp_buf failed; /* For libjpeg. */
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

static bool damaged(struct picture_reader *reader, const char *what)
{
    return error_set(reader->error, STATUS_INVALID_ARGUMENT, "the picture is damaged: %s", what);
}

/* Metadata that cannot be read leaves the picture as it is stored, as it does in viewers. */
static struct orientation exif_orientation(struct byte_view exif)
{
    static const struct orientation by_value[] = {
        [2] = {false, true, false}, [3] = {false, true, true}, [4] = {false, false, true},
        [5] = {true, false, false}, [6] = {true, true, false}, [7] = {true, true, true},
        [8] = {true, false, true},
    };
    if (has_text(exif, 0, "Exif") && exif.size >= 6)
        exif = (struct byte_view){exif.bytes + 6, exif.size - 6};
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

static size_t row_bytes(const struct picture *picture)
{
    return (size_t)picture->width * (size_t)picture->channels * (picture->has_16_bits ? 2 : 1);
}

static uint8_t *row_at(const struct picture *picture, size_t y)
{
    return (uint8_t *)picture->pixels + y * row_bytes(picture);
}

static bool allocate(struct picture_reader *reader, uint32_t width, uint32_t height, int channels)
{
    if ((double)width * height > MAX_MEGAPIXELS * 1e6)
        return error_set(reader->error, STATUS_TOO_LARGE,
                         "%ux%u pixels are over the limit of %d million", width, height,
                         MAX_MEGAPIXELS);
    struct picture *picture = reader->picture;
    picture->width = (int)width;
    picture->height = (int)height;
    picture->channels = channels;
    picture->pixels = calloc(height, row_bytes(picture));
    return picture->pixels || error_no_memory(reader->error);
}

/* ---- JPEG ---- */

static void on_jpeg_error(j_common_ptr jpeg)
{
    struct picture_reader *reader = jpeg->client_data;
    char message[JMSG_LENGTH_MAX];
    jpeg->err->format_message(jpeg, message);
    if (jpeg->err->msg_code == JWRN_JPEG_EOF)
        damaged(reader, CUT_SHORT);
    else
        error_set(reader->error, STATUS_INVALID_ARGUMENT, "the picture cannot be decoded (%s)",
                  message);
    longjmp(reader->failed, 1);
}

/* After these the library would make up pixels. Cameras cause other warnings, which do no harm. */
static void on_jpeg_message(j_common_ptr jpeg, int level)
{
    int code = jpeg->err->msg_code;
    if (level < 0 && (code == JWRN_JPEG_EOF || code == JWRN_HIT_MARKER ||
                      code == JWRN_HUFF_BAD_CODE || code == JWRN_MUST_RESYNC))
        on_jpeg_error(jpeg);
}

static void on_jpeg_progress(j_common_ptr jpeg)
{
    struct picture_reader *reader = jpeg->client_data;
    if (((j_decompress_ptr)jpeg)->input_scan_number > MAX_JPEG_SCANS) {
        damaged(reader, "it has too many scans");
        longjmp(reader->failed, 1);
    }
}

/* Inks are stored inverted, as Photoshop writes them. */
static void inks_to_rgb(struct picture *picture)
{
    uint8_t *bytes = picture->pixels;
    for (size_t i = 0; i < (size_t)picture->width * (size_t)picture->height; i++) {
        int black = bytes[4 * i + 3];
        for (size_t c = 0; c < 3; c++)
            bytes[3 * i + c] = (uint8_t)((bytes[4 * i + c] * black + UINT8_MAX / 2) / UINT8_MAX);
    }
    picture->channels = 3;
}

static bool read_jpeg(struct picture_reader *reader, j_decompress_ptr jpeg,
                      struct jpeg_progress_mgr *progress)
{
    if (setjmp(reader->failed))
        return false;
    struct picture *picture = reader->picture;
    jpeg_create_decompress(jpeg);
    jpeg->progress = progress;
    jpeg_mem_src(jpeg, reader->file.bytes, reader->file.size);
    jpeg_save_markers(jpeg, JPEG_APP0 + 1, UINT16_MAX);
    jpeg_read_header(jpeg, TRUE);
    for (jpeg_saved_marker_ptr marker = jpeg->marker_list; marker; marker = marker->next) {
        struct byte_view content = {marker->data, marker->data_length};
        if (has_text(content, 0, "Exif")) {
            picture->orientation = exif_orientation(content);
            break;
        }
    }
    if (jpeg->out_color_space == JCS_UNKNOWN)
        return damaged(reader, "it is not grey, RGB or CMYK");
    if (!allocate(reader, jpeg->image_width, jpeg->image_height, jpeg->num_components))
        return false;
    jpeg_start_decompress(jpeg);
    while (jpeg->output_scanline < jpeg->output_height)
        jpeg_read_scanlines(jpeg, &(JSAMPROW){row_at(picture, jpeg->output_scanline)}, 1);
    if (jpeg->out_color_space == JCS_CMYK)
        inks_to_rgb(picture);
    return jpeg_finish_decompress(jpeg);
}

static bool decode_jpeg(struct picture_reader *reader)
{
    struct jpeg_error_mgr errors;
    struct jpeg_progress_mgr progress = {on_jpeg_progress};
    struct jpeg_decompress_struct jpeg = {.err = jpeg_std_error(&errors), .client_data = reader};
    errors.error_exit = on_jpeg_error;
    errors.emit_message = on_jpeg_message;
    bool read = read_jpeg(reader, &jpeg, &progress);
    jpeg_destroy_decompress(&jpeg);
    return read;
}

/* ---- PNG ---- */

static void on_png_error(png_structp png, const char *message)
{
    damaged(png_get_error_ptr(png), message);
    png_longjmp(png, 1);
}

/* They are about chunks that the pixels do not depend on. */
static void on_png_warning(png_structp png, const char *message)
{
    (void)png;
    (void)message;
}

static void feed_png(png_structp png, uint8_t *bytes, size_t size)
{
    struct byte_view *rest = png_get_io_ptr(png);
    if (size > rest->size)
        png_error(png, CUT_SHORT);
    memcpy(bytes, rest->bytes, size);
    *rest = (struct byte_view){rest->bytes + size, rest->size - size};
}

static bool read_png(struct picture_reader *reader, png_structp png, png_infop info)
{
    if (setjmp(png_jmpbuf(png)))
        return false;
    struct picture *picture = reader->picture;
    png_set_read_fn(png, &reader->file, feed_png);
    png_read_info(png, info);
    png_set_expand(png);
    if (BYTE_ORDER == LITTLE_ENDIAN)
        png_set_swap(png);
    int passes = png_set_interlace_handling(png);
    png_read_update_info(png, info);
    picture->has_16_bits = png_get_bit_depth(png, info) == 16;
    if (!allocate(reader, png_get_image_width(png, info), png_get_image_height(png, info),
                  png_get_channels(png, info)))
        return false;
    for (int i = 0; i < passes * picture->height; i++)
        png_read_row(png, row_at(picture, (size_t)(i % picture->height)), NULL);
    png_read_end(png, info);
    png_uint_32 size;
    png_bytep exif;
    if (png_get_eXIf_1(png, info, &size, &exif))
        picture->orientation = exif_orientation((struct byte_view){exif, size});
    return true;
}

static bool decode_png(struct picture_reader *reader)
{
    png_structp png =
        png_create_read_struct(PNG_LIBPNG_VER_STRING, reader, on_png_error, on_png_warning);
    png_infop info = png_create_info_struct(png);
    bool read = info ? read_png(reader, png, info) : error_no_memory(reader->error);
    png_destroy_read_struct(&png, &info, NULL);
    return read;
}

/* ---- WebP ---- */

/* The decoder of animations also takes still pictures, as one frame. */
static bool decode_webp(struct picture_reader *reader)
{
    struct picture *picture = reader->picture;
    WebPData file = {reader->file.bytes, reader->file.size};
    int width, height, time;
    if (number_in(reader->file, 4, 4, false) > file.size - 8)
        return damaged(reader, CUT_SHORT);
    if (!WebPGetInfo(file.bytes, file.size, &width, &height))
        return damaged(reader, "its header is wrong");
    if (!allocate(reader, (uint32_t)width, (uint32_t)height, 4))
        return false;
    WebPAnimDecoder *webp = WebPAnimDecoderNew(&file, NULL);
    WebPAnimInfo info;
    uint8_t *frame;
    bool read = webp && WebPAnimDecoderGetInfo(webp, &info) &&
                info.canvas_width == (uint32_t)width && info.canvas_height == (uint32_t)height &&
                WebPAnimDecoderGetNext(webp, &frame, &time);
    if (read)
        memcpy(picture->pixels, frame, (size_t)height * row_bytes(picture));
    WebPChunkIterator exif;
    if (read && WebPDemuxGetChunk(WebPAnimDecoderGetDemuxer(webp), "EXIF", 1, &exif)) {
        picture->orientation =
            exif_orientation((struct byte_view){exif.chunk.bytes, exif.chunk.size});
        WebPDemuxReleaseChunkIterator(&exif);
    }
    WebPAnimDecoderDelete(webp);
    return read || damaged(reader, "libwebp cannot decode it");
}

/* Those without a decoder are known only so as to be named. They often hide behind ".jpg". */
static const struct picture_format {
    const char *name;
    size_t offset;
    const char *magic;
    bool (*decode)(struct picture_reader *reader);
    const char *converter;
} formats[] = {
    {"JPEG", 0, "\xff\xd8\xff", decode_jpeg},
    {"PNG", 0, "\x89PNG", decode_png},
    {"WebP", 8, "WEBP", decode_webp},
    {"HEIC", 4, "ftyphe", .converter = "heif-convert"},
    {"HEIF", 4, "ftypmif1", .converter = "heif-convert"},
    {"AVIF", 4, "ftypavi", .converter = "avifdec"},
    {"GIF", 0, "GIF8", .converter = "magick"},
    {"TIFF", 0, "II*", .converter = "magick"},
    {"BMP", 0, "BM", .converter = "magick"},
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

bool picture_decode(const void *file, size_t size, struct picture *picture, struct error *error)
{
    struct picture_reader reader = {{file, size}, picture, error};
    const struct picture_format *format = format_of(reader.file);
    if (!format)
        return error_set(error, STATUS_INVALID_ARGUMENT, "%s",
                         size ? "this is not a JPEG, PNG or WebP picture" : "the file is empty");
    if (!format->decode)
        return error_set(error, STATUS_UNSUPPORTED,
                         "the picture's format is %s; convert it with `%s FILE picture.png`",
                         format->name, format->converter);
    return format->decode(&reader);
}
