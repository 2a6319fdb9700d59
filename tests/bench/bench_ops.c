/* Single ops beside TensorFlow.js's WebGL back end, from host array to host array. */
#include <math.h>
#include <stdlib.h>

#include "bench/measure.h"
#include "proto/util/clock.h"
#include "support/daemon/expect.h"

enum {
    WARM_UP_RUNS = 3,
    TIMED_RUNS = 15,
    RUNS = WARM_UP_RUNS + TIMED_RUNS,
    MOST_INPUTS = 8,
};

struct workload {
    const char *op;
    void (*set_attributes)(tk_request *, const struct workload *);
    size_t input_count;
    struct tensor inputs[MOST_INPUTS], expected;
    struct scan scan;
};

static struct tensor floats(struct shape shape)
{
    return tensor_random(DTYPE_FLOAT32, shape, -1, 1);
}

static void set_scan(tk_request *request, const struct workload *workload)
{
    tk_attr_int(request, "axis", workload->scan.axis);
    tk_attr_bool(request, "exclusive", workload->scan.exclusive);
    tk_attr_bool(request, "reverse", workload->scan.reverse);
}

static struct workload scan_of(struct tensor x, struct scan scan)
{
    return (struct workload){scan_op(scan), set_scan, 1, {x}, reference_scan(x, scan), scan};
}

static struct workload cumsum_1k(void)
{
    return scan_of(floats(SHAPE(1024)), (struct scan){0});
}

static struct workload cumsum_1m(void)
{
    return scan_of(floats(SHAPE(1 << 20)), (struct scan){0});
}

static struct workload cumsum_columns(void)
{
    return scan_of(floats(SHAPE(1024, 1024)), (struct scan){0});
}

static struct workload cumprod_rows(void)
{
    return scan_of(tensor_random(DTYPE_FLOAT32, SHAPE(1024, 1024), 0.99, 1.01),
                   (struct scan){1, .product = true, .exclusive = true, .reverse = true});
}

static const struct padding border = {{{0, 0}, {2, 2}, {2, 2}, {0, 0}}};

static void set_border(tk_request *request, const struct workload *workload)
{
    tk_attr_int_rows(request, "paddings", *border.widths, (size_t)workload->expected.shape.rank, 2);
}

static struct workload pad(void)
{
    struct tensor x = floats(SHAPE(1, 256, 256, 16));
    return (struct workload){"pad", set_border, 1, {x}, reference_pad(x, &border)};
}

static struct workload add_n(void)
{
    struct workload workload = {"add_n", NULL, MOST_INPUTS};
    for (int i = 0; i < MOST_INPUTS; i++)
        workload.inputs[i] = floats(SHAPE(1 << 20));
    workload.expected = reference_add_n(workload.inputs, MOST_INPUTS);
    return workload;
}

static struct workload gather(void)
{
    struct tensor x = floats(SHAPE(8192, 128));
    struct tensor indices = tensor_random(DTYPE_INT32, SHAPE(8192), 0, 8191);
    return (struct workload){"gather", NULL, 2, {x, indices}, reference_gather(x, indices, 0, 0)};
}

static void set_segments(tk_request *request, const struct workload *workload)
{
    tk_attr_int(request, "num_segments", workload->expected.shape.dims[0]);
}

static struct workload segment_sum(void)
{
    struct tensor x = floats(SHAPE(16384, 64)),
                  ids = tensor_random(DTYPE_INT32, SHAPE(16384), 0, 63);
    return (struct workload){
        "unsorted_segment_sum", set_segments, 2, {x, ids}, reference_segment_sum(x, ids, 64)};
}

static struct workload matmul(void)
{
    struct tensor a = floats(SHAPE(512, 512)), b = floats(SHAPE(512, 512));
    return (struct workload){"MatMul", NULL, 2, {a, b}, reference_matmul(a, b)};
}

