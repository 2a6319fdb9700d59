/* All values are small whole numbers, so that every answer is exact in any order of sums. */
#include "soak/traffic.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "bench/measure.h"
#include "support/onnx/loading.h"
#include "support/random.h"

enum {
    VARIANTS = 32, /* Of the model, each with weights of its own. */
    NAMED = 4,     /* The first variants are also loaded by name. */
    FEATURES = 16,
    MOST_ELEMENTS = 20000, /* Enough to go through shared memory. */
};

static struct {
    struct bytes file;
    float weights[FEATURES * FEATURES];
    char name[8];
} models[VARIANTS];

static float left[MOST_ELEMENTS], right[MOST_ELEMENTS];

static void randomize(float *values, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        values[i] = (float)random_int(-9, 9);
}

void traffic_prepare(void)
{
    for (int i = 0; i < VARIANTS; i++) {
        randomize(models[i].weights, FEATURES * FEATURES);
        struct pb *graph = sample_graph("product = MatMul(x, w); y = Relu(product)");
        model_add_weight(
            graph, "w",
            (struct tensor){DTYPE_FLOAT32, SHAPE(FEATURES, FEATURES), models[i].weights});
        models[i].file = model_encode(graph, 18);
        snprintf(models[i].name, sizeof models[i].name, "m%d", i);
    }
}

void traffic_clean_up(tk_client *client)
{
    for (int i = 0; i < NAMED; i++)
        tk_reply_free(tk_call(client, tk_unload(models[i].name)));
}

static tk_request *with_random(tk_request *request, const char *name, struct shape shape,
                               float *values)
{
    randomize(values, shape_count(&shape));
    add_input(request, name, (struct tensor){DTYPE_FLOAT32, shape, values});
    return request;
}

/* Returns zeros for the caller to fill. */
static float *expect(struct caller *caller, struct shape shape)
{
    caller->shape = shape;
    caller->expected = calloc((size_t)shape_count(&shape) + 1, sizeof(float));
    if (!caller->expected)
        abort();
    return caller->expected;
}

static tk_request *cumsum_of(struct caller *caller, int64_t length)
{
    tk_request *request = with_random(tk_op("cumsum"), NULL, SHAPE(length), left);
    float *sums = expect(caller, SHAPE(length));
    for (int64_t i = 0; i < length; i++)
        sums[i] = left[i] + (i > 0 ? sums[i - 1] : 0);
    return request;
}

static tk_request *usual_cumsum(struct caller *caller)
{
    return cumsum_of(caller, 128);
}

static tk_request *odd_cumsum(struct caller *caller)
{
    return cumsum_of(caller, random_int(0, 1000));
}

static tk_request *shared_cumsum(struct caller *caller)
{
    return cumsum_of(caller, random_int(MOST_ELEMENTS / 2, MOST_ELEMENTS));
}

static tk_request *hurried_cumsum(struct caller *caller)
{
    tk_request *request = odd_cumsum(caller);
    tk_request_timeout(request, (uint32_t)random_int(1, 200));
    caller->excuse = TK_DEADLINE_EXCEEDED;
    return request;
}

static tk_request *broadcast_add(struct caller *caller)
{
    int64_t rows = random_int(1, 12), columns = random_int(1, 12);
    tk_request *request = with_random(tk_op("Add"), NULL, SHAPE(rows, columns), left);
    with_random(request, NULL, SHAPE(columns), right);
    float *sums = expect(caller, SHAPE(rows, columns));
    for (int64_t i = 0; i < rows * columns; i++)
        sums[i] = left[i] + right[i % columns];
    return request;
}

/* One in ten has a bad index, and must fail alone in its batch. */
static tk_request *gather(struct caller *caller)
{
    static int32_t indices[FEATURES];
    tk_request *request = with_random(tk_op("Gather"), NULL, SHAPE(100), left);
    float *picked = expect(caller, SHAPE(FEATURES));
    for (int i = 0; i < FEATURES; i++) {
        indices[i] = (int32_t)random_int(0, 99);
        picked[i] = left[indices[i]];
    }
    if (random_int(1, 10) == 1) {
        indices[random_int(0, FEATURES - 1)] = 100;
        caller->excuse = TK_INVALID_ARGUMENT;
        caller->may_succeed = false;
    }
    add_input(request, NULL, (struct tensor){DTYPE_INT32, SHAPE(FEATURES), indices});
    return request;
}

