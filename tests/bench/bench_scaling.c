/* Time and memory at ten times the usual tensor size, and at ten times the usual node count. */
#include <stdio.h>

#include "bench/measure.h"
#include "proto/util/clock.h"
#include "proto/util/size.h"
#include "support/onnx/loading.h"

enum {
    USUAL_ELEMENTS = 1 << 21,
    USUAL_NODES = 2000,
    GROWTH = 10,
    WIDTH = 128, /* Of the models' tensors. */
    RUNS = 5,
    OPSET = 18,
};

/* Caches that hold the usual size and not the larger one cost a factor that is no algorithm's. */
#define NEARLY_LINEAR (1.5 * GROWTH)

struct cost {
    double ms, cpu_ms, mib; /* The last two are the daemon's. */
};

static void report_growth(const char *name, struct cost usual, struct cost large)
{
    printf("\n%s: %.1f to %.1f ms, %.1f to %.1f ms of CPU, %.1f to %.1f MiB\n", name, usual.ms,
           large.ms, usual.cpu_ms, large.cpu_ms, usual.mib, large.mib);
    report_at_most("Time", large.ms / usual.ms, NEARLY_LINEAR, "x");
    report_at_most("CPU time", large.cpu_ms / usual.cpu_ms, NEARLY_LINEAR, "x");
    report_at_most("Peak memory", large.mib / usual.mib, NEARLY_LINEAR, "x");
}

/* A daemon of its own, and the runs timed on it. */
struct trial {
    struct tkd tkd;
    tk_client *client;
    size_t resident;
    int runs;
    double ms[RUNS], cpu_ms[RUNS];
};

static struct trial open_trial(void)
{
    struct tkd tkd = tkd_start("");
    return (struct trial){tkd, tk_open(tkd.socket)};
}

static void reset_peak(struct trial *trial)
{
    pid_t pid = trial->tkd.process.pid;
    ck_assert_int_eq(run_command("echo 5 >/proc/%d/clear_refs", pid).status, 0);
    trial->resident = process_memory(pid, "VmRSS");
}

/* Times a request, together with the one before it if there is one. */
static tk_reply *timed_call(struct trial *trial, const tk_request *before,
                            const tk_request *request)
{
    pid_t pid = trial->tkd.process.pid;
    double cpu_ms = process_cpu_ms(pid);
    uint64_t start = clock_ns();
    if (before)
        call_ms(trial->client, before);
    tk_reply *reply = tk_call(trial->client, request);
    trial->ms[trial->runs] = ms_since(start);
    trial->cpu_ms[trial->runs++] = process_cpu_ms(pid) - cpu_ms;
    return reply;
}

static struct cost close_trial(struct trial *trial)
{
    size_t peak = process_memory(trial->tkd.process.pid, "VmHWM");
    tk_close(trial->client);
    tkd_stop(trial->tkd);
    return (struct cost){percentile(trial->ms, RUNS, 50), percentile(trial->cpu_ms, RUNS, 50),
                         (double)(peak - trial->resident) / MIB};
}

static void check_all(tk_reply *reply, double value)
{
    struct tensor output = output_of(succeeded(reply));
    ASSERT_TENSOR_EQ(output, tensor_filled(output.dtype, output.shape, value));
    tk_reply_free(reply);
}

/* A map, a fold, a scan and a matmul. Their inputs are all ones. */
static const struct {
    const char *op;
    struct shape other; /* Of a second input. */
    double answer;
} ops[] = {{"Neg", .answer = -1},
           {"ReduceMax", .answer = 1},
           {"cumprod", .answer = 1},
           {"MatMul", {2, {WIDTH, WIDTH}}, WIDTH}};

static tk_request *op_request(int row, int64_t elements)
{
    tk_request *request = tk_op(ops[row].op);
    add_input(request, NULL, tensor_filled(DTYPE_FLOAT32, SHAPE(elements / WIDTH, WIDTH), 1));
    if (ops[row].other.rank)
        add_input(request, NULL, tensor_filled(DTYPE_FLOAT32, ops[row].other, 1));
    return request;
}

static struct cost op_cost(int row, int64_t elements)
{
    struct trial trial = open_trial();
    call_ms(trial.client, op_request(row, WIDTH)); /* The compiler's memory is no part of it. */
    reset_peak(&trial);
    tk_request *request = op_request(row, elements);
    check_all(tk_call(trial.client, request), ops[row].answer);
    while (trial.runs < RUNS)
        tk_reply_free(succeeded(timed_call(&trial, NULL, request)));
    return close_trial(&trial);
}

