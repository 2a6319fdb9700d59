/*
 * Classifies a JPEG or PNG picture with an ImageNet model that takes float32 [1, 3, 224, 224].
 *
 *     cc classify.c -o classify $(pkg-config --cflags --libs tkclient libjpeg libpng)
 *     tkctl load resnet18.onnx
 *     ./classify resnet18 cat.jpg
 */
#include <png.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tkclient.h>

#include <jpeglib.h> /* After stdio.h. */

enum {
    SIDE = 224,
    CHANNELS = 3
};

typedef float planes[CHANNELS][SIDE][SIDE];

/* Both give rows of RGB to be freed, or NULL. */
static unsigned char *decode_png(FILE *file, size_t *width, size_t *height)
{
    png_image png = {.version = PNG_IMAGE_VERSION};
    if (!png_image_begin_read_from_stdio(&png, file))
        return NULL;
    png.format = PNG_FORMAT_RGB;
    *width = png.width;
    *height = png.height;
    unsigned char *pixels = calloc(*height, *width * CHANNELS);
    if (pixels && png_image_finish_read(&png, NULL, pixels, 0, NULL))
        return pixels;
    png_image_free(&png);
    free(pixels);
    return NULL;
}

/* On an error, libjpeg prints it and exits. */
static unsigned char *decode_jpeg(FILE *file, size_t *width, size_t *height)
{
    struct jpeg_error_mgr errors;
    struct jpeg_decompress_struct jpeg = {.err = jpeg_std_error(&errors)};
    jpeg_create_decompress(&jpeg);
    jpeg_stdio_src(&jpeg, file);
    jpeg_read_header(&jpeg, TRUE);
    jpeg.out_color_space = JCS_RGB;
    jpeg_start_decompress(&jpeg);
    *width = jpeg.output_width;
    *height = jpeg.output_height;
    unsigned char *pixels = calloc(*height, *width * CHANNELS);
    for (size_t y = 0; pixels && y < *height; y++)
        jpeg_read_scanlines(&jpeg, &(JSAMPROW){pixels + y * *width * CHANNELS}, 1);
    jpeg_destroy_decompress(&jpeg);
    return pixels;
}

/* The mean of one channel over a square of the picture, from 0 to 1. */
static float square_mean(const unsigned char *corner, size_t width, size_t side)
{
    float sum = 0;
    for (size_t y = 0; y < side; y++) {
        for (size_t x = 0; x < side; x++)
            sum += corner[(y * width + x) * CHANNELS];
    }
    return sum / (float)(side * side) / 255;
}

/* Scales the picture's middle square to the model's size, with ImageNet's normalisation. */
static bool read_picture(const char *path, planes input)
{
    static const float mean[] = {0.485F, 0.456F, 0.406F}, std[] = {0.229F, 0.224F, 0.225F};
    FILE *file = fopen(path, "rb");
    if (!file) {
        perror(path);
        return false;
    }
    size_t width, height;
    bool is_jpeg = ungetc(getc(file), file) == 0xff;
    unsigned char *pixels = (is_jpeg ? decode_jpeg : decode_png)(file, &width, &height);
    fclose(file);
    if (!pixels) {
        fprintf(stderr, "classify: %s cannot be read as JPEG or PNG\n", path);
        return false;
    }
    size_t crop = width < height ? width : height, step = crop > SIDE ? crop / SIDE : 1;
    for (size_t y = 0; y < SIDE; y++) {
        for (size_t x = 0; x < SIDE; x++) {
            size_t top = (height - crop) / 2 + y * crop / SIDE;
            size_t left = (width - crop) / 2 + x * crop / SIDE;
            const unsigned char *corner = pixels + (top * width + left) * CHANNELS;
            for (size_t c = 0; c < CHANNELS; c++)
                input[c][y][x] = (square_mean(corner + c, width, step) - mean[c]) / std[c];
        }
    }
    free(pixels);
    return true;
}

/* The name of the model's first input, from the reply to "model.list". NULL if it is not there. */
static const char *input_name(const tk_reply *list, const char *model)
{
    const tk_value *models = tk_get(tk_result(list), "models");
    for (size_t i = 0; i < tk_length(models); i++) {
        if (strcmp(tk_string(tk_get(tk_at(models, i), "model")), model) == 0)
            return tk_string(tk_get(tk_at(tk_get(tk_at(models, i), "inputs"), 0), "name"));
    }
    return NULL;
}

static tk_reply *infer(tk_client *client, const char *model, planes input)
{
    tk_request *request = tk_method("model.list");
    tk_reply *list = tk_call(client, request);
    tk_request_free(request);

    /* If the daemon or the model is missing, this call's reply says so. */
    const char *name = input_name(list, model);
    request = tk_infer(model);
    tk_input(request, name ? name : "input", TK_FLOAT32, 4, (int64_t[]){1, CHANNELS, SIDE, SIDE},
             input);
    tk_reply *reply = tk_call(client, request);
    tk_request_free(request);
    tk_reply_free(list);
    return reply;
}

static bool print_best_class(const tk_reply *reply)
{
    const tk_tensor *output = tk_output(reply, 0);
    if (tk_reply_status(reply) != TK_OK) {
        fprintf(stderr, "classify: %s\n", tk_reply_error(reply));
        return false;
    }
    if (tk_tensor_dtype(output) != TK_FLOAT32 || tk_tensor_count(output) == 0) {
        fputs("classify: the model does not give float32 scores\n", stderr);
        return false;
    }
    const float *scores = tk_tensor_data(output);
    size_t best = 0;
    for (size_t i = 1; i < tk_tensor_count(output); i++)
        best = scores[i] > scores[best] ? i : best;
    printf("class %zu, score %.2f\n", best, scores[best]);
    return true;
}

int main(int argc, char **argv)
{
    static planes input;
    if (argc != 3) {
        fputs("usage: classify MODEL PICTURE\n", stderr);
        return 2;
    }
    if (!read_picture(argv[2], input))
        return 1;
    tk_client *client = tk_open(NULL);
    tk_reply *reply = infer(client, argv[1], input);
    bool succeeded = print_best_class(reply);
    tk_reply_free(reply);
    tk_close(client);
    return !succeeded;
}
