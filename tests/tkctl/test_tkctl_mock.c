/* tkctl against a mock daemon: its command lines, what it sends, and how it shows what comes. */
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "support/client/mock.h"
#include "support/client/tkctl.h"
#include "support/tensors.h"

static struct mock *mock;

static void start(void)
{
    mock = mock_start(NULL);
    tkctl_setup(mock->path);
}

static const char *const commands[] = {"info",   "op",     "infer", "check", "load",    "unload",
                                       "models", "reload", "stats", "top",   "profile", "bench"};

START_TEST(every_command_has_help_and_json_errors)
{
    const char *command = commands[_i];
    ASSERT_CONTAINS(tkctl_output("tkctl --help"), test_format("\n  %s ", command));
    const char *help = tkctl_output(test_format("tkctl %s --help", command));
    ASSERT_CONTAINS(help, test_format("Usage: tkctl %s ", command));
    ASSERT_CONTAINS(help, "--json");

    write_file("m.onnx", "", 0);
    const char *operand = strstr(help, test_format("%s [OPTION", command)) ? "" : "m.onnx";
    struct outcome outcome = run_command("tkctl -s ./absent --json %s %s", command, operand);
    ck_assert_int_eq(outcome.status, 1);
    ASSERT_VALUE(parse_json(outcome.out), "error.code", "unavailable");
    ASSERT_CONTAINS(outcome.err, "tkctl: cannot connect to ./absent");
}
END_TEST

static const struct failing_line refused_at_once[] = {
    {"tkctl", 2, "Usage: tkctl COMMAND"},
    {"tkctl status", 2, "no command \"status\""},
    {"tkctl info --jsno", 2, "no option --jsno"},
    {"tkctl info extra", 2, "does not expect \"extra\""},
    {"tkctl info --timeout", 2, "--timeout needs its TIME"},
    {"tkctl info --timeout 1,5s", 2, "not \"1,5s\""},
    {"tkctl info --json=no", 2, "--json takes no value"},
    {"tkctl op", 2, "op needs OP"},
    {"tkctl op cumsum '[1,2' ", 1, "input 0: line 1, column 5: a bracket is not closed"},
    {"tkctl op cumsum 1 absent.npy", 1, "input 1: absent.npy: No such file"},
    {"tkctl op cumsum .", 1, "Is a directory"},
    {"echo 1 >x.npy; tkctl op cumsum x.npy", 1, "x.npy: this is not a .npy file"},
    {"printf '[\\0001\\000]\\000' >x.txt; tkctl op cumsum x.txt", 1, "binary or UTF-16"},
    {"tkctl op cumsum random", 1, "its shape is not known"},
    {"tkctl op cumsum random:2y3", 1, "\"2y3\" is not a shape"},
    {"tkctl op cumsum zeros:99999x99999x99999", 1, "over the limit of 2 GiB"},
    {"tkctl op pad 1 --paddings '[[1,2],[3]]'", 1, "attribute paddings: line 1"},
    {"tkctl op cumsum 1 --priority urgent", 2, "high, normal or low"},
    {"tkctl bench", 2, "give a MODEL"},
    {"tkctl bench m --concurency 4", 2, "no option --concurency"},
    {"tkctl bench m -c 4:2", 2, "not \"4:2\""},
    {"tkctl bench m -c 1.5", 2, "not \"1.5\""},
    {"tkctl bench m --rate nan", 2, "not \"nan\""},
    {"tkctl bench m --poisson", 2, "needs a --rate"},
    {"tkctl bench --op a --dim n=2", 2, "--dim is not for an op"},
    {"tkctl stats --json --prometheus", 2, "choose one"},
    {"tkctl info --help >/dev/full", 1, "cannot write"},
};

START_TEST(refuses_a_bad_command_line)
{
    assert_line_fails(refused_at_once[_i]);
    ck_assert(mock_is_quiet(mock));
}
END_TEST

/* Runs a line that makes one call, and answers it. */
static const char *answered(const char *line, const char *method, msgpack_object result,
                            msgpack_object *arguments)
{
    struct process process = process_start(line);
    msgpack_object request = mock_expect(mock, method, NULL);
    mock_answer(mock, request, "%v", result);
    if (arguments)
        *arguments = value_at(request, "3.0");
    struct outcome outcome = process_wait(process);
    ck_assert_msg(outcome.status == 0, "%s", outcome.err);
    mock_hang_up(mock);
    return outcome.out;
}

