/* What can be said of a graph's nodes before any shape is known. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "ops/ops.h"
#include "proto/util/nearest.h"

struct findings {
    const struct graph *graph;
    char unsupported[900]; /* Each name has ", " before and after it. */
    bool more_unsupported;
    bool invalid;
    bool for_one_cpu;    /* Some unsupported op works in a layout that was chosen for a CPU. */
    struct error *error; /* The first node that is invalid. */
};

/* ONNX Runtime writes these only at its highest level of optimisation. */
static bool is_for_one_cpu(const struct node *node)
{
    if (strcmp(node->domain, "com.microsoft") == 0)
        return strncmp(node->op, "Nhwc", 4) == 0 || strcmp(node->op, "QLinearConv") == 0;
    return strcmp(node->domain, "com.microsoft.nchwc") == 0 ||
           strcmp(node->domain, "com.ms.internal.nhwc") == 0;
}

static void note_unsupported(struct findings *findings, const struct node *node)
{
    char name[160], version[32] = "";
    findings->for_one_cpu |= is_for_one_cpu(node);
    struct node newest = *node;
    newest.opset = NEWEST_OPSET;
    if (ops_find(&newest))
        (void)snprintf(version, sizeof version, " at opset %d", node->opset);
    (void)snprintf(name, sizeof name, ", %.60s%s%.60s%s, ", node->domain,
                   node->domain[0] ? "." : "", node->op, version);
    size_t used = strlen(findings->unsupported), start = used ? used - 2 : 0;
    if (strstr(findings->unsupported, name))
        return;
    if (start + strlen(name) < sizeof findings->unsupported)
        memcpy(findings->unsupported + start, name, strlen(name) + 1);
    else
        findings->more_unsupported = true;
}

/* What follows the attribute's name and opsets in the op's row, or NULL if it is not there. */
static const char *find_attribute(const struct op *op, int opset, const char *name)
{
    for (const char *at = op->attributes; at && *at; at += strcspn(at, " "), at += *at == ' ') {
        size_t length = strcspn(at, " <>=");
        const char *bound = at + length;
        if (length != strlen(name) || strncmp(at, name, length) != 0)
            continue;
        bool fits = true;
        for (char *end; *bound == '<' || *bound == '>'; bound = end)
            fits &= *bound == '<' ? opset < strtol(bound + 1, &end, 10)
                                  : opset >= strtol(bound + 2, &end, 10);
        if (fits)
            return bound;
    }
    return NULL;
}

static bool has_value(const struct attribute *attribute, const char *text, size_t length)
{
    if (attribute->is_list)
        return false;
    if (attribute->kind == ATTRIBUTE_INT)
        return strspn(text, "-0123456789") == length &&
               attribute->ints[0] == strtoll(text, NULL, 10);
    return attribute->kind == ATTRIBUTE_STRING && strlen(attribute->strings[0]) == length &&
           strncmp(attribute->strings[0], text, length) == 0;
}

static bool refuse_attribute(const struct op *op, const char *name, enum status status,
                             struct error *error)
{
    error_set(error, status, "unknown attribute \"%s\" (it has: %s)", name,
              op->attributes && op->attributes[0] ? op->attributes : "none");
    struct nearest nearest = nearest_to(name, strlen(name));
    for (const char *at = op->attributes; at && *at; at += strcspn(at, " "), at += *at == ' ')
        nearest_offer_part(&nearest, at, strcspn(at, " <>="));
    return nearest_suggest(&nearest, "", error);
}

static bool check_attribute(const struct op *op, int opset, const struct attribute *attribute,
                            enum status unknown, struct error *error)
{
    if (strncmp(attribute->name, "__", 2) == 0) /* ONNX leaves these names to tools. */
        return true;
    const char *rest = find_attribute(op, opset, attribute->name);
    if (!rest)
        return refuse_attribute(op, attribute->name, unknown, error);
    if (*rest++ != '=')
        return true;
    size_t length = strcspn(rest, " ");
    return has_value(attribute, rest, length) ||
           error_set(error, STATUS_UNSUPPORTED, "attribute \"%s\" is supported only as %.*s",
                     attribute->name, (int)length, rest);
}

static bool check_count(const char *what, int count, int least, int most, enum status excess,
                        struct error *error)
{
    if (count >= least && count <= most)
        return true;
    int limit = count < least ? least : most;
    const char *bound = count < least ? "at least " : "at most ";
    return error_set(error, count < least ? STATUS_INVALID_ARGUMENT : excess,
                     "it takes %s%d %s%s, not %d", least == most ? "" : bound, limit, what,
                     limit == 1 ? "" : "s", count);
}

/* Omitted ones at the end do not count. */
static int given(const int *slots, int count)
{
    while (count > 0 && slots[count - 1] == NO_SLOT)
        count--;
    return count;
}

static bool check_node(const struct graph *graph, const struct op *op, const struct node *node,
                       struct error *error)
{
    /* ONNX Runtime adds to its own ops without giving them a new version. */
    enum status excess = node->domain[0] ? off_spec_status(graph) : STATUS_INVALID_ARGUMENT;
    if (!check_count("input", given(node->inputs, node->input_count), op->min_inputs,
                     op->max_inputs, excess, error) ||
        !check_count("output", MAX(given(node->outputs, node->output_count), 1), 1, op->max_outputs,
                     excess, error))
        return false;
    for (int i = 0; i < op->min_inputs; i++)
        if (node->inputs[i] == NO_SLOT)
            return error_set(error, STATUS_INVALID_ARGUMENT, "input %d cannot be omitted", i);
    for (int i = 0; i < node->attribute_count; i++)
        if (!check_attribute(op, MAX(node->opset, OLDEST_OPSET), &node->attributes[i],
                             off_spec_status(graph), error))
            return false;
    return true;
}

static void check_block(struct findings *findings, const struct block *block)
{
    for (int i = 0; i < block->node_count; i++) {
        const struct node *node = &block->nodes[i];
        const struct op *op = ops_find(node);
        if (!op)
            note_unsupported(findings, node);
        else if (!findings->invalid && !check_node(findings->graph, op, node, findings->error))
            findings->invalid =
                !error_wrap(findings->error, "%s", node_text(findings->graph, block, i).text);
        for (int j = 0; j < node->attribute_count; j++)
            if (node->attributes[j].kind == ATTRIBUTE_BLOCK)
                check_block(findings, node->attributes[j].block);
    }
}

bool ops_check_graph(const struct graph *graph, struct error *error)
{
    struct findings findings = {graph, .error = error};
    check_block(&findings, &graph->main);
    int length = (int)strlen(findings.unsupported);
    if (length == 0)
        return !findings.invalid;
    const char *cause = findings.for_one_cpu
                            ? "ONNX Runtime has optimised the model for a particular CPU; use the "
                              "original, or save it with ORT_ENABLE_EXTENDED. It has "
                            : "";
    return error_set(error, STATUS_UNSUPPORTED, "%sunsupported ops: %.*s%s", cause, length - 4,
                     findings.unsupported + 2, findings.more_unsupported ? " and more" : "");
}
