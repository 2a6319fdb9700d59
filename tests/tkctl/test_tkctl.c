/* tkctl against the real daemon. */
#include "support/client/tkctl.h"
#include "support/daemon/tkd.h"
#include "support/onnx/model.h"
#include "support/tensors.h"

/* The model in pair.onnx looks `ids` up in [10, 20, 30], and gives that plus and minus `x`. */
static void start(void)
{
    tkctl_setup(shared_tkd.socket);
    struct pb *graph = pb_new();
    model_add_input(graph, "x", DTYPE_FLOAT32, "[n]");
    model_add_input(graph, "ids", DTYPE_INT64, "[n]");
    model_add_weight(graph, "table", tensor_literal("[10, 20, 30]"));
    model_add_node(graph, "found = Gather(table, ids)", NULL);
    model_add_node(graph, "sum = Add(found, x)", NULL);
    model_add_node(graph, "difference = Sub(found, x)", NULL);
    model_add_output(graph, "sum", DTYPE_FLOAT32, "[n]");
    model_add_output(graph, "difference", DTYPE_FLOAT32, NULL);
    tkctl_save_model("pair.onnx", graph);
}

static const char *const lines[][2] = {
    {"tkctl op cumsum '[[1,2],[3,4]]' --axis 1", "# int32 [2, 2]\n[[1, 3],\n [3, 7]]\n"},
    {"tkctl op cumsum '[1,2,3]' --exclusive --reverse", "# int32 [3]\n[5, 3, 0]\n"},
    {"tkctl op pad '[1.5,2]' --paddings '[[1,1]]' --value -inf",
     "# float32 [4]\n[-inf,  1.5,  2.0, -inf]\n"},
    {"tkctl op Split '[1,2,3,4]' --num-outputs 2", "# int32 [2]\n[1, 2]\n# int32 [2]\n[3, 4]\n"},
    {"tkctl op Clip '[1.,5]' none 2.", "# float32 [2]\n[1.0, 2.0]\n"},
    {"tkctl op cumsum '[1.,2]' | tkctl op cumsum -", "# float32 [2]\n[1.0, 4.0]\n"},
    {"tkctl op cumsum int32:ones:300000 -o - | tkctl op gather - 299999", "# int32 []\n300000\n"},
    {"tkctl op cumsum '[1,2]' -o a.npy && tkctl op Neg float32:a.npy",
     "# int32 [2], saved as a.npy\n# float32 [2]\n[-1.0, -3.0]\n"},
    {"tkctl infer pair.onnx '[1,2]' '[2,0]'",
     "# sum: float32 [2]\n[31.0, 12.0]\n# difference: float32 [2]\n[29.0,  8.0]\n"},
    {"tkctl infer pair.onnx ids=zeros x=ones --dim n=3 --want difference",
     "# difference: float32 [3]\n[9.0, 9.0, 9.0]\n"},
    {"tkctl op Identity float64:[0.5] -o x.npy >log && tkctl op Identity [1] -o i.npy >log && "
     "tkctl infer pair.onnx x.npy i.npy -o difference=d.npy && tkctl op Identity d.npy",
     "# sum: float32 [1]\n[20.5]\n# difference: float32 [1], saved as d.npy\n"
     "# float32 [1]\n[19.5]\n"},
    {"echo '{\"text\": \"[ids\", \"more\": {\"x\": 9}, \"ids\": [2], \"x\": [1],}' >in.json; "
     "tkctl infer pair.onnx in.json --want sum",
     "# sum: float32 [1]\n[31.0]\n"},
    {"tkctl infer pair.onnx \"{'ids': [1]}\" [2] --want sum", "# sum: float32 [1]\n[22.0]\n"},
    {"tkctl infer $DEMO/digits.onnx zeros:64 | head -n 1", "# probabilities: float32 [1, 10]\n"},
    {"tkctl infer $DEMO/digits.onnx $DEMO/digit.png --range 16,0 --top 1 | cut -d ' ' -f 1",
     "#\n2\n"},
    {"tkctl check pair.onnx", "pair.onnx runs.\n"
                              "  input   x           float32  [n]\n"
                              "  input   ids         int64    [n]\n"
                              "  output  sum         float32  [n]\n"
                              "  output  difference  float32  any shape\n"},
};

