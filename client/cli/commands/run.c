/* tkctl op and infer. */
#include <string.h>

#include "client/cli/commands/commands.h"
#include "client/cli/commands/detect.h"
#include "client/cli/core/call.h"
#include "client/cli/core/file.h"
#include "client/cli/core/progress.h"
#include "client/cli/core/text.h"
#include "client/cli/output/outputs.h"
#include "client/cli/picture/preprocess.h"
#include "client/cli/workload/inputs.h"
#include "client/cli/workload/workload.h"

static bool run_once(struct cli *cli, const struct workload *workload,
                     const struct classes *classes, const char *input)
{
    AUTO_REQUEST *request = workload_request(cli, workload, cli->client);
    AUTO_REPLY *reply = request ? cli_wait(cli, cli->client, request, RUNNING) : NULL;
    if (reply && cli->detecting)
        return detect_deliver(cli, workload, &classes->labels, input, reply);
    return reply && outputs_deliver(cli, classes, input, reply);
}

/* For the slips that the daemon cannot tell from its side. */
static const char *likely_cause(const struct cli *cli, const struct workload *workload)
{
    if (strstr(cli->error.message, "did you mean"))
        return "";
    if (strstr(cli->error.message, "unsupported ops"))
        return " (`tkctl info --ops` lists the names)";
    if (cli->error.code != STATUS_INVALID_ARGUMENT || cli->misused)
        return "";
    for (size_t i = 0; workload->input_count == 0 && i < cli->option_count; i++) {
        if (!cli->options[i].known && cli->options[i].value)
            return " (put inputs before attributes)";
    }
    for (size_t i = 0; strstr(cli->error.message, "int32") && i < workload->input_count; i++) {
        if (workload->inputs[i].dtype == DTYPE_INT32 && source_is_literal(cli->operands[i + 1]))
            return " (whole numbers are int32: write 1.0, or put a dtype in front, as in int64:1)";
    }
    return "";
}

static bool op(struct cli *cli)
{
    AUTO_WORKLOAD workload = {0};
    struct classes classes;
    if (!outputs_check_options(cli) || !classes_read_options(cli, &classes) ||
        !workload_of_op(cli, cli->operands[0], 1, &workload))
        return false;
    if (run_once(cli, &workload, &classes, NULL))
        return true;
    /* A mistyped option has gone to the daemon as an attribute. */
    char attribute[64];
    const char *refusal = strstr(cli->error.message, "unknown attribute");
    if (refusal && !strstr(refusal, "did you mean") &&
        sscanf(refusal, "unknown attribute \"%63[^\"]", attribute) == 1)
        option_suggest(cli, attribute);
    struct error cause = cli->error;
    return error_set(&cli->error, cause.code, "%s%s", cause.message, likely_cause(cli, &workload));
}

const struct command op_command = {
    .name = "op",
    .operands = "OP TENSOR... [--ATTRIBUTE [VALUE]]...",
    .least_operands = 1,
    .most_operands = ANY_NUMBER,
    .summary = "Run one op",
    .details = TENSOR_HELP
    "Literals of whole numbers are int32, and others float32. `none` skips an optional input.\n"
    "An attribute without a value is true. `tkctl info --ops` lists the ops.\n\n"
    "  tkctl op cumsum '[[1,2],[3,4]]' --axis 1 --reverse\n"
    "  tkctl op pad '[1.5,2]' --paddings '[[1,1]]' --value -inf\n"
    "  tkctl op MatMul a.npy b.npy -o product.npy\n",
    .options = {op_options, output_options, run_options},
    .takes_attributes = true,
    .run = op,
};

static void report_skipped(const struct cli *cli, const char *input)
{
    if (cli->json)
        print_json(json_pack("{s:o, s:o}", "input", text_to_json(input), "error",
                             error_to_json(&cli->error)));
    print_error(&cli->error);
}

/* A file that cannot be read costs only its own result. Each run has an arena to itself. */
static bool run_for_each(struct cli *cli, struct workload *workload, const struct classes *classes)
{
    if (option_flag(cli, "output") || option_flag(cli, "draw"))
        return cli_misuse(cli, "--%s is for one run, but the model's input is given %zu times",
                          cli->detecting ? "draw" : "output", cli->operand_count - 1);
    struct arena lasting = cli->arena;
    bool stopped = false, skipped = false;
    for (size_t i = 1; !stopped && i < cli->operand_count; i++) {
        cli->arena = (struct arena){0};
        cli->placement = NULL;
        bool read = workload_read_inputs(cli, &cli->operands[i], 1, false, workload);
        stopped = read ? !run_once(cli, workload, classes, cli->operands[i]) : cli->misused;
        if (stopped && !cli->misused)
            error_wrap(&cli->error, "%s", cli->operands[i]);
        if (!read && !stopped)
            report_skipped(cli, cli->operands[i]);
        skipped |= !read;
        fflush(stdout);
        progress_count(i, cli->operand_count - 1);
        arena_free(&cli->arena);
    }
    cli->arena = lasting;
    cli->reported = skipped && !stopped;
    return !skipped && !stopped;
}

static bool infer(struct cli *cli)
{
    AUTO_WORKLOAD workload = {0};
    struct classes classes;
    if (!outputs_check_options(cli) ||
        !workload_of_model(cli, cli->operands[0], path_has_suffix(cli->operands[0], ".onnx"),
                           &workload) ||
        !detect_decide(cli, &workload) || !classes_read_options(cli, &classes))
        return false;
    size_t count = cli->operand_count - 1;
    const tk_value *inputs = tk_get(workload.description, "inputs");
    if (count > 1 && (tk_length(inputs) == 1 || (cli->detecting && inputs_ask_for_sides(inputs))))
        return run_for_each(cli, &workload, &classes);
    return workload_read_inputs(cli, cli->operands + 1, count, false, &workload) &&
           run_once(cli, &workload, &classes, NULL);
}

const struct command infer_command = {
    .name = "infer",
    .operands = "MODEL INPUT...",
    .least_operands = 1,
    .most_operands = ANY_NUMBER,
    .summary = "Run a model",
    .details = MODEL_HELP TENSOR_HELP
    "Tensors take the dtype that the model declares; pictures and generated ones its shape too.\n"
    "A .json file may map the names of inputs to their values. A model that has one input is run\n"
    "for each INPUT in turn.\n\n"
    "  tkctl infer resnet.onnx *.jpg --labels classes.txt --top 3 --softmax\n"
    "  tkctl infer yolo.onnx street.jpg --labels coco.txt --draw boxes.png\n"
    "  tkctl infer bert input_ids='[[101,7592,102]]' attention_mask=ones:1x3 -o hidden.npy\n",
    .options = {model_options, picture_options, output_options, detector_options, run_options},
    .run = infer,
};
