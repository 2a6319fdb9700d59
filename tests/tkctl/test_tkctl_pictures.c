/* Pictures as a model's input. tests/python/client/test_tkctl_files.py holds their pixels to
 * Pillow's. */
#include <stb/stb_image_write.h>

#include "support/client/tkctl.h"
#include "support/daemon/tkd.h"
#include "support/onnx/model.h"

/* Two pixels side by side, as a.png, and a few more as a.jpg. */
static void start(void)
{
    tkctl_setup(shared_tkd.socket);
    ck_assert(stbi_write_png("a.png", 2, 1, 3, (uint8_t[]){255, 0, 51, 0, 102, 255}, 0));
    ck_assert(stbi_write_jpg("a.jpg", 8, 8, 3, (uint8_t[8 * 8 * 3]){200}, 90));
}

/* m.onnx gives back its input. */
static void save_model(enum dtype dtype, const char *shape)
{
    struct pb *graph = pb_new();
    model_add_input(graph, "x", dtype, shape);
    model_add_node(graph, "y = Identity(x)", NULL);
    model_add_output(graph, "y", dtype, NULL);
    tkctl_save_model("m.onnx", graph);
}

static const struct {
    enum dtype dtype;
    const char *shape, *flags, *expected;
} inputs[] = {
    {DTYPE_UINT8, "[n, 3, h, w]", "", "[[[[255, 0]], [[0, 102]], [[51, 255]]]]"},
    {DTYPE_UINT8, NULL, "", "[[[[255, 0]], [[0, 102]], [[51, 255]]]]"},
    {DTYPE_UINT8, "[1, h, w, 3]", "", "[[[[255, 0, 51], [0, 102, 255]]]]"},
    {DTYPE_UINT8, "[n, h, w, c]", "--layout NHWC --bgr", "[[[[51, 0, 255], [255, 102, 0]]]]"},
    {DTYPE_UINT8, "[h, w, 4]", "", "[[[255, 0, 51, 255], [0, 102, 255, 255]]]"},
    {DTYPE_UINT8, "[3, 1, 2]", "", "[[[255, 0]], [[0, 102]], [[51, 255]]]"},
    {DTYPE_UINT8, "[n, 1, 2]", "", "[[[82, 89]]]"},
    {DTYPE_UINT8, "[n, 1, 2, w]", "", "[[[[82, 84, 87, 89], [82, 84, 87, 89]]]]"},
    {DTYPE_UINT8, "[n, 1, h, w]", "--dim w=2 --dim h=3 --fit pad",
     "[[[[114, 114], [82, 89], [114, 114]]]]"},
    {DTYPE_UINT8, "[2, 2]", "--fit stretch", "[[82, 89], [82, 89]]"},
    {DTYPE_UINT8, "[n, 4]", "--fit stretch", "[[82, 89, 82, 89]]"},
    {DTYPE_UINT8, "[n, 6]", "--size 2x1", "[[255, 0, 51, 0, 102, 255]]"},
    {DTYPE_INT8, "[h, w, 3]", "", "[[[127, -128, -77], [-128, -26, 127]]]"},
    {DTYPE_FLOAT16, "[h, w, 3]", "--range 0,255", "[[[255, 0, 51], [0, 102, 255]]]"},
    {DTYPE_FLOAT32, "[h, w, 3]", "--range -1,1", "[[[1, -1, -0.6], [-1, -0.2, 1]]]"},
    {DTYPE_FLOAT32, "[h, w, 3]", "--mean 0.5 --std 0.5", "[[[1, -1, -0.6], [-1, -0.2, 1]]]"},
    {DTYPE_FLOAT32, "[h, w, 3]", "--bgr --range 0,255 --mean '[1, 2, 5]' --std 1,2,5",
     "[[[50, -1, 50], [254, 50, -1]]]"},
    {DTYPE_FLOAT32, "[h, w, 3]", "--normalize imagenet",
     "[[[2.24891, -2.03571, -0.91556], [-2.11790, -0.25, 2.64]]]"},
    {DTYPE_FLOAT32, "[h, w, 3]", "--normalize imagenet --bgr",
     "[[[-0.91556, -2.03571, 2.24891], [2.64, -0.25, -2.11790]]]"},
    {DTYPE_FLOAT32, "[h, w, 3]", "--normalize clip",
     "[[[1.93034, -1.75210, -0.75500], [-1.79226, -0.22130, 2.14590]]]"},
};