START_TEST(prints_the_right_answer)
{
    ck_assert_str_eq(tkctl_output(lines[_i][0]), lines[_i][1]);
}
END_TEST

static const struct failing_line failing_lines[] = {
    {"tkctl op cumsum '[1]' --axes 0", 1, "axes"},
    {"tkctl op Softmax '[1,2]'", 1, "whole numbers are int32"},
    {"tkctl op cumsum --reverse '[1,2]'", 1, "put inputs before attributes"},
    {"tkctl op cumsum '[1]' -o absent/x.npy", 1, "absent/x.npy: No such file"},
    {"tkctl op matmul 1. 1.", 1, "did you mean \"MatMul\"?"},
    {"tkctl op Sofmtax 1.", 1, "did you mean \"Softmax\"?"},
    {"tkctl op BiasGelu 1. 1.", 1, "did you mean \"com.microsoft.BiasGelu\"?"},
    {"tkctl op Frobnicate 1.", 1, "Frobnicate (`tkctl info --ops`"},
    {"tkctl op Softmax [1.] --axes 0", 1, "did you mean \"axis\"?"},
    {"tkctl op Softmax [1.] --jsno", 1, "did you mean \"--json\"?"},
    {"tkctl op Neg 1. --priority hihg", 2, "did you mean \"high\"?"},
    {"tkctl infer pair.onnx --lables x", 2, "did you mean \"--labels\"?"},
    {"tkctl bench pair.onnx --concurency 2", 2, "did you mean \"--concurrency\"?"},
    {"tkctl load pair.onnx --name pairing; tkctl infer piaring || { tkctl unload pairing; false; }",
     1, "did you mean \"pairing\"?"},
    {"tkctl inferr", 2, "did you mean \"infer\"?"},
    {"tkd --modles=x", 2, "did you mean \"--models\"?"},
    {"tkctl op cumsum '[1]' -o sums.json", 2, "--output writes .npy, not .json"},
    {"tkctl infer pair.onnx [[1]] [0]", 1, "tkctl: input \"x\": expected float32 [n]"},
    {"tkctl op cumsum '[1]' -o /dev/full", 1, "No space left"},
    {"tkctl op cumsum '[1]' -o a.npy -o b.npy", 2, "no output is left for --output b.npy"},
    {"echo a >l.txt; tkctl op cumsum '[1,2]' --labels l.txt", 1, "has 1 labels"},
    {"tkctl infer pair '[1]'", 1, "neither a .onnx file nor a loaded model"},
    {"tkctl infer pair.onnx '[1]'", 2, "input \"ids\" is missing"},
    {"tkctl infer pair.onnx y=1", 2, "no input \"y\" (its inputs: x, ids)"},
    {"tkctl infer pair.onnx x=1 x=2", 2, "given twice"},
    {"tkctl infer pair.onnx [1] [0.5]", 1, "input \"ids\": line 1, column 2: \"0.5\" does not fit"},
    {"tkctl infer pair.onnx \"{'y': [1]}\" [1]", 1, "the map has no \"x\""},
    {"tkctl op Neg \"{'x': [1]}\"", 1, "this is a map"},
    {"echo a >l.txt; tkctl infer pair.onnx [1,2] [0,0] --labels l.txt", 1, "with --want"},
    {"tkctl bench pair.onnx --dim m=2", 2, "no input has a free dimension \"m\""},
    {"tkctl bench pair.onnx [1] [0] --expect sum=[11.5]", 1, "element 0 is 11.0, not 11.5"},
    {"tkctl bench pair.onnx [1] [0] --expect [[11]]", 1, "float32 [1], not float32 [1, 1]"},
    {"tkctl unload absent", 1, "absent"},
};

START_TEST(explains_a_failure)
{
    assert_line_fails(failing_lines[_i]);
}
END_TEST

START_TEST(shows_the_daemon)
{
    msgpack_object info = tkctl_json("tkctl info --json");
    ASSERT_VALUE(info, "protocol", "1");
    ASSERT_CONTAINS(tkctl_output("tkctl info"), value_string(info, "device.renderer"));
    ASSERT_CONTAINS(tkctl_output("tkctl info --ops"), "\nMatMul\n");
}
END_TEST

