#include "client/cli/workload/workload.h"

#include <inttypes.h>
#include <string.h>

#include "client/cli/core/call.h"
#include "client/cli/core/file.h"
#include "client/cli/core/progress.h"
#include "client/cli/core/text.h"
#include "client/cli/picture/preprocess.h"
#include "client/cli/workload/attributes.h"
#include "client/cli/workload/inputs.h"
#include "client/cli/workload/model.h"

const struct option run_options[] = {
    {"priority", "LEVEL", "high, normal or low (default: $TKD_PRIORITY, or normal)"},
    {"no-shm", NULL, "send large tensors through the socket, not shared memory"},
    {0},
};

const struct option op_options[] = {
    {"attr", "NAME=VALUE", "an op's attribute; --NAME VALUE is short for it"},
    {"opset", "N", "the op's ONNX opset (default: the newest)"},
    {"num-outputs", "N", "how many of the op's outputs to compute (default: 1)"},
    {0},
};

const struct option model_options[] = {
    {"want", "NAME", "compute this output of the model, not all; may be repeated"},
    {"dim", "NAME=SIZE", "the size of a free dimension in generated inputs (default: 1)"},
    {0},
};

const struct option target_options[] = {
    {"op", "OP", "run this op on the operands, instead of a model"},
    {0},
};

void workload_free(struct workload *workload)
{
    tk_reply_free(workload->description_holder);
    tk_request_free(workload->load);
}

/* An option that would have no effect is more likely a slip than a wish. */
static bool refuse_options(struct cli *cli, const struct option *table, const char *subject)
{
    for (const struct option *option = table; option->name; option++) {
        if (option_flag(cli, option->name))
            return cli_misuse(cli, "--%s is not for %s", option->name, subject);
    }
    return true;
}

bool workload_of_op(struct cli *cli, const char *op, size_t first, struct workload *workload)
{
    workload->op = op;
    workload->input_count = cli->operand_count - first;
    workload->inputs = CLI_NEW(cli, struct array, workload->input_count);
    for (size_t i = 0; i < workload->input_count; i++) {
        const char *source = cli->operands[first + i];
        if (strcasecmp(source, "none") != 0 &&
            !source_read(cli, source, NULL, &workload->inputs[i]))
            return error_wrap(&cli->error, "input %zu", i);
    }
    return refuse_options(cli, model_options, "an op") &&
           refuse_options(cli, picture_options, "an op; for an attribute, write --attr NAME=VALUE");
}

bool workload_of_model(struct cli *cli, const char *model, bool is_file, struct workload *workload)
{
    if (!is_file) {
        workload->description = model_find(cli, model, &workload->description_holder);
        return workload->description != NULL;
    }
    bool loaded = model_load(cli, model, NULL, &workload->load, &workload->description_holder);
    workload->description = tk_result(workload->description_holder);
    return loaded;
}

/* One example, as a tokenizer or a picture library gives it, is a batch of one. */
static void add_batch_axis(const struct expectation *expected, struct array *input)
{
    if (!expected->has_shape || expected->array.rank != input->rank + 1 ||
        expected->array.shape[0] != 1)
        return;
    memmove(input->shape + 1, input->shape, (size_t)input->rank++ * sizeof *input->shape);
    input->shape[0] = 1;
}

/* As a literal, in the order that Frigate gives them. */
static const char *sides_of(struct cli *cli, const struct array *picture)
{
    struct picture_sides sides = inputs_picture_sides(picture);
    char *text = CLI_NEW(cli, char, SHAPE_TEXT_SIZE);
    snprintf(text, SHAPE_TEXT_SIZE, "[[%" PRId64 ", %" PRId64 "]]", sides.height, sides.width);
    return text;
}

bool workload_read_inputs(struct cli *cli, const char **operands, size_t count,
                          bool generate_missing, struct workload *workload)
{
    const tk_value *declarations = tk_get(workload->description, "inputs");
    workload->input_count = tk_length(declarations);
    workload->inputs = CLI_NEW(cli, struct array, workload->input_count);
    const char **sources = inputs_match(cli, operands, count, declarations);
    if (!sources)
        return false;
    for (size_t i = 0; i < workload->input_count; i++) {
        const char *name = string_at(tk_at(declarations, i), "name");
        if (i == 1 && cli->detecting && inputs_ask_for_sides(declarations)) {
            if (sources[i])
                return cli_misuse(cli, "for boxes, tkctl gives %s itself", name);
            sources[i] = sides_of(cli, &workload->inputs[0]);
        }
        if (!sources[i] && !generate_missing)
            return cli_misuse(cli, "input \"%s\" is missing (the model's inputs: %s)", name,
                              names_text(declarations, "name").text);
        struct expectation expected = inputs_expect(cli, tk_at(declarations, i));
        workload->generated_count += !sources[i];
        if (!source_read(cli, sources[i] ? sources[i] : "random", &expected, &workload->inputs[i]))
            return error_wrap(&cli->error, "input \"%s\"", name);
        workload->inputs[i].name = name;
        add_batch_axis(&expected, &workload->inputs[i]);
    }
    return cli->pictures_read > 0 ||
           refuse_options(cli, picture_options, "inputs that are not pictures");
}

bool workload_of_target(struct cli *cli, struct workload *workload)
{
    const char *op = option_text(cli, "op");
    if (op)
        return workload_of_op(cli, op, 0, workload);
    if (!options_all_known(cli))
        return false;
    if (cli->operand_count == 0)
        return cli_misuse(cli, "give a MODEL, or an op with --op");
    return refuse_options(cli, op_options, "a model") &&
           workload_of_model(cli, cli->operands[0], path_has_suffix(cli->operands[0], ".onnx"),
                             workload) &&
           workload_read_inputs(cli, cli->operands + 1, cli->operand_count - 1, true, workload);
}

static bool add_priority(struct cli *cli, tk_request *request)
{
    int choice = -1;
    if (!option_choice(cli, "priority", (const char *[]){"high", "normal", "low", NULL}, &choice))
        return false;
    if (choice >= 0)
        tk_request_priority(request, TK_PRIORITY_HIGH + choice);
    return true;
}

static bool add_count(struct cli *cli, tk_request *request, const char *option, const char *key)
{
    int64_t count = 0;
    if (!option_count(cli, option, INT32_MAX, &count))
        return false;
    if (count > 0)
        tk_arg_int(request, key, count);
    return true;
}

static bool add_arguments(struct cli *cli, const struct workload *workload, tk_request *request)
{
    for (size_t i = 0; i < workload->input_count; i++) {
        const struct array *input = &workload->inputs[i];
        if (input->data)
            tk_input(request, input->name, (tk_dtype)input->dtype, input->rank, input->shape,
                     input->data);
        else
            tk_input_omitted(request);
    }
    size_t cursor = 0;
    for (const char *output; (output = option_next(cli, "want", &cursor));)
        tk_want(request, output);
    return add_priority(cli, request) && add_count(cli, request, "opset", "opset") &&
           add_count(cli, request, "num-outputs", "num_outputs") && attributes_add(cli, request);
}

tk_request *workload_request(struct cli *cli, const struct workload *workload, tk_client *client)
{
    AUTO_REPLY *loaded = NULL;
    if (workload->load && client != cli->client) {
        loaded = cli_wait(cli, client, workload->load, LOADING);
        if (!loaded)
            return NULL;
    }
    const char *model = string_at(loaded ? tk_result(loaded) : workload->description, "model");
    tk_request *request = or_exit(workload->op ? tk_op(workload->op) : tk_infer(model));
    if (add_arguments(cli, workload, request))
        return request;
    tk_request_free(request);
    return NULL;
}