static void set_same_padding(tk_request *request, const struct workload *workload)
{
    (void)workload;
    tk_attr_string(request, "auto_pad", "SAME_UPPER");
}

/* The reference multiplies the filters by the nine shifts of each padded channel. */
static struct workload conv(void)
{
    const int64_t channels = 64, side = 56;
    struct tensor x = floats(SHAPE(1, channels, side, side));
    struct tensor filters = floats(SHAPE(channels, channels, 3, 3));
    struct tensor padded = reference_pad(x, &(struct padding){{{0, 0}, {0, 0}, {1, 1}, {1, 1}}});
    struct tensor shifts = tensor_filled(DTYPE_FLOAT32, SHAPE(channels * 9, side * side), 0);
    for (int64_t at = 0; at < shape_count(&shifts.shape); at++) {
        int64_t shift = at / (side * side), row = at / side % side + shift / 3 % 3;
        int64_t from = (shift / 9 * (side + 2) + row) * (side + 2) + at % side + shift % 3;
        tensor_set(&shifts, at, tensor_get(&padded, from));
    }
    struct tensor y = reference_matmul(
        (struct tensor){DTYPE_FLOAT32, SHAPE(channels, channels * 9), filters.data}, shifts);
    y.shape = x.shape;
    return (struct workload){"Conv", set_same_padding, 2, {x, filters}, y};
}

/* tfjs_op.js knows the workloads by these names. The TensorFlow.js-style ops have no own target. */
static const struct {
    const char *name;
    struct workload (*make)(void);
    double target;
} workloads[] = {
    {"cumsum_1k", cumsum_1k},
    {"cumsum_1m", cumsum_1m},
    {"cumsum_1024x1024_axis0", cumsum_columns},
    {"cumprod_1024x1024_axis1", cumprod_rows},
    {"pad_1x256x256x16", pad},
    {"add_n_8x1m", add_n},
    {"gather_8192x128_by_8192", gather},
    {"segment_sum_16384x64_into_64", segment_sum},
    {"matmul_512", matmul, 4},
    {"conv3x3_56x56x64", conv, 5},
};

static void check_output(const char *who, struct tensor output, const struct workload *workload)
{
    const char *difference = op_difference(output, workload->expected);
    ck_assert_msg(!difference, "%s's %s is wrong: %s", who, workload->op, difference);
}

static double median_of_timed(double times[RUNS])
{
    return percentile(times + WARM_UP_RUNS, TIMED_RUNS, 50);
}

static tk_reply *call_tkd(tk_client *client, const struct workload *workload)
{
    tk_request *request = tk_op(workload->op);
    for (size_t i = 0; i < workload->input_count; i++)
        add_input(request, NULL, workload->inputs[i]);
    if (workload->set_attributes)
        workload->set_attributes(request, workload);
    tk_reply *reply = succeeded(tk_call(client, request));
    tk_request_free(request);
    return reply;
}

static double time_tkd(struct workload workload, bool from_shared_memory)
{
    tk_client *client = tk_open(shared_tkd.socket);
    for (size_t i = 0; from_shared_memory && i < workload.input_count; i++)
        workload.inputs[i] = in_shared_memory(client, workload.inputs[i]);
    double times[RUNS];
    tk_reply *reply = NULL;
    for (int run = 0; run < RUNS; run++) {
        uint64_t start = clock_ns();
        tk_reply_free(reply);
        reply = call_tkd(client, &workload);
        times[run] = ms_since(start);
    }
    check_output("tkd", output_of(reply), &workload);
    tk_reply_free(reply);
    tk_close(client);
    return median_of_timed(times);
}