START_TEST(follows_the_declaration_and_the_flags)
{
    save_model(inputs[_i].dtype, inputs[_i].shape);
    tkctl_output(test_format("tkctl bench m.onnx a.png %s -n 1 --warmup 0 --tolerance 1e-5 "
                             "--expect '%s'",
                             inputs[_i].flags, inputs[_i].expected));
}
END_TEST

START_TEST(says_what_it_assumes)
{
    save_model(DTYPE_FLOAT32, "[n, 3, h, w]");
    struct outcome outcome = run_command("tkctl infer m.onnx a.png");
    ASSERT_CONTAINS(outcome.err, "assuming --normalize imagenet");
    ck_assert_str_eq(outcome.out, tkctl_output("tkctl infer m.onnx a.png --normalize imagenet"));
    save_model(DTYPE_FLOAT32, "[n, 1, h, w]");
    outcome = run_command("tkctl infer m.onnx a.png");
    ASSERT_CONTAINS(outcome.err, "assuming --range 0,1");
    ck_assert_str_eq(outcome.out, tkctl_output("tkctl infer m.onnx a.png --range 0,1"));
}
END_TEST

#define PATCH(file, offset, bytes) \
    "printf '" bytes "' | dd of=" file " bs=1 seek=" #offset " conv=notrunc status=none; "

static const struct {
    const char *shape;
    struct failing_line failing;
} failures[] = {
    {"[n]", {"tkctl infer m.onnx a.png", 1, "does not look like a picture's"}},
    {"[n, 10]", {"tkctl infer m.onnx a.png", 1, "a row of 10 values; give a --size"}},
    {"[1, 6, 8, 8]", {"tkctl infer m.onnx a.png", 1, "as nchw the input has 6 channels"}},
    {"[1, 3, 8, 8]", {"tkctl infer m.onnx a.png --layout hwc", 2, "but the model takes 4"}},
    {"[1, 3, 8, 8]", {"tkctl infer m.onnx a.png --size 9", 1, "[1, 3, 9, 9]"}},
    {NULL, {"tkctl infer m.onnx a.png --size 99999", 1, "over the limit of 2 GiB"}},
    {NULL, {"tkctl infer m.onnx a.png --size 4,3", 2, "--size takes WIDTHxHEIGHT"}},
    {NULL, {"tkctl infer m.onnx a.png --fit squash", 2, "takes crop, stretch or pad, not"}},
    {NULL, {"tkctl infer m.onnx a.png --crop 224", 2, "--crop takes a part"}},
    {NULL, {"tkctl infer m.onnx a.png --mean 0,5", 2, "--mean takes 3 numbers"}},
    {NULL, {"tkctl infer m.onnx a.png --std 0", 2, "above 0"}},
    {NULL, {"tkctl infer m.onnx a.png --range 255", 2, "two different numbers"}},
    {NULL, {"tkctl infer m.onnx a.png --range -1,1", 2, "black would be -1, which does not fit"}},
    {NULL, {"tkctl infer m.onnx a.png --normalize clip", 2, "not 3 of uint8"}},
    {NULL, {"tkctl infer m.onnx a.png --normalize clip --std 1", 2, "already sets"}},
    {NULL, {"tkctl infer m.onnx float32:a.png --mean 127", 2, "give a --range such as 0,255"}},
    {NULL,
     {"tkctl infer m.onnx [1] --mean 1", 2, "--mean is not for inputs that are not pictures"}},
    {NULL, {"tkctl infer m.onnx a.png a.jpg -o x.npy", 2, "--output is for one run"}},
    {NULL, {"tkctl bench --op RandomNormalLike 1. --mean 1", 2, "write --attr"}},
    {NULL, {": >b.jpg; tkctl infer m.onnx b.jpg", 1, "b.jpg: the file is empty"}},
    {NULL, {"echo '<html>' >b.JPG; tkctl infer m.onnx b.JPG", 1, "not a JPEG, PNG or WebP"}},
    {NULL, {"echo RIFF1234WEBP >b.jpg; tkctl infer m.onnx b.jpg", 1, "cut short"}},
    {NULL,
     {"echo 1234ftypheic >b.jpg; tkctl infer m.onnx b.jpg", 1,
      "is HEIC; convert it with `heif-convert"}},
    {NULL,
     {"echo 1234ftypavif >b.jpg; tkctl infer m.onnx b.jpg", 1,
      "is AVIF; convert it with `avifdec"}},
    {NULL, {"tkctl infer m.onnx a.png --draw b.jpg", 2, "--draw writes a .png"}},
    {NULL, {"tkctl infer m.onnx a.png --model-type yologeneric", 2, "did you mean \"yolo-generic"}},
    {NULL, {"tkctl infer m.onnx a.png --model-type ssd", 1, "ssd needs [1, 1, n, 7]"}},
    {NULL, {"head -c -2 a.jpg | tkctl infer m.onnx -", 1, "cut short"}},
    {NULL, {"head -c 99 a.jpg | tkctl infer m.onnx -", 1, "cut short"}},
    {NULL, {"head -c 50 a.png | tkctl infer m.onnx -", 1, "cut short"}},
    {NULL, {PATCH("a.png", 45, "x") "tkctl infer m.onnx a.png", 1, "damaged: IDAT"}},
    /* The frame's header starts at byte 154. */
    {NULL,
     {PATCH("a.jpg", 155, "\\305") "tkctl infer m.onnx a.jpg", 1, "Unsupported JPEG process"}},
    {NULL,
     {PATCH("a.jpg", 159, "~~~~") "tkctl infer m.onnx a.jpg", 1, "32382x32382 pixels are over"}},
    {NULL, {PATCH("a.jpg", 163, "\\7") "tkctl infer m.onnx a.jpg", 1, "cannot be decoded"}},
};

