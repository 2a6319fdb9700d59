/* Kernels against the device's ceilings, from resident tensors to a resident tensor. */
#include <stdlib.h>

#include "bench/measure.h"
#include "proto/util/clock.h"
#include "support/daemon/expect.h"

enum {
    SIDE = 4096,
    RUNS = 5,
};

static double copy_gbytes, peak_gflops;
static bool on_hardware;
static tk_client *client;

static struct tensor square(void)
{
    return tensor_random(DTYPE_FLOAT32, SHAPE(SIDE, SIDE), -1, 1);
}

static void add_resident(tk_request *request, struct tensor tensor)
{
    tk_request *upload = tk_op("Identity");
    add_input(upload, NULL, tensor);
    tk_keep(upload, NULL);
    tk_input_from(request, NULL, tk_output(succeeded(tk_call(client, upload)), 0));
    tk_request_free(upload);
}

static tk_request *on_residents(const char *op, const struct tensor *inputs, size_t count)
{
    tk_request *request = tk_op(op);
    for (size_t i = 0; i < count; i++)
        add_resident(request, inputs[i]);
    return request;
}

static struct tensor result_of(const tk_request *request)
{
    return output_of(succeeded(tk_call(client, request)));
}

/* Frees the request. */
static double median_ns(tk_request *request)
{
    tk_keep(request, NULL);
    double ms = median_call_ms(client, request, RUNS);
    tk_request_free(request);
    return ms * NS_PER_MS;
}

static void report_share(const char *what, double share, double hardware_target)
{
    if (on_hardware)
        report_at_least(what, 100 * share, hardware_target, "%");
    else
        printf("%-58s %7.2f%%   the target is for hardware\n", what, 100 * share);
}

/* Counts only the bytes that any kernel would have to move: each square once, and the result. */
static void report_bandwidth(const char *name, tk_request *request, int squares,
                             struct tensor expected)
{
    ck_assert_pstr_eq(op_difference(result_of(request), expected), NULL);
    double bytes = (double)squares * SIDE * SIDE * sizeof(float) + (double)tensor_bytes(&expected);
    double gbytes = bytes / median_ns(request);
    report_share(test_format("%s, %.1f GB/s, against the copy", name, gbytes), gbytes / copy_gbytes,
                 70);
}

static void measure_bandwidths(struct tensor a, struct tensor b)
{
    struct tensor terms[] = {a, b};
    report_bandwidth("Add", on_residents("Add", terms, 2), 2, reference_add_n(terms, 2));

    const struct padding border = {{{2, 2}, {2, 2}}};
    tk_request *pad = on_residents("pad", &a, 1);
    tk_attr_int_rows(pad, "paddings", *border.widths, 2, 2);
    report_bandwidth("pad", pad, 1, reference_pad(a, &border));

    /* An odd step visits every row once, so none is found in a cache. */
    struct tensor rows = tensor_filled(DTYPE_INT32, SHAPE(SIDE), 0);
    for (int64_t i = 0; i < SIDE; i++)
        tensor_set_int(&rows, i, i * 1571 % SIDE);
    report_bandwidth("gather of rows", on_residents("gather", (struct tensor[]){a, rows}, 2), 1,
                     reference_gather(a, rows, 0, 0));

    for (int axis = 0; axis < 2; axis++) {
        tk_request *scan = on_residents("cumsum", &a, 1);
        tk_attr_int(scan, "axis", axis);
        report_bandwidth(test_format("cumsum along axis %d", axis), scan, 1,
                         reference_scan(a, (struct scan){axis}));
    }
}

static void measure_transpose(struct tensor a)
{
    struct tensor turned = tensor_filled(DTYPE_FLOAT32, a.shape, 0);
    for (int64_t i = 0; i < (int64_t)SIDE * SIDE; i++)
        ((float *)turned.data)[i] = ((const float *)a.data)[i % SIDE * SIDE + i / SIDE];
    report_bandwidth("Transpose", on_residents("Transpose", &a, 1), 1, turned);
}

