#include "engine/known_answers.h"

#include <math.h>

#include "ops/ops.h"

enum {
    OPSET = 12,   /* The last in which ReduceSum's axes are an attribute. */
    LARGEST = 61, /* Of the operands, which are whole, so that sums are exact in any order. */
    WINDOW = 3,   /* The side of the pool's and the convolution's. */
    MAX_OPERANDS = 3,
};

/* An op, and how the host computes one element of its result. */
struct question {
    const char *op;
    float (*answer)(const struct question *question, int64_t at);
    struct shape operands[MAX_OPERANDS], result; /* An operand of rank 0 is absent. */
    struct attribute attribute;
    float tolerance; /* Relative. */
    bool indexed;    /* The second operand is of integers. */
    int opset;       /* If not OPSET. */
    bool packed;     /* The second operand is a constant of bytes, which a Cast widens. */
};

static float operand(int which, int64_t at)
{
    uint32_t mixed = ((uint32_t)at * MAX_OPERANDS + (uint32_t)which + 1) * 2654435761U;
    return (float)(1 + ((mixed ^ mixed >> 15U) * 2246822519U >> 16U) % LARGEST);
}

static float quotient(const struct question *question, int64_t at)
{
    (void)question;
    return operand(0, at) / operand(1, at);
}

static float exponential(const struct question *question, int64_t at)
{
    (void)question;
    return expf(operand(0, at));
}

static float gathered(const struct question *question, int64_t at)
{
    int64_t width = question->result.dims[1];
    return operand(0, (int64_t)operand(1, at / width) * width + at % width);
}

static float transposed(const struct question *question, int64_t at)
{
    int64_t width = question->result.dims[1];
    return operand(0, at % width * question->result.dims[0] + at / width);
}

static float sum_of(int64_t first, int64_t end)
{
    float sum = 0;
    for (int64_t i = first; i < end; i++)
        sum += operand(0, i);
    return sum;
}

static float row_sum(const struct question *question, int64_t at)
{
    int64_t width = question->operands[0].dims[1];
    return sum_of(at * width, (at + 1) * width);
}

static float running_sum(const struct question *question, int64_t at)
{
    return sum_of(at - at % question->result.dims[1], at + 1);
}

static float running_sum_down(const struct question *question, int64_t at)
{
    float sum = 0;
    for (; at >= 0; at -= question->result.dims[1])
        sum += operand(0, at);
    return sum;
}

static float product(const struct question *question, int64_t at)
{
    int64_t depth = question->operands[0].dims[1], columns = question->result.dims[1];
    float sum = 0;
    for (int64_t i = 0; i < depth; i++)
        sum += operand(0, at / columns * depth + i) * operand(1, i * columns + at % columns);
    return sum;
}

/* What one tap of a result's window sees in one channel of a square picture. */
static float tapped(const struct question *question, int64_t at, int64_t channel, int64_t tap)
{
    int64_t side = question->operands[0].dims[3], result_side = question->result.dims[3];
    int64_t border = (result_side + WINDOW - 1 - side) / 2;
    int64_t y = at / result_side % result_side + tap / WINDOW - border;
    int64_t x = at % result_side + tap % WINDOW - border;
    return MIN(y, x) < 0 || MAX(y, x) >= side ? 0 : operand(0, (channel * side + y) * side + x);
}

static int64_t result_channel(const struct question *question, int64_t at)
{
    return at / (question->result.dims[2] * question->result.dims[3]);
}

static float pooled(const struct question *question, int64_t at)
{
    float most = 0;
    for (int tap = 0; tap < WINDOW * WINDOW; tap++)
        most = fmaxf(most, tapped(question, at, result_channel(question, at), tap));
    return most;
}