START_TEST(sends_what_was_typed)
{
    msgpack_object sent;
    write_file("x.json", "\xef\xbb\xbf[\r\n 1.5\r\n]\r\n", 15);
    answered("tkctl op Op -1 none uint8:'[1]' x.json int64:ones:2 --axis -1 --reverse --value -inf "
             "--perm 1,0 --scales=[1,0.5] --paddings '[[1,2]]' --num-segments 4294967297 "
             "--activations '[Tanh, \"Relu\"]' --equation ij,jk --attr top=int8:3 --axes [] "
             "--opset 11 --num-outputs 2 --priority low --timeout 10min",
             "op", value_parse("{outputs: []}"), &sent);
    ASSERT_VALUE(sent, "",
                 "{op: Op, opset: 11, num_outputs: 2, inputs: [%t, nil, %t, %t, %t], attrs: {axis: "
                 "-1, reverse: true, value: -inf, perm: [1, 0], scales: [1.0, 0.5], paddings: [[1, "
                 "2]], num_segments: 4294967297, activations: [Tanh, Relu], equation: 'ij,jk', "
                 "top: %t, axes: []}, priority: low, timeout_ms: 600000}",
                 tensor_literal("int32 -1"), tensor_literal("uint8 [1]"), tensor_literal("[1.5]"),
                 tensor_literal("int64 [1, 1]"), tensor_literal("int8 3"));
}
END_TEST

static const char *shown(const char *options, struct tensor output)
{
    return answered(test_format("tkctl op a %s", options), "op",
                    value_parse("{outputs: [%t]}", output), NULL);
}

START_TEST(prints_tensors)
{
    ck_assert_str_eq(shown("", tensor_literal("int32 [[[1, -20]], [[3, 4]]]")),
                     "# int32 [2, 1, 2]\n[[[  1, -20]],\n\n [[  3,   4]]]\n");
    ck_assert_str_eq(shown("", tensor_filled(DTYPE_UINT8, SHAPE(2, 501), 7)),
                     "# uint8 [2, 501]\n[[7, 7, 7, ..., 7, 7, 7],\n [7, 7, 7, ..., 7, 7, 7]]\n");
    ck_assert_ptr_null(strstr(shown("--all", tensor_filled(DTYPE_UINT8, SHAPE(2, 501), 7)), "..."));
    ASSERT_VALUE(parse_json(shown("--json", tensor_literal("[[0.1, nan], [-inf, 2]]"))), "outputs",
                 "[{dtype: float32, shape: [2, 2], data: [[0.1, 'nan'], ['-inf', 2.0]]}]");
}
END_TEST

START_TEST(ranks_classes)
{
    struct tensor scores = tensor_literal("[[0.25, nan, 0.5], [1, 1, 0]]");
    const char *labels = "\xef\xbb\xbf"
                         "cat \r\n\r\nsea lion\r\n\"dog\"";
    write_file("labels.txt", labels, strlen(labels));
    ck_assert_str_eq(shown("--top 2 --labels labels.txt", scores),
                     "# float32 [2, 3]\n\"dog\" (0.5), cat (0.25)\ncat (1), sea lion (1)\n");
    ASSERT_VALUE(parse_json(shown("--top 1 --labels labels.txt --json", scores)), "outputs.0.top.0",
                 "[{class: 2, score: 0.5, label: '\"dog\"'}]");
    ck_assert_str_eq(shown("--softmax --top 2", tensor_literal("[1000, 1001, -inf]")),
                     "# float32 [3]\n1 (0.7311), 0 (0.2689)\n");
}
END_TEST

static int open_terminal(void)
{
    int terminal = posix_openpt(O_RDWR | O_NOCTTY);
    ck_assert(terminal >= 0 && unlockpt(terminal) == 0);
    return terminal;
}

static void read_until(int terminal, const char *ending)
{
    char text[4096] = "";
    for (size_t used = 0; !strstr(text, ending); used++)
        ck_assert(used < sizeof text - 1 && read(terminal, text + used, 1) == 1);
}

START_TEST(shows_a_long_wait_only_on_a_terminal)
{
    int terminal = open_terminal();
    struct process piped = process_start("tkctl op a --timeout 800ms");
    mock_expect(mock, "op", NULL);
    ck_assert_ptr_null(strchr(process_wait(piped).err, '\r'));
    mock_hang_up(mock);

    struct process watched =
        process_start(test_format("TERM=xterm tkctl op a --json 2>%s", ptsname(terminal)));
    msgpack_object request = mock_expect(mock, "op", NULL);
    read_until(terminal, "Running (a first run compiles shaders): ");
    mock_answer(mock, request, "{outputs: []}");
    read_until(terminal, " s\r\033[K");
    ASSERT_VALUE(parse_json(process_wait(watched).out), "outputs", "[]");
    close(terminal);
}
END_TEST

