#include "bench/measure.h"

#include <math.h>
#include <stdlib.h>

#include "proto/util/clock.h"

void add_input(tk_request *request, const char *name, struct tensor tensor)
{
    tk_input(request, name, (tk_dtype)tensor.dtype, tensor.shape.rank, tensor.shape.dims,
             tensor.data);
}

struct tensor in_shared_memory(tk_client *client, struct tensor tensor)
{
    void *memory = tk_alloc(client, tensor_bytes(&tensor));
    ck_assert_ptr_nonnull(memory);
    tensor.data = memcpy(memory, tensor.data, tensor_bytes(&tensor));
    return tensor;
}

struct tensor output_of(const tk_reply *reply)
{
    const tk_tensor *output = tk_output(reply, 0);
    struct tensor tensor = {
        (enum dtype)tk_tensor_dtype(output), {tk_tensor_rank(output)}, tk_tensor_data(output)};
    for (int axis = 0; axis < tensor.shape.rank; axis++)
        tensor.shape.dims[axis] = tk_tensor_shape(output)[axis];
    return tensor;
}

/* An assertion that holds costs Check a write to a file, which must not be timed. */
tk_reply *succeeded(tk_reply *reply)
{
    if (tk_reply_status(reply) != TK_OK)
        ck_abort_msg("%s: %s", tk_status_name(tk_reply_status(reply)), tk_reply_error(reply));
    return reply;
}

double ms_since(uint64_t start_ns)
{
    return (double)(clock_ns() - start_ns) / NS_PER_MS;
}

double call_ms(tk_client *client, const tk_request *request)
{
    uint64_t start = clock_ns();
    tk_reply_free(succeeded(tk_call(client, request)));
    return ms_since(start);
}

double median_call_ms(tk_client *client, const tk_request *request, size_t runs)
{
    for (size_t i = 0; i <= runs / 10; i++)
        call_ms(client, request);
    double *times = test_alloc(runs, sizeof *times);
    for (size_t i = 0; i < runs; i++)
        times[i] = call_ms(client, request);
    return percentile(times, runs, 50);
}

static int compare_doubles(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

double percentile(double *values, size_t count, double percent)
{
    qsort(values, count, sizeof *values, compare_doubles);
    return values[(size_t)ceil(percent / 100 * (double)count) - 1];
}

static void report(const char *what, double figure, const char *bound, double target,
                   const char *unit, bool met)
{
    printf("%-58s %7.2f%s   target %s %g%s: %s\n", what, figure, unit, bound, target, unit,
           met ? "met" : "MISSED");
}

void report_at_least(const char *what, double figure, double target, const char *unit)
{
    report(what, figure, "at least", target, unit, figure >= target);
}

void report_at_most(const char *what, double figure, double target, const char *unit)
{
    report(what, figure, "at most", target, unit, figure <= target);
}