static float convolved(const struct question *question, int64_t at)
{
    int64_t taps = (int64_t)WINDOW * WINDOW, depth = question->operands[1].dims[1] * taps;
    int64_t first_channel = depth == taps ? result_channel(question, at) : 0; /* If depthwise. */
    float sum = 0;
    for (int64_t i = 0; i < depth; i++)
        sum += tapped(question, at, first_channel + i / taps, i % taps) *
               operand(1, result_channel(question, at) * depth + i);
    return sum;
}

static float softmax(const struct question *question, int64_t at)
{
    int64_t width = question->result.dims[1], first = at - at % width;
    double sum = 0;
    for (int64_t i = first; i < first + width; i++)
        sum += exp((double)operand(0, i) - operand(0, at));
    return (float)(1 / sum);
}

static float attended(const struct question *question, int64_t at)
{
    int64_t width = question->result.dims[3], query = at - at % width;
    double sum = 0, total = 0;
    for (int64_t key = 0; key < shape_count(&question->operands[1]); key += width) {
        double dot = 0;
        for (int64_t i = 0; i < width; i++)
            dot += operand(0, query + i) * operand(1, key + i);
        double power = exp(dot * question->attribute.floats[0]);
        sum += power * operand(2, key + at % width);
        total += power;
    }
    return (float)(sum / total);
}

#define INTS(name, is_list, count, ...)                                \
    {                                                                  \
        name, ATTRIBUTE_INT, is_list, count, .ints = (const int64_t[]) \
        {                                                              \
            __VA_ARGS__                                                \
        }                                                              \
    }

/* Products of two sizes share their programs, and each comes twice: a driver that specialises
 * programs for their uniforms has been seen to return to the wrong one. */
static const struct question questions[] = {
    {"Div", quotient, {{1, {2051}}, {1, {2051}}}, {1, {2051}}},
    {"Exp", exponential, {{1, {256}}}, {1, {256}}, .tolerance = 1e-5F},
    {"Gather", gathered, {{2, {LARGEST + 1, 8}}, {1, {12}}}, {2, {12, 8}}, .indexed = true},
    {"Transpose", transposed, {{2, {30, 62}}}, {2, {62, 30}}},
    {"ReduceSum", row_sum, {{2, {6, 200}}}, {2, {6, 1}}, INTS("axes", true, 1, 1)},
    {"cumsum", running_sum, {{2, {5, 70}}}, {2, {5, 70}}, INTS("axis", false, 1, 1)},
    {"cumsum", running_sum_down, {{2, {9, 32}}}, {2, {9, 32}}},
    {"MatMul", product, {{2, {40, 24}}, {2, {24, 48}}}, {2, {40, 48}}},
    {"MatMul", product, {{2, {40, 24}}, {2, {24, 48}}}, {2, {40, 48}}},
    {"MatMul", product, {{2, {36, 28}}, {2, {28, 60}}}, {2, {36, 60}}},
    {"MatMul", product, {{2, {36, 28}}, {2, {28, 60}}}, {2, {36, 60}}},
    {"MatMul", product, {{2, {20, 136}}, {2, {136, 36}}}, {2, {20, 36}}},
    {"MatMul", product, {{2, {1, 320}}, {2, {320, 32}}}, {2, {1, 32}}},
    {"MatMul", product, {{2, {6, 8}}, {2, {8, 8}}}, {2, {6, 8}}},
    {"MatMul", product, {{2, {1, 64}}, {2, {64, 32}}}, {2, {1, 32}}, .packed = true},
    {"Softmax", softmax, {{2, {6, 200}}}, {2, {6, 200}}, .tolerance = 1e-4F},
    {"Attention",
     attended,
     {{4, {1, 1, 6, 16}}, {4, {1, 1, 40, 16}}, {4, {1, 1, 40, 16}}},
     {4, {1, 1, 6, 16}},
     {"scale", ATTRIBUTE_FLOAT, false, 1, .floats = (const double[]){0x1p-11}},
     1e-4F,
     .opset = 23},
    {"MaxPool",
     pooled,
     {{4, {1, 8, 7, 7}}},
     {4, {1, 8, 5, 5}},
     INTS("kernel_shape", true, 2, WINDOW, WINDOW)},
    {"Conv",
     convolved,
     {{4, {1, 8, 7, 7}}, {4, {48, 8, WINDOW, WINDOW}}},
     {4, {1, 48, 7, 7}},
     INTS("pads", true, 4, 1, 1, 1, 1)},
    {"Conv",
     convolved,
     {{4, {1, 8, 7, 7}}, {4, {8, 1, WINDOW, WINDOW}}},
     {4, {1, 8, 5, 5}},
     INTS("group", false, 1, 8)},
};

