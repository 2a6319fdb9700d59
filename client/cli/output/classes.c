#include "client/cli/output/classes.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "client/cli/core/file.h"
#include "client/cli/core/options.h"
#include "client/cli/core/text.h"
#include "client/cli/tensor/print.h"
#include "proto/encoding.h"

enum {
    DEFAULT_TOP = 5
};

struct class_score {
    double score;
    size_t class;
};

static bool read_labels(struct cli *cli, const char *path, struct class_labels *labels)
{
    struct file file;
    char *text = file_read(cli, path, &file) ? file_text(cli, path, file) : NULL;
    return text && (labels_parse(cli, text, labels) || error_wrap(&cli->error, "%s", path));
}

bool classes_read_options(struct cli *cli, struct classes *classes)
{
    const char *path = option_text(cli, "labels");
    bool softmax = option_flag(cli, "softmax");
    *classes = (struct classes){.top = path || softmax ? DEFAULT_TOP : 0, .softmax = softmax};
    return option_count(cli, "top", INT32_MAX, &classes->top) &&
           (!path || read_labels(cli, path, &classes->labels));
}

/* Trailing dimensions of 1 are passed over: some classifiers give [1, 1000, 1, 1]. */
static size_t class_count(const struct array *scores)
{
    int axis = scores->rank - 1;
    while (axis > 1 && scores->shape[axis] == 1)
        axis--;
    return axis >= 0 ? (size_t)scores->shape[axis] : 1;
}

bool classes_check(struct cli *cli, const struct classes *classes, const struct array *scores)
{
    return !classes->labels.names || classes->labels.count == class_count(scores) ||
           error_set(&cli->error, STATUS_INVALID_ARGUMENT,
                     "%s has %zu labels, but the output %s%shas %zu classes%s",
                     option_text(cli, "labels"), classes->labels.count, scores->name,
                     *scores->name ? " " : "", class_count(scores),
                     cli->placement && scores->rank > 1 ? "; for a detector, give --model-type"
                                                        : "");
}

static int best_first(const void *left, const void *right)
{
    const struct class_score *a = left, *b = right;
    if (a->score != b->score)
        return a->score > b->score ? -1 : 1;
    return a->class < b->class ? -1 : 1;
}

/* `score` holds one element. */
static void print_class_json(const struct class_labels *labels, size_t class,
                             const struct array *score)
{
    printf("{\"class\": %zu, \"score\": ", class);
    print_element_json(score, 0);
    if (labels->names) {
        fputs(", \"label\": ", stdout);
        print_json_part(text_to_json(labels->names[class]));
    }
    putchar('}');
}

static void print_class(const struct class_labels *labels, size_t class, const struct array *score)
{
    if (labels->names)
        print_text(stdout, labels->names[class]);
    else
        printf("%zu", class);
    printf(" (%.4Lg)", array_get(score, 0));
}

/* The candidates are in order, and their scores start at element `row`. */
static void print_row(const struct cli *cli, const struct classes *classes,
                      const struct array *scores, size_t row, const struct class_score *candidates)
{
    size_t count = class_count(scores);
    double total = 0;
    for (size_t i = 0; classes->softmax && i < count; i++)
        total += exp(candidates[i].score - candidates[0].score);
    for (size_t i = 0; i < MIN(count, (size_t)classes->top); i++) {
        size_t class = candidates[i].class;
        uint64_t bits = bits_load(scores->dtype, scores->data, row + class);
        struct array score = {.dtype = scores->dtype, .data = &bits};
        float probability;
        if (classes->softmax) {
            probability = exp(candidates[i].score - candidates[0].score) / total;
            score = (struct array){.dtype = DTYPE_FLOAT32, .data = &probability};
        }
        fputs(i > 0 ? ", " : "", stdout);
        (cli->json ? print_class_json : print_class)(&classes->labels, class, &score);
    }
}

void classes_print(struct cli *cli, const struct classes *classes, const struct array *scores)
{
    size_t count = class_count(scores);
    struct class_score *candidates = CLI_NEW(cli, struct class_score, count);
    for (size_t row = 0; row < scores->count; row += count) {
        for (size_t i = 0; i < count; i++) {
            double score = (double)array_get(scores, row + i);
            candidates[i] = (struct class_score){isnan(score) ? -INFINITY : score, i};
        }
        qsort(candidates, count, sizeof *candidates, best_first);
        if (cli->json)
            fputs(row > 0 ? ", [" : "[", stdout);
        print_row(cli, classes, scores, row, candidates);
        putchar(cli->json ? ']' : '\n');
    }
}
