/* tkctl tune. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "client/cli/commands/commands.h"
#include "client/cli/core/call.h"
#include "client/cli/core/file.h"
#include "client/cli/core/progress.h"
#include "client/cli/core/text.h"
#include "client/cli/workload/workload.h"

/* A variant must beat the untuned one by more than noise. */
#define WINNING_SHARE 0.95
#define ENOUGH_NS 5e8

enum {
    TRIALS = 3,
    FEWEST_MODEL_RUNS = 3,
    MOST_RUNS = 8,
    MOST_MODELS = 16
};

/* An op of a size that models have. A shape ends at its first 0. */
struct trial {
    const char *op;
    int64_t shapes[2][5];
    const char *attribute;
    int64_t value;
};

struct tunable {
    const char *choice;
    const char *kernels; /* How the timed ones begin. A model packs its weights only once. */
    struct trial trials[TRIALS];
};

/* Loads come first, since every kernel makes them. */
static const struct tunable tunables[] = {
    {"loads",
     "",
     {{"Add", {{2048, 2048}, {2048}}},
      {"MatMul", {{128, 768}, {768, 768}}},
      {"Conv", {{1, 128, 58, 58}, {128, 1, 3, 3}}, "group", 128}}},
    {"matmul",
     "mat",
     {{"MatMul", {{1500, 64}, {64, 1500}}},
      {"MatMul", {{128, 384}, {384, 1536}}},
      {"MatMul", {{768, 768}, {768, 768}}}}},
    {"convolution",
     "mat",
     {{"Conv", {{1, 32, 82, 82}, {32, 32, 3, 3}}},
      {"Conv", {{1, 64, 56, 56}, {256, 64, 1, 1}}},
      {"Conv", {{1, 256, 16, 16}, {256, 256, 3, 3}}}}},
    {"thin-matmul",
     "mat",
     {{"MatMul", {{1, 2048}, {2048, 2048}}},
      {"MatMul", {{8, 3072}, {3072, 768}}},
      {"MatMul", {{32, 384}, {384, 1536}}}}},
    {"thin-convolution",
     "mat",
     {{"Conv", {{1, 256, 9, 9}, {256, 256, 3, 3}}},
      {"Conv", {{1, 512, 7, 7}, {2048, 512, 1, 1}}},
      {"Conv", {{1, 960, 1, 1}, {1280, 960, 1, 1}}}}},
    /* Large pictures, since an op also transforms its weights at each run. */
    {"windows",
     "",
     {{"Conv", {{1, 128, 58, 58}, {128, 128, 3, 3}}},
      {"Conv", {{4, 128, 30, 30}, {128, 128, 3, 3}}},
      {"Conv", {{1, 256, 62, 62}, {256, 256, 3, 3}}}}},
    {"reduce",
     "reduce",
     {{"ReduceSum", {{1 << 22}}},
      {"ArgMax", {{4096, 768}}, "axis", 1},
      {"GlobalMaxPool", {{1, 256, 56, 56}}}}},
    {"scan",
     "scan",
     {{"cumsum", {{1 << 22}}},
      {"cumsum", {{2048, 2048}}, "axis", 1},
      {"cumsum", {{65536, 64}}, "axis", 1}}},
};

/* Requests for the user's models. If there are any, their times count and the trials' do not. */
struct own_models {
    tk_request *requests[MOST_MODELS];
    int count;
};

/* A trial under way. Every variant must give the first one's answer. */
struct trial_run {
    tk_request *request;
    tk_reply *first;
};

/* The elements are -1, 0 and 1, so that sums are exact in any order. */
static void add_input(struct cli *cli, tk_request *request, const int64_t *shape)
{
    int rank = 0;
    size_t count = 1;
    while (shape[rank])
        count *= (size_t)shape[rank++];
    float *values = CLI_NEW(cli, float, count);
    for (size_t i = 0; i < count; i++)
        values[i] = (float)(lrand48() % 3 - 1);
    tk_input(request, NULL, TK_FLOAT32, rank, shape, values);
}

static tk_request *trial_request(struct cli *cli, const struct trial *trial)
{
    tk_request *request = tk_op(trial->op);
    for (size_t i = 0; i < COUNT_OF(trial->shapes) && trial->shapes[i][0]; i++)
        add_input(cli, request, trial->shapes[i]);
    if (trial->attribute)
        tk_attr_int(request, trial->attribute, trial->value);
    tk_arg_bool(request, "profile", true);
    return request;
}

static tk_reply *choose(struct cli *cli, const char *choice, const char *variant)
{
    tk_request *request = tk_method("tune");
    tk_arg_string(request, choice, variant);
    return cli_call(cli, request);
}