START_TEST(explains_a_failure)
{
    save_model(DTYPE_UINT8, failures[_i].shape);
    assert_line_fails(failures[_i].failing);
}
END_TEST

START_TEST(runs_for_each_file_and_outlives_a_bad_one)
{
    save_model(DTYPE_UINT8, "[n, 1, 2]");
    tkctl_output("cp a.png '(1).png'; cp a.png b=2.png; head -c 40 a.png >bad.png");
    struct outcome outcome = run_command("tkctl infer m.onnx '(1).png' bad.png b=2.png --top 1");
    ck_assert_int_eq(outcome.status, 1);
    ck_assert_str_eq(outcome.out, "# (1).png: y: uint8 [1, 1, 2]\n1 (89)\n"
                                  "# b=2.png: y: uint8 [1, 1, 2]\n1 (89)\n");
    ck_assert_str_eq(outcome.err,
                     "tkctl: input \"x\": bad.png: the picture is damaged: it is cut short\n");

    run_command("tkctl infer m.onnx bad.png a.png --json >lines");
    ASSERT_VALUE(tkctl_json("head -n 1 lines"), "error.code", "invalid_argument");
    ASSERT_VALUE(tkctl_json("tail -n 1 lines"), "input", "'a.png'");
    ASSERT_VALUE(tkctl_json("tail -n 1 lines"), "outputs.y.data", "[[[82, 89]]]");
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("tkctl_pictures");
    TCase *all = suite_add_daemon_case(suite, "pictures", false);
    tcase_add_checked_fixture(all, start, NULL);
    ADD_TABLE_TEST(all, follows_the_declaration_and_the_flags, inputs);
    tcase_add_test(all, says_what_it_assumes);
    ADD_TABLE_TEST(all, explains_a_failure, failures);
    tcase_add_test(all, runs_for_each_file_and_outlives_a_bad_one);
    return suite;
}
