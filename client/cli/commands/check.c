/* tkctl check. Loading finds missing ops; some missing features show only in a trial run. */
#include "client/cli/commands/commands.h"
#include "client/cli/core/call.h"
#include "client/cli/core/progress.h"
#include "client/cli/core/text.h"
#include "client/cli/picture/preprocess.h"
#include "client/cli/workload/model.h"
#include "client/cli/workload/workload.h"

enum verdict {
    RUNS,
    UNPROVEN, /* The trial failed, but perhaps only for its made-up inputs. */
    WILL_NOT_RUN,
    NO_VERDICT, /* The failure is not the model's. */
};

static bool blames_model(tk_status status)
{
    return status == TK_INVALID_ARGUMENT || status == TK_UNSUPPORTED || status == TK_TOO_LARGE ||
           status == TK_INTERNAL;
}

/* What a model takes and returns can be read even if it has ops that are missing. */
static void describe_refused(struct cli *cli, struct workload *workload)
{
    tk_arg_bool(workload->load, "describe_only", true);
    tk_reply_free(workload->description_holder);
    workload->description_holder = progress_call(cli->client, workload->load, LOADING);
    workload->description = tk_result(workload->description_holder);
}

static enum verdict judge(struct cli *cli, struct workload *workload)
{
    if (!workload_of_model(cli, cli->operands[0], true, workload)) {
        if (!blames_model(tk_reply_status(workload->description_holder)))
            return NO_VERDICT;
        describe_refused(cli, workload);
        return WILL_NOT_RUN;
    }
    if (!workload_read_inputs(cli, cli->operands + 1, cli->operand_count - 1, true, workload))
        return cli->operand_count > 1 || cli->misused ? NO_VERDICT : UNPROVEN;
    AUTO_REQUEST *request = workload_request(cli, workload, cli->client);
    if (!request)
        return NO_VERDICT;
    AUTO_REPLY *reply = progress_call(cli->client, request, RUNNING);
    if (cli_succeeded(cli, reply))
        return RUNS;
    if (!blames_model(tk_reply_status(reply)))
        return NO_VERDICT;
    bool inputs_may_be_at_fault =
        workload->generated_count > 0 && tk_reply_status(reply) == TK_INVALID_ARGUMENT;
    return inputs_may_be_at_fault ? UNPROVEN : WILL_NOT_RUN;
}

static void print_verdict_json(const struct cli *cli, enum verdict verdict,
                               const tk_value *description)
{
    print_json(json_pack("{s:b, s:o, s:o, s:o, s:o, s:o}", "loads",
                         *string_at(description, "model") != '\0', "runs",
                         verdict == UNPROVEN ? json_null() : json_boolean(verdict == RUNS),
                         "inputs", value_to_json(tk_get(description, "inputs")), "outputs",
                         value_to_json(tk_get(description, "outputs")), "metadata",
                         value_to_json(tk_get(description, "metadata")), "error",
                         verdict == RUNS ? json_null() : error_to_json(&cli->error)));
}

static void print_verdict(const struct cli *cli, enum verdict verdict, const tk_value *description)
{
    static const char *const words[] = {
        [RUNS] = " runs.",
        [UNPROVEN] = " loads, but a trial on made-up inputs failed: ",
        [WILL_NOT_RUN] = " will not run: ",
    };
    print_text(stdout, cli->operands[0]);
    fputs(words[verdict], stdout);
    print_text(stdout, verdict == RUNS ? "" : cli->error.message);
    putchar('\n');
    model_print(description);
    if (verdict == UNPROVEN)
        puts("To settle it, give inputs or sizes, such as NAME=random:1x3x224x224 or --dim "
             "NAME=64.");
}

static bool check(struct cli *cli)
{
    AUTO_WORKLOAD workload = {0};
    enum verdict verdict = judge(cli, &workload);
    if (verdict == NO_VERDICT)
        return false;
    (cli->json ? print_verdict_json : print_verdict)(cli, verdict, workload.description);
    cli->reported = verdict == WILL_NOT_RUN;
    return !cli->reported;
}

const struct command check_command = {
    .name = "check",
    .operands = "FILE.onnx [INPUT...]",
    .least_operands = 1,
    .most_operands = ANY_NUMBER,
    .summary = "Say whether a model will run, what it takes and returns, and what is missing",
    .details =
        "The daemon loads the file and runs it once. The exit status is 1 if it will not run.\n"
        "Inputs are as for `tkctl infer`.\n" GENERATED_HELP,
    .options = {model_options, picture_options, run_options},
    .run = check,
};