static double kernel_ns(const tk_reply *reply, const char *prefix)
{
    const tk_value *rows = tk_get(tk_result(reply), "profile");
    double ns = 0;
    for (size_t i = 0; i < tk_length(rows); i++)
        if (strncmp(string_at(tk_at(rows, i), "kernel"), prefix, strlen(prefix)) == 0)
            ns += number_at(tk_at(rows, i), "ns");
    return ns;
}

static bool agree(const tk_reply *a, const tk_reply *b)
{
    const tk_tensor *left = tk_output(a, 0), *right = tk_output(b, 0);
    return tk_tensor_bytes(left) == tk_tensor_bytes(right) &&
           memcmp(tk_tensor_data(left), tk_tensor_data(right), tk_tensor_bytes(left)) == 0;
}

/* The fastest run after the first, which compiles. */
static bool time_trial(struct cli *cli, const struct tunable *tunable, struct trial_run *trial,
                       const char *activity, double *fastest)
{
    double spent = 0;
    for (int run = 0; run <= MOST_RUNS && spent < ENOUGH_NS; run++) {
        AUTO_REPLY *reply = cli_wait(cli, cli->client, trial->request, activity);
        if (!reply)
            return false;
        if (trial->first && !agree(reply, trial->first))
            return error_set(&cli->error, STATUS_INTERNAL, "its answer differs from the others'");
        double ns = kernel_ns(reply, tunable->kernels);
        *fastest = run <= 1 ? ns : MIN(*fastest, ns);
        spent += run > 0 ? ns : 0;
        if (!trial->first) {
            trial->first = reply;
            reply = NULL;
        }
    }
    return true;
}

/* Whole runs, since a variant can move work between kernels. Their answers round differently. */
static bool time_model(struct cli *cli, const tk_request *request, const char *activity,
                       double *fastest)
{
    double spent = 0;
    for (int run = 0; run <= FEWEST_MODEL_RUNS || (run <= MOST_RUNS && spent < ENOUGH_NS); run++) {
        AUTO_REPLY *reply = cli_wait(cli, cli->client, request, activity);
        if (!reply)
            return false;
        double ns = kernel_ns(reply, "");
        *fastest = run <= 1 ? ns : MIN(*fastest, ns);
        spent += run > 0 ? ns : 0;
    }
    return true;
}

/* Records the geometric mean of its times. */
static bool time_variant(struct cli *cli, const struct tunable *tunable, struct trial_run *runs,
                         const struct own_models *models, const char *variant, json_t *times)
{
    char activity[96];
    snprintf(activity, sizeof activity, "Timing %s: %s", tunable->choice, variant);
    AUTO_REPLY *chosen = choose(cli, tunable->choice, variant);
    double product = 1, fastest = 0;
    for (int i = 0; i < TRIALS; i++) {
        if (!chosen || !time_trial(cli, tunable, &runs[i], activity, &fastest))
            return error_wrap(&cli->error, "%s: %s", tunable->choice, variant);
        product *= fastest;
    }
    product = models->count ? 1 : product;
    for (int i = 0; i < models->count; i++) {
        if (!time_model(cli, models->requests[i], activity, &fastest))
            return error_wrap(&cli->error, "%s: %s", tunable->choice, variant);
        product *= fastest;
    }
    double mean = pow(product, 1.0 / (models->count ? models->count : TRIALS));
    json_object_set_new(times, variant, json_real(round(mean)));
    return true;
}

static bool time_variants(struct cli *cli, const struct tunable *tunable, const tk_value *offered,
                          const struct own_models *models, json_t *times)
{
    struct trial_run runs[TRIALS];
    for (int i = 0; i < TRIALS; i++)
        runs[i] = (struct trial_run){trial_request(cli, &tunable->trials[i])};
    bool timed = true;
    for (size_t i = 0; timed && tk_string(tk_at(offered, i)); i++)
        timed = time_variant(cli, tunable, runs, models, tk_string(tk_at(offered, i)), times);
    for (int i = 0; i < TRIALS; i++) {
        tk_request_free(runs[i].request);
        tk_reply_free(runs[i].first);
    }
    return timed;
}

static const char *winner_among(json_t *times, const char *untuned)
{
    const char *winner = untuned, *variant;
    double to_beat = WINNING_SHARE * json_real_value(json_object_get(times, untuned));
    json_t *ns;
    json_object_foreach(times, variant, ns)
    {
        if (json_real_value(ns) < to_beat) {
            to_beat = json_real_value(ns);
            winner = variant;
        }
    }
    return winner;
}

/* Leaves the connection with the winner. With nothing timed, that is the untuned variant. */
static bool tune_choice(struct cli *cli, const struct tunable *tunable, const tk_value *state,
                        const struct own_models *models, json_t *results)
{
    const char *untuned = string_at(tk_get(state, "untuned"), tunable->choice);
    const tk_value *offered = tk_get(tk_get(state, "offered"), tunable->choice);
    json_t *times = or_exit(json_object());
    json_t *result = or_exit(json_pack("{s:o, s:s}", "ns", times, "untuned", untuned));
    json_object_set_new(results, tunable->choice, result);
    if (tk_length(offered) > 1 && !option_flag(cli, "reset") &&
        !time_variants(cli, tunable, offered, models, times))
        return false;
    const char *winner = winner_among(times, untuned);
    json_object_set_new(result, "chosen", json_string(winner));
    AUTO_REPLY *chosen = choose(cli, tunable->choice, winner);
    return chosen != NULL;
}