START_TEST(manages_a_named_model)
{
    ASSERT_CONTAINS(tkctl_output("tkctl load pair.onnx --name 'my pair'"), "Loaded my pair\n");
    ASSERT_CONTAINS(tkctl_output("tkctl models"), "my pair\n  input   x ");
    ASSERT_VALUE(tkctl_json("tkctl models --json"), "models.0.inputs.1.dtype", "int64");
    ASSERT_VALUE(tkctl_json("tkctl infer 'my pair' [1] [1] --json"), "outputs.sum",
                 "{dtype: float32, shape: [1], data: [21.0]}");
    ASSERT_VALUE(tkctl_json("tkctl stats --json"), "models.0.requests", "1");
    ASSERT_CONTAINS(tkctl_output("tkctl stats"), "\nmy pair  named         1 ");
    ASSERT_CONTAINS(tkctl_output("tkctl stats --prometheus"),
                    "\ntkd_model_compute_seconds_count{model=\"my pair\",kind=\"named\",uid=\"");
    ASSERT_VALUE(tkctl_json("tkctl top -n 1 --interval 10ms --json"), "models.0.kind", "named");
    ck_assert_str_eq(tkctl_output("tkctl unload 'my pair'"), "Unloaded my pair\n");
    ck_assert_str_eq(tkctl_output("tkctl models"), "No models are loaded.\n");
}
END_TEST

static void assert_will_not_run(const char *path, const char *cause)
{
    struct outcome outcome = run_command("tkctl check %s", path);
    ck_assert_int_eq(outcome.status, 1);
    ASSERT_CONTAINS(outcome.out, test_format("%s will not run: ", path));
    ASSERT_CONTAINS(outcome.out, cause);
    ASSERT_VALUE(parse_json(run_command("tkctl check %s --json", path).out), "runs", "false");
}

START_TEST(check_says_what_is_missing)
{
    struct pb *graph = pb_new();
    model_add_input(graph, "x", DTYPE_FLOAT32, "[1]");
    model_add_node(graph, "a = Frobnicate(x)", NULL);
    model_add_node(graph, "y = Twiddle(a)", NULL);
    model_add_output(graph, "y", DTYPE_FLOAT32, NULL);
    tkctl_save_model("odd.onnx", graph);
    assert_will_not_run("odd.onnx", "Frobnicate");
    assert_will_not_run("odd.onnx", "Twiddle");
    assert_will_not_run("odd.onnx", "  input   x  float32  [1]\n  output  y  float32  any shape\n");
    ASSERT_VALUE(parse_json(run_command("tkctl check odd.onnx --json").out), "loads", "false");
    tkctl_output("echo 'version https://git-lfs.github.com/spec/v1' >pointer.onnx");
    assert_will_not_run("pointer.onnx", "Git LFS");
}
END_TEST

START_TEST(check_does_not_blame_a_model_for_made_up_inputs)
{
    struct pb *graph = pb_new();
    model_add_input(graph, "x", DTYPE_FLOAT32, "[n]");
    model_add_weight(graph, "shape", tensor_literal("int64 [2, -1]"));
    model_add_node(graph, "y = Reshape(x, shape)", NULL);
    model_add_output(graph, "y", DTYPE_FLOAT32, NULL);
    tkctl_save_model("even.onnx", graph);
    ASSERT_CONTAINS(tkctl_output("tkctl check even.onnx"), "loads, but a trial on made-up inputs");
    ASSERT_VALUE(tkctl_json("tkctl check even.onnx --dim n=4 --json"), "runs", "true");
    ck_assert_int_eq(run_command("tkctl check even.onnx [1,2,3]").status, 1);
}
END_TEST

