#include "client/cli/commands/detect.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "client/cli/core/call.h"
#include "client/cli/core/progress.h"
#include "client/cli/core/text.h"
#include "client/cli/output/outputs.h"
#include "client/cli/picture/preprocess.h"
#include "client/cli/picture/sketch.h"
#include "client/cli/workload/inputs.h"

enum {
    FIELDS = 6,              /* Of a box: class, score, top, left, bottom, right. */
    MOST_PROBED = 1U << 24U, /* Elements of an output. */
};

#define HIGHEST_SCORE 1.01 /* With room for a quantised model's rounding. */

const struct option detector_options[] = {
    {"model-type", "TYPE", "print a detector's boxes; TYPE is its model_type in Frigate"},
    {"draw", "FILE", "save the picture with a detector's boxes on it, as .png"},
    {0},
};

static const char *const model_types[] = {"yolo-generic", "yolox", "yolonas", "rfdetr",
                                          "dfine",        "ssd",   NULL};

/* The option given that asks for the outputs as they are, or NULL. */
static const char *raw_option(const struct cli *cli)
{
    static const char *const names[] = {"output", "all", "top", "softmax", "want"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (option_flag(cli, names[i]))
            return names[i];
    }
    return NULL;
}

/* For a model whose picture is this array. */
static tk_request *start_decoding(const struct array *picture)
{
    struct picture_sides sides = inputs_picture_sides(picture);
    tk_request *request = or_exit(tk_op("tkd.Detections"));
    tk_attr_int(request, "width", sides.width);
    tk_attr_int(request, "height", sides.height);
    return request;
}

/* Exporters often leave the number of boxes open in one output, and state it in another. */
static struct array declared_output(const struct cli *cli, const tk_value *outputs, size_t index)
{
    struct expectation output = inputs_expect(cli, tk_at(outputs, index));
    for (size_t i = 0; output.is_free[1] && i < tk_length(outputs); i++)
        output.array.shape[1] =
            MAX(output.array.shape[1], inputs_expect(cli, tk_at(outputs, i)).array.shape[1]);
    return output.array;
}

/* Asks whether the daemon could decode outputs of the declared shapes, without being told how. */
static bool declares_boxes(struct cli *cli, const tk_value *description)
{
    const tk_value *inputs = tk_get(description, "inputs"),
                   *outputs = tk_get(description, "outputs");
    if (inputs_ask_for_sides(inputs))
        return true;
    struct expectation picture = inputs_expect(cli, tk_at(inputs, 0));
    AUTO_REQUEST *request = start_decoding(&picture.array);
    for (size_t i = 0; i < tk_length(outputs); i++) {
        struct array output = declared_output(cli, outputs, i);
        if (!array_measure(&output, &cli->error) || output.count > MOST_PROBED ||
            !array_allocate(&output, &cli->arena, &cli->error))
            return false;
        tk_input(request, NULL, (tk_dtype)output.dtype, output.rank, output.shape, output.data);
    }
    AUTO_REPLY *reply = cli_wait(cli, cli->client, request, RUNNING);
    return reply != NULL;
}

bool detect_decide(struct cli *cli, const struct workload *workload)
{
    const char *drawing = option_text(cli, "draw"), *raw = raw_option(cli);
    if (!option_choice(cli, "model-type", model_types, &(int){0}))
        return false;
    if (drawing && !path_has_suffix(drawing, ".png"))
        return cli_misuse(cli, "--draw writes a .png file, not \"%s\"", drawing);
    if (drawing || option_flag(cli, "model-type")) {
        cli->detecting = true;
        return !raw || cli_misuse(cli, "--%s is not for a detector's boxes", raw);
    }
    /* What a program reads does not change its form on a guess. */
    bool may_guess = !raw && (!cli->json || option_flag(cli, "labels"));
    cli->detecting = may_guess && cli->operand_count > 1 &&
                     source_is_picture_path(cli->operands[1]) &&
                     declares_boxes(cli, workload->description);
    return true;
}

static double pixel_at(struct placement_axis axis, long double part)
{
    return fmin(fmax(axis.start + (double)part * axis.extent, 0), axis.size);
}

static struct box box_at(const struct array *table, size_t row, const struct placement *placement,
                         const struct class_labels *labels)
{
    size_t at = row * FIELDS;
    int64_t class = (int64_t)fminl(fmaxl(array_get(table, at), INT32_MIN), INT32_MAX);
    return (struct box){
        .class = class,
        .label = labels->names && (uint64_t) class < labels->count ? labels->names[class] : NULL,
        .score = (double)array_get(table, at + 1),
        .top = pixel_at(placement->y, array_get(table, at + 2)),
        .left = pixel_at(placement->x, array_get(table, at + 3)),
        .bottom = pixel_at(placement->y, array_get(table, at + 4)),
        .right = pixel_at(placement->x, array_get(table, at + 5)),
    };
}

