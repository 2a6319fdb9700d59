/* Models whose planning must wait for values from the device: NonZero's count, If's condition. */
#include "engine/engine.h"
#include "support/daemon/expect.h"
#include "support/onnx/loading.h"

enum {
    OPSET = 18,
    LENGTH = 5000, /* Too long to be worked out while planning. */
};

/*
 * Pauses twice. `places` are those of x's positive values, and y is x's values there, doubled if
 * their sum is past LENGTH / 4 and else negated. `doubled` lives across both pauses.
 */
static struct pb *pausing_graph(void)
{
    struct pb *graph = sample_graph("doubled = Add(x, x); positive = Greater(x, zero);"
                                    "places = NonZero(positive); picked = Gather(x, places);"
                                    "sum = ReduceSum(picked); large = Greater(sum, threshold)");
    model_add_weight(graph, "zero", tensor_literal("0"));
    model_add_weight(graph, "threshold", tensor_filled(DTYPE_FLOAT32, SCALAR_SHAPE, LENGTH / 4.0));
    struct pb *node = model_add_node(graph, "y = If(large)", NULL);
    model_add_subgraph(node, "then_branch", sample_branch("t = Gather(doubled, places)", "t"));
    model_add_subgraph(node, "else_branch", sample_branch("e = Neg(picked)", "e"));
    model_add_output(graph, "places", DTYPE_INT64, NULL);
    return graph;
}

/* From nothing positive, through few, to nearly all. Whole numbers keep the sum exact. */
static struct tensor sample_input(int kind)
{
    static const double lowest[] = {-9, -200, -9, -1}, highest[] = {0, 3, 9, 30};
    struct tensor whole =
        tensor_random(DTYPE_INT32, SHAPE(LENGTH), lowest[kind % 4], highest[kind % 4]);
    struct tensor x = tensor_filled(DTYPE_FLOAT32, whole.shape, 0);
    for (int i = 0; i < LENGTH; i++)
        tensor_set(&x, i, tensor_get(&whole, i));
    return x;
}

static void check_outputs(struct tensor x, struct tensor y, struct tensor places)
{
    int64_t *found = test_alloc(LENGTH, sizeof *found), count = 0;
    double sum = 0;
    for (int i = 0; i < LENGTH; i++) {
        if (tensor_get(&x, i) > 0) {
            found[count++] = i;
            sum += tensor_get(&x, i);
        }
    }
    struct tensor expected = tensor_filled(DTYPE_FLOAT32, SHAPE(1, count), 0);
    for (int64_t i = 0; i < count; i++)
        tensor_set(&expected, i, tensor_get(&x, found[i]) * (sum > LENGTH / 4.0 ? 2 : -1));
    ASSERT_TENSOR_EQ(places, ((struct tensor){DTYPE_INT64, expected.shape, found}));
    ASSERT_TENSOR_EQ(y, expected);
}

/* They start under one key, so they can share a batch, and part ways at each pause. */
START_TEST(pipelined_requests_each_get_their_own_answer)
{
    enum {
        COUNT = 12
    };
    const char *model = wire_load(shared_wire, model_encode(pausing_graph(), OPSET));
    struct tensor inputs[COUNT];
    uint32_t ids[COUNT];
    for (int i = 0; i < COUNT; i++)
        inputs[i] = i < COUNT - 2 ? sample_input(i) : inputs[2];
    for (int i = 0; i < COUNT; i++)
        ids[i] = wire_send(shared_wire, "infer", "{model: %s, inputs: {x: %t}}", model, inputs[i]);
    for (int i = 0; i < COUNT; i++) {
        struct reply reply = wire_wait(shared_wire, ids[i]);
        check_outputs(inputs[i], reply_output(reply, "y"), reply_output(reply, "places"));
    }
}

START_TEST(only_the_branch_taken_must_be_valid)
{
    struct pb *graph = sample_graph("sum = ReduceSum(x); positive = Greater(sum, zero)");
    model_add_weight(graph, "zero", tensor_literal("0"));
    model_add_weight(graph, "three", tensor_literal("[1, 2, 3]"));
    struct pb *node = model_add_node(graph, "y = If(positive)", NULL);
    model_add_subgraph(node, "then_branch", sample_branch("", "x"));
    model_add_subgraph(node, "else_branch", sample_branch("e = Add(x, three)", "e"));
    const char *model = wire_load(shared_wire, model_encode(graph, OPSET));

    const char *args = "{model: %s, inputs: {x: %t}}";
    struct tensor up = tensor_filled(DTYPE_FLOAT32, SHAPE(LENGTH), 1);
    struct tensor down = tensor_filled(DTYPE_FLOAT32, SHAPE(LENGTH), -1);
    uint32_t bad = wire_send(shared_wire, "infer", args, model, down);
    ASSERT_TENSOR_EQ(reply_output(wire_call(shared_wire, "infer", args, model, up), "y"), up);
    ASSERT_ERROR(wire_wait(shared_wire, bad), "invalid_argument", "Add");
}

struct job {
    struct tensor x;
    struct task *task;
    struct batch *batch;
    int segments;
};

static struct job start_job(struct graph *graph, struct tensor x)
{
    struct error error;
    struct task *task = task_create(&(struct task_request){graph, &(struct task_tensor){x},
                                                           (struct wanted_output[]){{0}, {1}}, 2},
                                    &error);
    ck_assert_msg(task, "%s", error.message);
    return (struct job){x, task};
}

/* Returns false once the job is over. */
static bool step_job(struct engine *engine, struct job *job)
{
    engine_poll(engine);
    if (!job->batch) {
        if (task_state(job->task) != TASK_READY)
            return false;
        if (engine_prepare(engine, job->task, &(struct planning_costs){0}) > 0) {
            job->batch = engine_begin_batch(engine, &job->task, 1);
            job->segments++;
        }
    } else if (!batch_step(job->batch)) {
        batch_end(job->batch);
        job->batch = NULL;
    }
    return true;
}

/* The queue decides what runs when, so to be sure of interleaving this drives the engine itself. */
START_TEST(two_paused_jobs_take_turns)
{
    struct error error;
    struct engine *engine = engine_open(
        &(struct engine_options){.device.baseline = _i, .memory_limit = 1 << 26}, &error);
    ck_assert_msg(engine, "%s", error.message);
    struct graph *graph = load_ok(model_new(pausing_graph(), OPSET));
    struct job jobs[] = {start_job(graph, sample_input(1)), start_job(graph, sample_input(3))};
    for (bool busy = true; busy;) {
        busy = step_job(engine, &jobs[0]);
        busy |= step_job(engine, &jobs[1]);
    }
    for (size_t i = 0; i < COUNT_OF(jobs); i++) {
        ck_assert_msg(task_state(jobs[i].task) == TASK_DONE, "%s",
                      task_error(jobs[i].task)->message);
        ck_assert_int_ge(jobs[i].segments, 3);
        const struct task_tensor *outputs = task_outputs(jobs[i].task);
        check_outputs(jobs[i].x, outputs[0].tensor, outputs[1].tensor);
        task_destroy(jobs[i].task);
    }
    engine_close(engine);
}

static void add_tests(TCase *tcase)
{
    tcase_add_test(tcase, pipelined_requests_each_get_their_own_answer);
    tcase_add_test(tcase, only_the_branch_taken_must_be_valid);
}

Suite *test_suite(void)
{
    Suite *suite = suite_create("pausing");
    suite_add_both_ways(suite, add_tests);
    tcase_add_loop_test(suite_add_case(suite, "engine"), two_paused_jobs_take_turns, 0, 2);
    return suite;
}