START_TEST(profiles)
{
    const char *table = tkctl_output("tkctl profile $DEMO/digits.onnx --dim batch=16");
    ASSERT_CONTAINS(table, "GFLOP/S");
    ASSERT_CONTAINS(table, "hidden_product");
    ASSERT_CONTAINS(table, "100.0%");
    msgpack_object profile = tkctl_json("tkctl profile --op MatMul ones:8x16 ones:16x32 --json");
    double flops = 0;
    for (int i = 0; i < value_length(profile, "dispatches"); i++)
        flops += value_number(profile, test_format("dispatches.%d.flops", i));
    ck_assert_double_ge(flops, 2 * 8 * 16 * 32);
}
END_TEST

static const char *const loads[] = {
    "--ping",
    "pair.onnx --dim n=5 --check --connections 3",
    "pair.onnx [1,2] [0,1] --expect [11,22] --expect difference=[9,18.001]",
    "--op cumsum random:4x20000 --axis 1 --check --connections 2",
    "--op cumsum random:20000 --check --in-place",
    "--op cumsum random:20000 --check --no-shm",
};

START_TEST(bench_sweeps_concurrency)
{
    msgpack_object report =
        tkctl_json(test_format("tkctl bench %s -c 1,4:12 -n 30 --warmup 10ms --json", loads[_i]));
    static const int concurrencies[] = {1, 4, 8, 12};
    ck_assert_int_eq(value_length(report, "steps"), COUNT_OF(concurrencies));
    for (size_t i = 0; i < COUNT_OF(concurrencies); i++) {
        msgpack_object step = value_at(report, test_format("steps.%zu", i));
        ASSERT_VALUE(step, "concurrency", "%d", concurrencies[i]);
        ASSERT_VALUE(step, "succeeded", "30");
        ck_assert_double_gt(value_number(step, "latency_mean_ns"),
                            value_number(step, "compute_mean_ns"));
    }
}
END_TEST

START_TEST(bench_paces_requests_and_writes_csv)
{
    const char *table = tkctl_output(
        test_format("tkctl bench pair.onnx --rate 200,400 -n 40 --warmup 0 --csv out.csv %s",
                    _i ? "--poisson" : ""));
    ASSERT_CONTAINS(table, "P99.9");
    ASSERT_CONTAINS(table, "########################################\n");
    /* However slow the machine, 40 requests at these rates cannot be due sooner. */
    ck_assert_str_eq(tkctl_output("awk -F, '{ print $2, $4, (NR == 1 || $2 * $3 > 25) }' out.csv"),
                     "rate succeeded 1\n200 40 1\n400 40 1\n");
}
END_TEST

START_TEST(reloads_the_models_folder)
{
    const char *folder = temporary_folder();
    struct tkd tkd = tkd_start(test_format("--models %s", folder));
    tkctl_setup(tkd.socket);
    ck_assert_str_eq(tkctl_output("tkctl reload"), "Nothing has changed.\n");
    run_command("cp $DEMO/digits.onnx %s", folder);
    ck_assert_str_eq(tkctl_output("tkctl reload"), "Loaded digits\n");

    run_command("head -c 999 $DEMO/digits.onnx >%s/digits.onnx", folder);
    struct outcome outcome = run_command("tkctl reload");
    ck_assert_int_eq(outcome.status, 1);
    ASSERT_CONTAINS(outcome.out, "Failed to load digits: ");
    run_command("rm %s/digits.onnx", folder);
    ASSERT_VALUE(tkctl_json("tkctl reload --json"), "removed", "[digits]");
    tkd_stop(tkd);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("tkctl");
    TCase *all = suite_add_daemon_case(suite, "commands", false);
    tcase_add_checked_fixture(all, start, NULL);
    ADD_TABLE_TEST(all, prints_the_right_answer, lines);
    ADD_TABLE_TEST(all, explains_a_failure, failing_lines);
    tcase_add_test(all, shows_the_daemon);
    tcase_add_test(all, manages_a_named_model);
    tcase_add_test(all, check_says_what_is_missing);
    tcase_add_test(all, check_does_not_blame_a_model_for_made_up_inputs);
    tcase_add_test(all, profiles);
    ADD_TABLE_TEST(all, bench_sweeps_concurrency, loads);
    tcase_add_loop_test(all, bench_paces_requests_and_writes_csv, 0, 2);
    tcase_add_test(suite_add_case(suite, "reload"), reloads_the_models_folder);
    return suite;
}