static double time_tfjs(const char *name, const struct workload *workload, const char **renderer)
{
    const char *folder = temporary_folder(), *listed = "";
    for (size_t i = 0; i < workload->input_count; i++) {
        const struct tensor *input = &workload->inputs[i];
        write_file(test_format("%s/%zu", folder, i), input->data, tensor_bytes(input));
        listed = test_format("%s%s[\"%s\", %s]", listed, i ? ", " : "", dtype_name(input->dtype),
                             shape_text(&input->shape).text);
    }
    struct outcome peer = run_command("exec node tests/bench/tfjs/tfjs_op.js %s %d %s '[%s]'", name,
                                      RUNS, folder, listed);
    ck_assert_msg(peer.status == 0, "TensorFlow.js failed: %.4000s", peer.err);

    struct tensor output = workload->expected;
    size_t size;
    output.data = read_file(test_format("%s/output", folder), &size);
    ck_assert_uint_eq(size, tensor_bytes(&output));
    check_output("TensorFlow.js", output, workload);

    char *lines = test_format("%s", peer.out);
    *renderer = strsep(&lines, "\n");
    double times[RUNS];
    for (int run = 0; run < RUNS; run++)
        times[run] = strtod(lines, &lines);
    return median_of_timed(times);
}

static bool is_chosen(const char *name)
{
    const char *only = getenv("ONLY");
    return !only || !*only || strstr(test_format(" %s ", only), test_format(" %s ", name));
}

/* `ratios` has a 0 for each workload that was left out. */
static void report_tfjs_ops(const char *how, const double *ratios, double least, double mean)
{
    double lowest = INFINITY, logs = 0, count = 0;
    for (size_t i = 0; i < COUNT_OF(workloads); i++) {
        if (workloads[i].target > 0)
            continue;
        if (ratios[i] == 0)
            return;
        lowest = fmin(lowest, ratios[i]);
        logs += log(ratios[i]);
        count++;
    }
    report_at_least(test_format("TensorFlow.js-style ops%s, lowest", how), lowest, least, "x");
    report_at_least(test_format("TensorFlow.js-style ops%s, geometric mean", how),
                    exp(logs / count), mean, "x");
}

START_TEST(beside_tensorflow_js)
{
    double ratios[COUNT_OF(workloads)] = {0}, shared_ratios[COUNT_OF(workloads)] = {0};
    const char *renderer = NULL;
    printf("\nMedian of %d runs after %d to warm up, in ms. \"Shared\" inputs lie in tk_alloc() "
           "memory.\n\n%-30s %9s %9s %7s %9s %7s\n",
           TIMED_RUNS, WARM_UP_RUNS, "Workload", "tfjs", "tkd", "ratio", "shared", "ratio");
    for (size_t i = 0; i < COUNT_OF(workloads); i++) {
        if (!is_chosen(workloads[i].name))
            continue;
        struct workload workload = workloads[i].make();
        double tfjs = time_tfjs(workloads[i].name, &workload, &renderer);
        double plain = time_tkd(workload, false), shared = time_tkd(workload, true);
        ratios[i] = tfjs / plain;
        shared_ratios[i] = tfjs / shared;
        printf("%-30s %9.2f %9.3f %7.1f %9.3f %7.1f\n", workloads[i].name, tfjs, plain, ratios[i],
               shared, shared_ratios[i]);
    }
    ck_assert_msg(renderer, "ONLY names no workload");
    printf("\ntkd ran on %s\nTensorFlow.js ran on %s\n\n",
           value_string(reply_result(wire_call(shared_wire, "info", NULL)), "device.renderer"),
           renderer);
    report_tfjs_ops("", ratios, 4, 12);
    report_tfjs_ops(", shared", shared_ratios, 8, 25);
    for (size_t i = 0; i < COUNT_OF(workloads); i++)
        if (workloads[i].target > 0 && ratios[i] > 0)
            report_at_least(workloads[i].name, ratios[i], workloads[i].target, "x");
}

Suite *test_suite(void)
{
    Suite *suite = suite_create("bench_ops");
    tcase_add_test(suite_add_daemon_case(suite, "ops", false), beside_tensorflow_js);
    return suite;
}