static void print_boxes(const char *input, const struct box *boxes, size_t count)
{
    fputs("# ", stdout);
    print_text(stdout, input ? input : "");
    printf("%s%zu box%s\n", input ? ": " : "", count, count == 1 ? "" : "es");
    if (count == 0)
        return;
    struct table table = table_start("CLASS|>SCORE|>LEFT|>TOP|>RIGHT|>BOTTOM");
    for (const struct box *box = boxes; box < boxes + count; box++) {
        if (box->label)
            table_add(&table, "%s", box->label);
        else
            table_add(&table, "%" PRId64, box->class);
        table_add(&table, "%.2f", box->score);
        const double sides[] = {box->left, box->top, box->right, box->bottom};
        for (size_t i = 0; i < COUNT_OF(sides); i++)
            table_add(&table, "%.0f", sides[i]);
    }
    table_finish(&table);
}

static void print_boxes_json(const char *input, const struct box *boxes, size_t count)
{
    json_t *list = or_exit(json_array());
    for (const struct box *box = boxes; box < boxes + count; box++)
        json_array_append_new(list, json_pack("{s:I, s:o*, s:f, s:f, s:f, s:f, s:f}", "class",
                                              (json_int_t)box->class, "label",
                                              box->label ? text_to_json(box->label) : NULL, "score",
                                              box->score, "left", box->left, "top", box->top,
                                              "right", box->right, "bottom", box->bottom));
    print_json(
        json_pack("{s:o*, s:o}", "input", input ? text_to_json(input) : NULL, "boxes", list));
}

static tk_reply *decode(struct cli *cli, const struct array *picture, const tk_reply *outputs)
{
    AUTO_REQUEST *request = start_decoding(picture);
    int type = -1;
    if (option_choice(cli, "model-type", model_types, &type) && type >= 0)
        tk_attr_string(request, "model_type", model_types[type]);
    tk_arg_int(request, "num_outputs", 2);
    for (size_t i = 0; i < tk_output_count(outputs); i++) {
        struct array output = array_of_output(tk_output(outputs, i));
        tk_input(request, NULL, (tk_dtype)output.dtype, output.rank, output.shape, output.data);
    }
    tk_reply *reply = cli_wait(cli, cli->client, request, RUNNING);
    if (!reply && cli->error.code == STATUS_INVALID_ARGUMENT)
        error_wrap(&cli->error, "give the right --model-type");
    return reply;
}

bool detect_deliver(struct cli *cli, const struct workload *workload,
                    const struct class_labels *labels, const char *input, const tk_reply *reply)
{
    const char *drawing = option_text(cli, "draw");
    if (workload->input_count == 0 || (drawing && !cli->placement))
        return cli_misuse(cli, "a detector's first input must be a picture");
    AUTO_REPLY *decoded = decode(cli, &workload->inputs[0], reply);
    if (!decoded)
        return false;
    struct array table = array_of_output(tk_output(decoded, 0));
    struct array classes = array_of_output(tk_output(decoded, 1));
    if (array_get(&table, 1) > HIGHEST_SCORE)
        return error_set(&cli->error, STATUS_INVALID_ARGUMENT,
                         "a score of %.2Lf is no detector's: the outputs may hold key points or "
                         "logits; --all shows them",
                         array_get(&table, 1));
    if (labels->names && array_get(&classes, 0) > 0 && array_get(&classes, 0) != labels->count)
        fprintf(stderr, "tkctl: there are %zu labels, but the model has %.0Lf classes\n",
                labels->count, array_get(&classes, 0));

    struct picture_sides sides = inputs_picture_sides(&workload->inputs[0]);
    struct placement whole = {.x = {(int)sides.width, 0, (double)sides.width},
                              .y = {(int)sides.height, 0, (double)sides.height}};
    struct box *boxes = CLI_NEW(cli, struct box, table.count / FIELDS);
    size_t count = 0;
    for (; count < table.count / FIELDS && array_get(&table, count * FIELDS + 1) > 0; count++)
        boxes[count] = box_at(&table, count, cli->placement ? cli->placement : &whole, labels);
    (cli->json ? print_boxes_json : print_boxes)(input, boxes, count);
    return !drawing || sketch_save(cli, boxes, count, drawing);
}
