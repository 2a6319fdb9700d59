/*
 * replay [--time] FOLDER...: runs the cases that recording.py wrote on the daemon at $TKD_SOCKET.
 * Each gets a line of TAP as it ends, so a run that is cut short still says what it found.
 */
#include <errno.h>
#include <jansson.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "client/cli/tensor/npy.h"
#include "proto/util/clock.h"
#include "tkclient.h"

enum {
    FEWEST_RUNS = 3,
    MOST_RUNS = 51,
    TIMING_MS = 1500,
};

struct replay {
    tk_client *client;
    const char *folder;
    struct arena arena;
    struct error error;
    json_t *manifest;
    tk_reply *loaded;
    tk_request *request;
    struct array *expected;
    size_t output_count;
    double largest_error, last_call_ms;
};

/* NULL on failure. */
static void *read_part(struct replay *replay, const char *name, size_t *size)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", replay->folder, name);
    FILE *file = fopen(path, "rbe");
    struct stat status;
    void *bytes = NULL;
    if (file && fstat(fileno(file), &status) == 0)
        bytes = arena_alloc(&replay->arena, (size_t)status.st_size, 1);
    if (bytes)
        *size = fread(bytes, 1, (size_t)status.st_size, file);
    else
        error_set(&replay->error, STATUS_NOT_FOUND, "%s: %s", name, strerror(errno));
    if (file)
        fclose(file);
    return bytes;
}

/* `role` is "inputs" or "outputs", under which the manifest lists the tensors' names. */
static bool read_tensor(struct replay *replay, const char *role, size_t index, struct array *array)
{
    char name[32];
    snprintf(name, sizeof name, "%s%zu.npy", role, index);
    size_t size;
    const void *file = read_part(replay, name, &size);
    if (!file || !npy_read(file, size, &replay->arena, array, &replay->error))
        return false;
    array->name = json_string_value(json_array_get(json_object_get(replay->manifest, role), index));
    return true;
}

static bool read_expected(struct replay *replay)
{
    size_t size;
    const char *text = read_part(replay, "case.json", &size);
    if (!text)
        return false;
    replay->manifest = json_loadb(text, size, 0, NULL);
    replay->output_count = json_array_size(json_object_get(replay->manifest, "outputs"));
    if (replay->output_count == 0)
        return error_set(&replay->error, STATUS_INVALID_ARGUMENT, "case.json lists no outputs");
    replay->expected = ARENA_NEW(&replay->arena, struct array, replay->output_count);
    if (!replay->expected)
        return error_no_memory(&replay->error);
    for (size_t i = 0; i < replay->output_count; i++)
        if (!read_tensor(replay, "outputs", i, &replay->expected[i]))
            return false;
    return true;
}

/* NULL on failure. */
static tk_reply *call(struct replay *replay, const tk_request *request)
{
    uint64_t start = clock_ns();
    tk_reply *reply = tk_call(replay->client, request);
    replay->last_call_ms = (double)(clock_ns() - start) / NS_PER_MS;
    if (tk_reply_status(reply) == TK_OK)
        return reply;
    error_set(&replay->error, STATUS_INTERNAL, "%s: %s", tk_status_name(tk_reply_status(reply)),
              tk_reply_error(reply));
    tk_reply_free(reply);
    return NULL;
}

static bool load(struct replay *replay)
{
    size_t size;
    const void *model = read_part(replay, "model.onnx", &size);
    if (!model)
        return false;
    tk_request *request = tk_load(NULL, model, size);
    replay->loaded = call(replay, request);
    tk_request_free(request);
    return replay->loaded;
}

static bool build_request(struct replay *replay)
{
    replay->request = tk_infer(tk_string(tk_get(tk_result(replay->loaded), "model")));
    for (size_t i = 0; i < json_array_size(json_object_get(replay->manifest, "inputs")); i++) {
        struct array input;
        if (!read_tensor(replay, "inputs", i, &input))
            return false;
        tk_input(replay->request, input.name, (tk_dtype)input.dtype, input.rank, input.shape,
                 input.data);
    }
    return true;
}

static struct array array_of(const tk_tensor *tensor)
{
    struct array array = {.dtype = (enum dtype)tk_tensor_dtype(tensor),
                          .rank = tk_tensor_rank(tensor),
                          .count = tk_tensor_count(tensor),
                          .data = tk_tensor_data(tensor)};
    for (int axis = 0; axis < array.rank; axis++)
        array.shape[axis] = tk_tensor_shape(tensor)[axis];
    return array;
}