START_TEST(tensors)
{
    report_growth(ops[_i].op, op_cost(_i, USUAL_ELEMENTS), op_cost(_i, GROWTH * USUAL_ELEMENTS));
}
END_TEST

/* Each of these takes y0, which is all ones, to a y that is all ones, in about `count` nodes. */

static void add_chain(struct pb *graph, int count, const char *op, const char *more)
{
    for (int i = 1; i < count; i++)
        model_add_node(graph, test_format("y%d = %s(y%d%s)", i, op, i - 1, more), NULL);
    model_add_node(graph, test_format("y = Identity(y%d)", count - 1), NULL);
}

static void fused_chain(struct pb *graph, int count)
{
    add_chain(graph, count, "Mul", ", y0");
}

static void unfused_chain(struct pb *graph, int count)
{
    model_add_weight(graph, "mean", tensor_filled(DTYPE_FLOAT32, SHAPE(WIDTH, WIDTH), 1.0 / WIDTH));
    add_chain(graph, count, "MatMul", ", mean");
}

static void many_weights(struct pb *graph, int count)
{
    for (int i = 1; i <= count; i++) {
        model_add_weight(graph, test_format("w%d", i),
                         tensor_filled(DTYPE_FLOAT32, SHAPE(WIDTH), 1 + i));
        model_add_node(graph, test_format("y%d = Min(y%d, w%d)", i, i - 1, i), NULL);
    }
    model_add_node(graph, test_format("y = Identity(y%d)", count), NULL);
}

static void wide_fan(struct pb *graph, int count)
{
    struct pb *join = model_add_node(graph, "y = Concat()", "{axis: 0}");
    for (int i = 1; i <= count; i++) {
        model_add_node(graph, test_format("y%d = ReduceMax(y0)", i), NULL);
        pb_string(join, NODE_INPUT, test_format("y%d", i));
    }
}

static void pausing_chain(struct pb *graph, int count)
{
    for (int i = 1; i <= count / 4; i++) {
        model_add_node(graph, test_format("c%d = Cast(y%d)", i, i - 1), "{to: %d}",
                       model_element_type(DTYPE_BOOL));
        model_add_node(graph, test_format("p%d = Compress(y%d, c%d)", i, i - 1, i), NULL);
        model_add_node(graph, test_format("q%d = Neg(p%d)", i, i), NULL);
        model_add_node(graph, test_format("y%d = Neg(q%d)", i, i), NULL);
    }
    model_add_node(graph, test_format("y = Identity(y%d)", count / 4), NULL);
}

static const struct {
    const char *name;
    void (*add_nodes)(struct pb *graph, int count);
} graphs[] = {
    {"A chain that fuses", fused_chain},         {"A chain of matmuls", unfused_chain},
    {"A weight for each node", many_weights},    {"Branches joined by one node", wide_fan},
    {"A pause every four nodes", pausing_chain},
};

static struct bytes graph_file(int row, int count)
{
    struct pb *graph = pb_new();
    model_add_input(graph, "y0", DTYPE_FLOAT32, "[n]");
    graphs[row].add_nodes(graph, count);
    model_add_output(graph, "y", DTYPE_FLOAT32, NULL);
    return model_encode(graph, OPSET);
}

/* Times from sending the file to the first answer. */
static void load_and_run(struct trial *trial, struct bytes file)
{
    tk_request *request = tk_infer("m");
    add_input(request, "y0", tensor_filled(DTYPE_FLOAT32, SHAPE(WIDTH), 1));
    check_all(timed_call(trial, tk_load("m", file.data, file.size), request), 1);
    call_ms(trial->client, tk_unload("m"));
}

static struct cost graph_cost(int row, int count)
{
    struct trial trial = open_trial();
    load_and_run(&trial, graph_file(row, USUAL_NODES / GROWTH));
    reset_peak(&trial);
    struct bytes file = graph_file(row, count);
    for (trial.runs = 0; trial.runs < RUNS;)
        load_and_run(&trial, file);
    return close_trial(&trial);
}

START_TEST(nodes)
{
    report_growth(graphs[_i].name, graph_cost(_i, USUAL_NODES),
                  graph_cost(_i, GROWTH * USUAL_NODES));
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("bench_scaling");
    ADD_TABLE_TEST(suite_add_case(suite, "tensors"), tensors, ops);
    ADD_TABLE_TEST(suite_add_case(suite, "nodes"), nodes, graphs);
    return suite;
}