/* Planning pauses for the count. */
static tk_request *compress(struct caller *caller)
{
    static bool wanted[100];
    tk_request *request = with_random(tk_op("Compress"), NULL, SHAPE(100), left);
    float *picked = expect(caller, SHAPE(100));
    caller->shape.dims[0] = 0;
    for (int i = 0; i < 100; i++)
        if ((wanted[i] = random_int(0, 1)))
            picked[caller->shape.dims[0]++] = left[i];
    add_input(request, NULL, (struct tensor){DTYPE_BOOL, SHAPE(100), wanted});
    return request;
}

static tk_request *kept_output(struct caller *caller)
{
    (void)caller;
    tk_request *request = with_random(tk_op("Neg"), NULL, SHAPE(200), left);
    tk_keep(request, NULL);
    return request;
}

static tk_request *infer(struct caller *caller, const char *name, int variant)
{
    int64_t rows = random_int(1, 8);
    tk_request *request = with_random(tk_infer(name), "x", SHAPE(rows, FEATURES), left);
    float *y = expect(caller, SHAPE(rows, FEATURES));
    for (int64_t i = 0; i < rows * FEATURES; i++) {
        for (int k = 0; k < FEATURES; k++)
            y[i] += left[i / FEATURES * FEATURES + k] *
                    models[variant].weights[k * FEATURES + i % FEATURES];
        y[i] = MAX(y[i], 0);
    }
    return request;
}

static tk_request *private_model(struct caller *caller)
{
    if (!caller->model) {
        caller->variant = (int)random_int(0, VARIANTS - 1);
        caller->loads_model = true;
        struct bytes file = models[caller->variant].file;
        return tk_load(NULL, file.data, file.size);
    }
    const char *name = tk_string(tk_get(tk_result(caller->model), "model"));
    if (random_int(1, 20) > 1)
        return infer(caller, name, caller->variant);
    tk_request *request = tk_unload(name);
    tk_reply_free(caller->model);
    caller->model = NULL;
    return request;
}

/* Others load, replace and unload it at any moment. */
static tk_request *named_model(struct caller *caller)
{
    int64_t variant = random_int(0, NAMED - 1), choice = random_int(1, 100);
    const char *name = models[variant].name;
    if (choice <= 4)
        return tk_load(name, models[variant].file.data, models[variant].file.size);
    caller->excuse = TK_NOT_FOUND;
    return choice == 5 ? tk_unload(name) : infer(caller, name, (int)variant);
}

#define KIND(percent, make)  \
    {                        \
        percent, #make, make \
    }

static const struct {
    int percent;
    const char *name;
    tk_request *(*make)(struct caller *caller);
} kinds[] = {
    KIND(25, usual_cumsum),  KIND(6, odd_cumsum),   KIND(1, shared_cumsum), KIND(2, hurried_cumsum),
    KIND(15, broadcast_add), KIND(15, gather),      KIND(4, compress),      KIND(2, kept_output),
    KIND(15, private_model), KIND(15, named_model),
};

void traffic_send(struct caller *caller)
{
    size_t kind = 0;
    for (int64_t draw = random_int(0, 99); draw >= kinds[kind].percent; kind++)
        draw -= kinds[kind].percent;
    free(caller->expected);
    *caller = (struct caller){caller->client, caller->model, caller->variant, kinds[kind].name,
                              .may_succeed = true};
    tk_request *request = kinds[kind].make(caller);
    tk_submit(caller->client, request, NULL);
    tk_request_free(request);
}

static const char *find_fault(const struct caller *caller, const tk_reply *reply)
{
    if (tk_reply_status(reply) != TK_OK)
        return tk_reply_status(reply) == caller->excuse ? NULL : tk_reply_error(reply);
    if (!caller->may_succeed)
        return "it should have failed";
    if (!caller->expected)
        return NULL;
    struct tensor expected = {DTYPE_FLOAT32, caller->shape, caller->expected};
    return tensor_difference(output_of(reply), expected, 0, 0);
}

void traffic_check(struct caller *caller, tk_reply *reply)
{
    const char *fault = find_fault(caller, reply);
    if (fault) {
        printf("A wrong answer to %s: %s\n", caller->kind, fault);
        _exit(EXIT_FAILURE);
    }
    if (caller->loads_model)
        caller->model = reply;
    else
        tk_reply_free(reply);
}