/* By the rule of tests/python/agreement.py: floats have a tolerance, and the rest must be equal. */
static bool compare_values(struct replay *replay, const struct array *got,
                           const struct array *expected)
{
    double rtol = json_number_value(json_object_get(replay->manifest, "rtol"));
    double atol = json_number_value(json_object_get(replay->manifest, "atol"));
    size_t wrong = 0, first = 0;
    for (size_t i = 0; i < got->count; i++) {
        long double a = array_get(got, i), b = array_get(expected, i);
        if (a == b || (isnan(a) && isnan(b)))
            continue;
        if (dtype_is_float(got->dtype) && isfinite(b) && fabsl(a - b) <= atol + rtol * fabsl(b))
            replay->largest_error = fmax(replay->largest_error, (double)fabsl(a - b));
        else if (wrong++ == 0)
            first = i;
    }
    char texts[2][ELEMENT_TEXT_SIZE];
    return wrong == 0 || error_set(&replay->error, STATUS_INTERNAL,
                                   "%zu of %zu values differ; element %zu is %s, not %s", wrong,
                                   got->count, first, array_element_text(got, first, texts[0]),
                                   array_element_text(expected, first, texts[1]));
}

static bool compare(struct replay *replay, const tk_tensor *output, const struct array *expected)
{
    if (!output)
        return error_set(&replay->error, STATUS_INTERNAL, "it is missing");
    struct array got = array_of(output);
    if (array_same_type(&got, expected))
        return compare_values(replay, &got, expected);
    char shapes[2][SHAPE_TEXT_SIZE];
    return error_set(&replay->error, STATUS_INTERNAL, "it is %s %s, not %s %s",
                     dtype_name(got.dtype), array_shape_text(&got, shapes[0]),
                     dtype_name(expected->dtype), array_shape_text(expected, shapes[1]));
}

static bool answers_rightly(struct replay *replay)
{
    tk_reply *reply = call(replay, replay->request);
    bool right = reply;
    for (size_t i = 0; right && i < replay->output_count; i++) {
        const struct array *expected = &replay->expected[i];
        right = compare(replay, tk_output_named(reply, expected->name), expected) ||
                error_wrap(&replay->error, "output \"%s\"", expected->name);
    }
    tk_reply_free(reply);
    return right;
}

static int compare_doubles(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

/* Every timed answer is checked too: a missing barrier shows only now and then. */
static bool print_times(struct replay *replay, double load_ms)
{
    double first_ms = replay->last_call_ms, times[MOST_RUNS], total = 0;
    size_t runs = 0;
    for (; runs < FEWEST_RUNS || (runs < MOST_RUNS && total < TIMING_MS); runs++) {
        if (!answers_rightly(replay))
            return error_wrap(&replay->error, "run %zu", runs + 2);
        total += times[runs] = replay->last_call_ms;
    }
    qsort(times, runs, sizeof *times, compare_doubles);
    printf("%.2f ms (median of %zu), largest error %.1e, load %.2f s, first answer %.2f s\n",
           times[runs / 2], runs, replay->largest_error, load_ms / 1000, first_ms / 1000);
    return true;
}

static bool run_case(struct replay *replay, bool timed)
{
    if (!read_expected(replay) || !load(replay))
        return false;
    double load_ms = replay->last_call_ms;
    return build_request(replay) && answers_rightly(replay) &&
           (!timed || print_times(replay, load_ms));
}

static bool passes(const char *folder, bool timed)
{
    /* The model goes with the connection. */
    struct replay replay = {tk_open(NULL), folder};
    bool passed = run_case(&replay, timed);
    if (passed)
        printf("ok - %s\n", basename(folder));
    else
        printf("not ok - %s: %s\n", basename(folder), replay.error.message);
    tk_request_free(replay.request);
    tk_reply_free(replay.loaded);
    tk_close(replay.client);
    json_decref(replay.manifest);
    arena_free(&replay.arena);
    return passed;
}

static bool daemon_answers(void)
{
    tk_client *client = tk_open(NULL);
    tk_request *ping = tk_method("ping");
    tk_reply *reply = tk_call(client, ping);
    bool answered = tk_reply_status(reply) == TK_OK;
    tk_reply_free(reply);
    tk_request_free(ping);
    tk_close(client);
    return answered;
}

int main(int argc, char **argv)
{
    bool timed = argc > 1 && strcmp(argv[1], "--time") == 0;
    if (argc < 2 + timed) {
        fputs("usage: replay [--time] FOLDER...\n", stderr);
        return 2;
    }
    setlinebuf(stdout);
    int status = EXIT_SUCCESS;
    for (int i = 1 + timed; i < argc; i++) {
        if (passes(argv[i], timed))
            continue;
        status = EXIT_FAILURE;
        if (!daemon_answers()) {
            printf("The daemon has gone, with %d cases still to run.\n", argc - i - 1);
            break;
        }
    }
    return status;
}