enum {
    QUESTIONS = COUNT_OF(questions),
    MAX_SLOTS = QUESTIONS * (1 + MAX_OPERANDS), /* The results, and then the operands. */
};

struct parts {
    struct node nodes[2 * QUESTIONS]; /* Casts, which end where the questions' own begin. */
    int cast_count;
    struct slot slots[MAX_SLOTS];
    struct declaration declarations[MAX_SLOTS];
    int ids[MAX_SLOTS];
};

static const int *add_slot(struct graph *graph, struct parts *parts, const char *name,
                           enum dtype dtype, struct shape shape)
{
    int id = graph->slot_count++;
    parts->ids[id] = id;
    parts->slots[id].name = name;
    parts->declarations[id] = (struct declaration){name, dtype, true, shape};
    return &parts->ids[id];
}

static void add_nodes(struct graph *graph, struct parts *parts)
{
    for (int i = 0; i < QUESTIONS; i++) {
        const struct question *asked = &questions[i];
        parts->nodes[QUESTIONS + i] = (struct node){
            "",
            "",
            asked->op,
            asked->opset ? asked->opset : OPSET,
            0,
            1,
            asked->attribute.name != NULL,
            .outputs = add_slot(graph, parts, asked->op, DTYPE_FLOAT32, asked->result),
            .attributes = &asked->attribute};
    }
    for (int i = 0; i < QUESTIONS; i++) {
        const struct question *asked = &questions[i];
        struct node *node = &parts->nodes[QUESTIONS + i];
        node->inputs = add_slot(graph, parts, "first", DTYPE_FLOAT32, asked->operands[0]);
        node->input_count = 1;
        while (!asked->packed && node->input_count < MAX_OPERANDS &&
               asked->operands[node->input_count].rank)
            add_slot(graph, parts, "other", asked->indexed ? DTYPE_INT32 : DTYPE_FLOAT32,
                     asked->operands[node->input_count++]);
    }
}

static const struct attribute to_float = INTS("to", false, 1, 1);

/* After all the graph's inputs. */
static bool add_packed_operand(struct graph *graph, struct parts *parts, int question)
{
    struct shape shape = questions[question].operands[1];
    size_t count = (size_t)shape_count(&shape);
    struct constant *constant = ARENA_NEW(&graph->arena, struct constant, 1);
    uint8_t *bytes = ARENA_NEW(&graph->arena, uint8_t, count);
    int *inputs = ARENA_NEW(&graph->arena, int, 2);
    if (!constant || !bytes || !inputs)
        return false;
    for (size_t i = 0; i < count; i++)
        bytes[i] = (uint8_t)operand(1, (int64_t)i);
    *constant = (struct constant){{DTYPE_UINT8, shape, bytes}, hash_bytes(bytes, count)};
    const int *narrow = add_slot(graph, parts, "bytes", DTYPE_UINT8, shape);
    const int *wide = add_slot(graph, parts, "other", DTYPE_FLOAT32, shape);
    parts->slots[*narrow].constant = constant;
    parts->nodes[QUESTIONS - ++parts->cast_count] = (struct node){
        "", "", "Cast", OPSET, 1, 1, 1, .inputs = narrow, .outputs = wide, .attributes = &to_float};

    struct node *node = &parts->nodes[QUESTIONS + question];
    inputs[0] = node->inputs[0];
    inputs[node->input_count++] = *wide;
    node->inputs = inputs;
    return true;
}