START_TEST(counts_the_runs_whose_results_go_to_a_file)
{
    int terminal = open_terminal();
    struct process process =
        process_start(test_format("TERM=xterm tkctl infer m 1 2 >results 2>%s", ptsname(terminal)));
    mock_answer(mock, mock_expect(mock, "model.list", NULL),
                "{models: [{model: m, inputs: [{name: x, dtype: int32}]}]}");
    mock_answer(mock, mock_expect(mock, "infer", NULL), "{outputs: {}}");
    read_until(terminal, "1 of 2 done");
    mock_answer(mock, mock_expect(mock, "infer", NULL), "{outputs: {}}");
    ck_assert_int_eq(process_wait(process).status, 0);
    close(terminal);
}
END_TEST

/* Starts a load, and says that it lacks this file. */
static struct process load_lacking(const char *location)
{
    struct process process = process_start("tkctl load m/net.onnx");
    msgpack_object request = mock_expect(mock, "model.load", NULL);
    ASSERT_VALUE(request, "3.0", "{name: net, data: %b}", (struct bytes){"onnx", 4});
    mock_write(mock,
               value_pack(value_parse(
                   "[1, %v, {code: invalid_argument, message: lacking, missing_files: [%s]}, nil]",
                   value_at(request, "1"), location)));
    return process;
}

static void assert_not_sent(const char *location, const char *message)
{
    struct outcome outcome = process_wait(load_lacking(location));
    ck_assert_int_eq(outcome.status, 1);
    ASSERT_CONTAINS(outcome.err, message);
    mock_hang_up(mock);
}

START_TEST(sends_external_data_only_from_the_models_folder)
{
    tkctl_output("mkdir m; printf onnx >m/net.onnx; printf weights >m/w.bin; echo >other; "
                 "ln -s ../other m/link; ln -s .. m/up");
    struct process process = load_lacking("w.bin");
    msgpack_object again = mock_expect(mock, "model.load", NULL);
    ASSERT_VALUE(again, "3.0.name", "net");
    ASSERT_VALUE(again, "3.0.files", "{%s: %b}", "w.bin", (struct bytes){"weights", 7});
    mock_answer(mock, again, "{model: net}");
    ck_assert_int_eq(process_wait(process).status, 0);
    mock_hang_up(mock);

    const char *outside[] = {"../other", "link", "up/other",
                             test_format("%s/w.bin", temporary_folder())};
    for (size_t i = 0; i < COUNT_OF(outside); i++)
        assert_not_sent(outside[i], "outside the model's");
    assert_not_sent("gone.bin", "m/gone.bin: No such");
}
END_TEST

static msgpack_object stats_at(int64_t seconds, int requests)
{
    return value_parse("{uptime_ns: %l, requests: %d, gpu_ns: %l, errors: {not_found: 2}, "
                       "queue_ns: {count: 4, sum: 3000, p50: 500, p90: 900, p99: 990, max: 1000}, "
                       "models: [{model: %s, kind: named, uid: 7, requests: %d}], "
                       "clients: [{id: 1, command: %s, pid: 5, uid: 7, requests: 1}, "
                       "{id: 2, command: me, self: true, requests: 0}]}",
                       seconds * 1000000000, requests, seconds * 250000000, "a\"b\\", requests,
                       "x\n\033[2J");
}

START_TEST(names_stay_text)
{
    const char *metrics = answered("tkctl stats --prometheus", "stats", stats_at(2, 9), NULL);
    ASSERT_CONTAINS(metrics, "# TYPE tkd_requests_total counter\ntkd_requests_total 9\n");
    ASSERT_CONTAINS(metrics, "\ntkd_gpu_seconds_total 0.5\n");
    ASSERT_CONTAINS(metrics, "\ntkd_errors_total{code=\"not_found\"} 2\n");
    ASSERT_CONTAINS(metrics, "\ntkd_queue_seconds{quantile=\"0.9\"} 9e-07\n");
    ASSERT_CONTAINS(metrics, "\ntkd_queue_seconds_sum 3e-06\ntkd_queue_seconds_count 4\n");
    ASSERT_CONTAINS(metrics, "_total{model=\"a\\\"b\\\\\",kind=\"named\",uid=\"7\"} 9\n");
    ASSERT_CONTAINS(metrics, "{id=\"1\",pid=\"5\",uid=\"7\",command=\"x\\n\033[2J\"} 1\n");
    ck_assert_ptr_null(strstr(metrics, "\"me\""));
    ASSERT_CONTAINS(answered("tkctl stats", "stats", stats_at(2, 9), NULL), "\nx??[2J ");
}
END_TEST

START_TEST(top_shows_rates_and_outlives_a_restart)
{
    struct process top = process_start("tkctl top --interval 10ms --count 3");
    mock_answer(mock, mock_expect(mock, "stats", NULL), "%v", stats_at(10, 100));
    mock_answer(mock, mock_expect(mock, "stats", NULL), "%v", stats_at(12, 150));
    mock_expect(mock, "stats", NULL);
    mock_hang_up(mock);
    mock_answer(mock, mock_expect(mock, "stats", NULL), "%v", stats_at(1, 3));
    struct outcome outcome = process_wait(top);
    ck_assert_int_eq(outcome.status, 0);
    ASSERT_CONTAINS(outcome.out, "  25.0/s       2       0  25%");
    ASSERT_CONTAINS(outcome.out, "named    25.0/s");
    ASSERT_CONTAINS(outcome.out, "was lost before it answered\nup        0:00:01");
}
END_TEST

