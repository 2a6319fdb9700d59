/* The example programs and the demo. */
#include <stb/stb_image_write.h>

#include "support/client/tkctl.h"
#include "support/daemon/tkd.h"

static const char *const examples[][2] = {
    {"cumsum", "1 3 6\n4 9 15\n"},
    {"poll_loop", "1 to 1: 1\n1 to 10: 55\n1 to 100: 5050\n"},
};

START_TEST(an_example_runs)
{
    tkctl_setup(shared_tkd.socket);
    ck_assert_str_eq(tkctl_output(examples[_i][0]), examples[_i][1]);
    assert_line_fails((struct failing_line){test_format("TKD_SOCKET=./absent %s", examples[_i][0]),
                                            1, "is tkd running?"});
}
END_TEST

/* The model's classes are red, green and blue. The picture is green between red margins. */
START_TEST(classify_reads_the_middle_of_a_picture)
{
    tkctl_setup(shared_tkd.socket);
    struct pb *graph = pb_new();
    model_add_input(graph, "picture", DTYPE_FLOAT32, "[1, 3, 224, 224]");
    model_add_node(graph, "scores = GlobalAveragePool(picture)", NULL);
    model_add_output(graph, "scores", DTYPE_FLOAT32, NULL);
    tkctl_save_model("colours.onnx", graph);
    tkctl_output("tkctl load colours.onnx");

    int side = _i == 0 ? 5 : 500, width = 3 * side;
    uint8_t(*pixels)[3] = test_alloc((size_t)width * side, sizeof *pixels);
    for (int i = 0; i < width * side; i++)
        pixels[i][i % width / side == 1] = 255;
    ck_assert(stbi_write_png("flag.png", width, side, 3, pixels, 0));
    ck_assert_str_eq(tkctl_output("classify colours flag.png"), "class 1, score 2.43\n");
    ck_assert(stbi_write_jpg("flag.jpg", width, side, 3, pixels, 100));
    ASSERT_CONTAINS(tkctl_output("classify colours flag.jpg"), "class 1, score 2.4");
    assert_line_fails((struct failing_line){"classify absent flag.png", 1, "absent"});
    assert_line_fails((struct failing_line){"classify colours absent.png", 1, "absent.png"});
}
END_TEST

START_TEST(the_demo_reads_its_digits_and_cleans_up)
{
    const char *scratch = temporary_folder();
    const char *shown =
        tkctl_output(test_format("TMPDIR=%s MESA_SHADER_CACHE_DIR=%s client/demo/demo.sh %s",
                                 scratch, shader_cache(), built_path("")));
    ASSERT_CONTAINS(shown, "--num-segments 3\n# int32 [3]\n[4, 0, 6]\n");
    ASSERT_CONTAINS(shown, "THROUGHPUT");
    ck_assert_str_eq(run_command("ls -A %s", scratch).out, "");

    const char *answers = strstr(shown, "# probabilities");
    int count = 0;
    for (const char *sample = read_file("client/demo/samples.txt", NULL);
         (sample = strstr(sample + 1, "# digit ")); count++) {
        ck_assert_ptr_nonnull(answers);
        answers = strchr(answers + 1, '\n');
        ck_assert_int_eq(answers[1], sample[strlen("# digit ")]);
    }
    ck_assert_int_gt(count, 0);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("examples");
    TCase *programs = suite_add_daemon_case(suite, "programs", false);
    ADD_TABLE_TEST(programs, an_example_runs, examples);
    tcase_add_loop_test(programs, classify_reads_the_middle_of_a_picture, 0, 2);
    tcase_add_test(suite_add_case(suite, "demo"), the_demo_reads_its_digits_and_cleans_up);
    return suite;
}