static bool add_block(struct graph *graph, struct parts *parts)
{
    add_nodes(graph, parts);
    int input_count = graph->slot_count - QUESTIONS;
    for (int i = 0; i < QUESTIONS; i++)
        if (questions[i].packed && !add_packed_operand(graph, parts, i))
            return false;
    graph->main = (struct block){QUESTIONS + parts->cast_count,
                                 input_count,
                                 QUESTIONS,
                                 parts->nodes + QUESTIONS - parts->cast_count,
                                 parts->ids + QUESTIONS,
                                 parts->ids};
    return true;
}

struct graph *known_answers_graph(struct error *error)
{
    struct graph *graph = graph_create();
    struct parts *parts = graph ? ARENA_NEW(&graph->arena, struct parts, 1) : NULL;
    if (!parts || !add_block(graph, parts)) {
        graph_release(graph);
        error_no_memory(error);
        return NULL;
    }
    graph->slots = parts->slots;
    graph->outputs = parts->declarations;
    graph->inputs = parts->declarations + QUESTIONS;
    graph->is_model = true;
    hash_add_string(&graph->hash, "known answers");
    graph_index_slots(graph);
    if (ops_check_graph(graph, error))
        return graph;
    graph_release(graph);
    return NULL;
}

static bool make_operand(struct graph *graph, int slot, int which, struct tensor *tensor)
{
    const struct declaration *declared = &graph->inputs[slot - QUESTIONS];
    int64_t count = shape_count(&declared->shape);
    void *data = arena_alloc(&graph->arena, (size_t)count, sizeof(float));
    for (int64_t i = 0; data && i < count; i++) {
        if (declared->dtype == DTYPE_INT32)
            ((int32_t *)data)[i] = (int32_t)operand(which, i);
        else
            ((float *)data)[i] = operand(which, i);
    }
    *tensor = (struct tensor){declared->dtype, declared->shape, data};
    return data != NULL;
}

struct task *known_answers_task(struct graph *graph, struct variants variants, struct error *error)
{
    struct task_tensor inputs[MAX_SLOTS] = {0};
    struct wanted_output outputs[QUESTIONS];
    for (int i = 0; i < QUESTIONS; i++) {
        const struct node *node = &graph->main.nodes[graph->main.node_count - QUESTIONS + i];
        outputs[i] = (struct wanted_output){i};
        for (int which = 0; which < node->input_count - questions[i].packed; which++) {
            int slot = node->inputs[which];
            if (!make_operand(graph, slot, which, &inputs[slot - QUESTIONS].tensor)) {
                error_no_memory(error);
                return NULL;
            }
        }
    }
    return task_create(&(struct task_request){graph, inputs, outputs, QUESTIONS, variants}, error);
}

static bool check_answer(const struct question *question, const struct tensor *result,
                         struct error *error)
{
    const float *given = result->data;
    for (int64_t at = 0; at < shape_count(&result->shape); at++) {
        float right = question->answer(question, at);
        if (!(fabsf(given[at] - right) <= question->tolerance * right))
            return error_set(error, STATUS_UNAVAILABLE,
                             "element %d of %s on %s is %.9g, and should be %.9g", (int)at,
                             question->op, shape_text(&question->operands[0]).text,
                             (double)given[at], (double)right);
    }
    return true;
}

bool known_answers_check(const struct task *task, struct error *error)
{
    if (task_state(task) != TASK_DONE)
        return error_set(error, task_error(task)->code, "no answer came: %s",
                         task_error(task)->message);
    for (int i = 0; i < QUESTIONS; i++)
        if (!check_answer(&questions[i], &task_outputs(task)[i].tensor, error))
            return false;
    return true;
}