static void answer_op(msgpack_object request, const char *output)
{
    mock_answer(mock, request, "{outputs: [%t], queue_ns: 100, compute_ns: 70, batch_size: 2}",
                tensor_literal(output));
}

static struct process start_bench(const char *options)
{
    struct process bench =
        process_start(test_format("exec tkctl bench --op a --warmup 0 --json %s", options));
    answer_op(mock_expect(mock, "op", NULL), "1");
    return bench;
}

START_TEST(bench_keeps_its_concurrency_and_counts_failures)
{
    struct process bench = start_bench("-c 3 -n 4 --check");
    msgpack_object requests[3];
    for (size_t i = 0; i < COUNT_OF(requests); i++)
        requests[i] = mock_expect(mock, "op", NULL);
    usleep(20000);
    ck_assert(mock_is_quiet(mock));
    answer_op(requests[2], "1");
    answer_op(mock_expect(mock, "op", NULL), "1");
    answer_op(requests[1], "2");
    mock_refuse(mock, requests[0], "overloaded", "busy");

    struct outcome outcome = process_wait(bench);
    ck_assert_int_eq(outcome.status, 1);
    ASSERT_CONTAINS(outcome.err, "1 results differed");
    msgpack_object step = value_at(parse_json(outcome.out), "steps.0");
    ASSERT_VALUE(step, "succeeded", "3");
    ASSERT_VALUE(step, "errors", "1");
    ASSERT_VALUE(step, "queue_p99_ns", "100");
    ASSERT_VALUE(step, "compute_p50_ns", "70");
    ck_assert_double_eq(value_number(step, "batch_size"), 2);
}
END_TEST

/* One stall delays the requests that were due during it, though each is then answered at once. */
START_TEST(bench_times_a_rate_from_when_requests_were_due)
{
    struct process bench = start_bench("--rate 1000 -c 1 -n 10");
    for (int i = 0; i < 10; i++) {
        msgpack_object request = mock_expect(mock, "op", NULL);
        usleep(i == 0 ? 100000 : 0);
        answer_op(request, "1");
    }
    ck_assert_double_ge(value_number(parse_json(process_wait(bench).out), "steps.0.latency_p50_ns"),
                        90e6);
}
END_TEST

START_TEST(bench_reports_when_interrupted_or_cut_off)
{
    struct process bench = start_bench("-c 1,2 -d 1h");
    answer_op(mock_expect(mock, "op", NULL), "1");
    msgpack_object request = mock_expect(mock, "op", NULL);
    if (_i == 0) {
        kill(bench.pid, SIGINT);
        answer_op(request, "1");
    } else {
        mock_hang_up(mock);
    }
    struct outcome outcome = process_wait(bench);
    ck_assert_int_eq(outcome.status, _i);
    ck_assert_int_eq(value_length(parse_json(outcome.out), "steps"), 1);
    ASSERT_VALUE(parse_json(outcome.out), "steps.0.succeeded", "%d", 2 - _i);
}
END_TEST

START_TEST(gives_up_on_a_silent_daemon)
{
    assert_line_fails((struct failing_line){"tkctl info --timeout 30ms", 1, "within 30 ms"});
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("tkctl_mock");
    TCase *all = suite_add_case(suite, "mock");
    tcase_add_checked_fixture(all, start, NULL);
    ADD_TABLE_TEST(all, every_command_has_help_and_json_errors, commands);
    ADD_TABLE_TEST(all, refuses_a_bad_command_line, refused_at_once);
    tcase_add_test(all, sends_what_was_typed);
    tcase_add_test(all, prints_tensors);
    tcase_add_test(all, ranks_classes);
    tcase_add_test(all, shows_a_long_wait_only_on_a_terminal);
    tcase_add_test(all, counts_the_runs_whose_results_go_to_a_file);
    tcase_add_test(all, sends_external_data_only_from_the_models_folder);
    tcase_add_test(all, names_stay_text);
    tcase_add_test(all, top_shows_rates_and_outlives_a_restart);
    tcase_add_test(all, bench_keeps_its_concurrency_and_counts_failures);
    tcase_add_test(all, bench_times_a_rate_from_when_requests_were_due);
    tcase_add_loop_test(all, bench_reports_when_interrupted_or_cut_off, 0, 2);
    tcase_add_test(all, gives_up_on_a_silent_daemon);
    return suite;
}