static void print_results(json_t *results)
{
    struct table table = table_start("CHOICE|CHOSEN|UNTUNED|TIMES");
    const char *choice, *variant;
    json_t *result, *ns;
    json_object_foreach(results, choice, result)
    {
        char times[256] = "";
        json_object_foreach(json_object_get(result, "ns"), variant, ns)
        {
            size_t used = strlen(times);
            snprintf(times + used, sizeof times - used, "%s%s %s", used ? ", " : "", variant,
                     duration_text(json_real_value(ns)).text);
        }
        table_add(&table, "%s", choice);
        table_add(&table, "%s", json_string_value(json_object_get(result, "chosen")));
        table_add(&table, "%s", json_string_value(json_object_get(result, "untuned")));
        table_add(&table, "%s", times);
    }
    table_finish(&table);
}

static bool pick_choices(struct cli *cli, bool *picked)
{
    for (size_t i = 0; i < COUNT_OF(tunables); i++)
        picked[i] = cli->operand_count == 0;
    for (size_t given = 0; given < cli->operand_count; given++) {
        size_t i = 0;
        while (i < COUNT_OF(tunables) && strcmp(tunables[i].choice, cli->operands[given]) != 0)
            i++;
        if (i == COUNT_OF(tunables))
            return cli_misuse(cli, "there is no choice \"%s\"", cli->operands[given]);
        picked[i] = true;
    }
    return true;
}

/* Also for the start, where it finds out whether the winners could be kept. */
static tk_reply *keep_variants(struct cli *cli)
{
    tk_request *request = tk_method("tune");
    tk_arg_bool(request, "remember", !option_flag(cli, "dry-run"));
    return cli_call(cli, request);
}

static bool add_model(struct cli *cli, const char *name, struct own_models *models)
{
    if (models->count == MOST_MODELS)
        return cli_misuse(cli, "--model may be given at most %d times", MOST_MODELS);
    AUTO_WORKLOAD workload = {0};
    if (!workload_of_model(cli, name, path_has_suffix(name, ".onnx"), &workload) ||
        !workload_read_inputs(cli, NULL, 0, true, &workload))
        return false;
    tk_request *request = workload_request(cli, &workload, cli->client);
    if (!request)
        return false;
    tk_arg_bool(request, "profile", true);
    models->requests[models->count++] = request;
    return true;
}

static bool add_models(struct cli *cli, struct own_models *models)
{
    size_t cursor = 0;
    for (const char *name; (name = option_next(cli, "model", &cursor));)
        if (!add_model(cli, name, models))
            return false;
    return models->count > 0 || !option_flag(cli, "dim") ||
           cli_misuse(cli, "--dim needs a --model");
}

static void free_models(struct own_models *models)
{
    for (int i = 0; i < models->count; i++)
        tk_request_free(models->requests[i]);
}

static bool tune(struct cli *cli)
{
    bool picked[COUNT_OF(tunables)];
    __attribute__((cleanup(free_models))) struct own_models models = {0};
    AUTO_REPLY *state =
        pick_choices(cli, picked) && add_models(cli, &models) ? keep_variants(cli) : NULL;
    json_auto_t *results = or_exit(json_object());
    if (!state)
        return false;
    for (size_t i = 0; i < COUNT_OF(tunables); i++)
        if (picked[i] && !tune_choice(cli, &tunables[i], tk_result(state), &models, results))
            return false;
    AUTO_REPLY *kept = keep_variants(cli);
    if (kept && cli->json)
        print_json(json_incref(results));
    else if (kept)
        print_results(results);
    return kept != NULL;
}

const struct command tune_command = {
    .name = "tune",
    .operands = "[CHOICE...]",
    .most_operands = ANY_NUMBER,
    .summary = "Time the kernel variants, and have the daemon keep the winners",
    .details = "A CHOICE is loads, matmul, convolution, thin-matmul, thin-convolution, windows,\n"
               "reduce or scan; by default, all.\n"
               "Run it while the device is otherwise idle, as root or as the daemon's user.\n",
    .options = {(const struct option[]){
        {"model", "MODEL", "time this loaded model or .onnx file, not single ops; may be repeated"},
        {"dim", "NAME=SIZE", "the size of a free dimension in their random inputs (default: 1)"},
        {"dry-run", NULL, "only show the times; any user may"},
        {"reset", NULL, "go back to the untuned variants"},
        {0},
    }},
    .run = tune,
};