/* Nearly all of a square, in rows that begin on no vec4. */
static void measure_ragged_rows(struct tensor a)
{
    a.shape = SHAPE(SIDE, SIDE - 1);
    struct tensor row = a, sums = tensor_filled(DTYPE_FLOAT32, a.shape, 0);
    row.shape = SHAPE(SIDE - 1);
    const float *terms = a.data;
    for (int64_t i = 0; i < shape_count(&a.shape); i++)
        ((float *)sums.data)[i] = terms[i] + terms[i % (SIDE - 1)];
    report_bandwidth("Add of a row of 4095", on_residents("Add", (struct tensor[]){a, row}, 2), 1,
                     sums);
}

static void measure_picture(void)
{
    struct tensor picture = tensor_random(DTYPE_UINT8, SHAPE(1080, 1920, 3), 0, 255);
    struct tensor floats = tensor_filled(DTYPE_FLOAT32, picture.shape, 0);
    for (int64_t i = 0; i < shape_count(&picture.shape); i++)
        ((float *)floats.data)[i] = ((const uint8_t *)picture.data)[i];
    tk_request *cast = tk_op("Cast");
    add_input(cast, NULL, picture);
    tk_attr_int(cast, "to", 1);
    ck_assert_pstr_eq(op_difference(result_of(cast), floats), NULL);
    printf("A 1080p picture from the host, as floats: %.1f ms\n", median_ns(cast) / NS_PER_MS);
}

/* Plain C would take minutes over the whole product, so it checks rows from all over it. */
static void measure_matmul(struct tensor a, struct tensor b)
{
    tk_request *request = on_residents("MatMul", (struct tensor[]){a, b}, 2);
    struct tensor rows = tensor_random(DTYPE_INT32, SHAPE(4), 0, SIDE - 1);
    ck_assert_pstr_eq(op_difference(reference_gather(result_of(request), rows, 0, 0),
                                    reference_matmul(reference_gather(a, rows, 0, 0), b)),
                      NULL);
    double gflops = 2.0 * SIDE * SIDE * SIDE / median_ns(request);
    printf("MatMul of %d cubed: %.1f GFLOP/s, %.0f%% of the multiply-adds\n", SIDE, gflops,
           100 * gflops / peak_gflops);
    const char *given = getenv("VENDOR_GFLOPS");
    if (!given) {
        printf("Its target on hardware is 60%% of the vendor library's: set VENDOR_GFLOPS.\n");
        return;
    }
    char *rest;
    double vendor = strtod(given, &rest);
    ck_assert_msg(vendor > 0 && !*rest, "VENDOR_GFLOPS must be a positive number, not %s", given);
    report_share("MatMul against the vendor library", gflops / vendor, 60);
}

START_TEST(against_the_ceilings)
{
    struct outcome ceilings = run_command("exec '%s'", built_path("ceilings"));
    ck_assert_msg(ceilings.status == 0, "%s", ceilings.err);
    char *rest;
    copy_gbytes = strtod(ceilings.out, &rest);
    peak_gflops = strtod(rest, NULL);
    msgpack_object info = reply_result(wire_call(shared_wire, "info", NULL));
    on_hardware = !value_at(info, "device.software").via.boolean;
    printf("\n%s copies %.1f GB/s, and does multiply-adds at %.1f GFLOP/s.\n",
           value_string(info, "device.renderer"), copy_gbytes, peak_gflops);

    client = tk_open(shared_tkd.socket);
    struct tensor a = square(), b = square();
    measure_bandwidths(a, b);
    measure_transpose(a);
    measure_ragged_rows(a);
    measure_picture();
    measure_matmul(a, b);
    tk_close(client);
}

Suite *test_suite(void)
{
    Suite *suite = suite_create("bench_kernels");
    tcase_add_test(suite_add_daemon_case(suite, "kernels", false), against_the_ceilings);
    return suite;
}
