/* Einsum: operands are multiplied from left to right, each pair by one matmul. */
#include <string.h>

#include "walk/call.h"

/* Labels sort as an implicit output does: the axes of an ellipsis, then A to Z, then a to z. */
enum {
    FIRST_UPPER = MAX_RANK,
    FIRST_LOWER = FIRST_UPPER + 26,
    LABEL_COUNT = FIRST_LOWER + 26,
    MAX_OPERANDS = 64,
};

#define LABEL(label) (UINT64_C(1) << (label))

struct subscripts {
    int count;
    int items[MAX_RANK];
};

/* A value with a different label on each axis, and no axes of size 1. */
struct term {
    struct value *value;
    struct subscripts labels;
};

struct einsum {
    struct call *call;
    const char *equation, *next;
    int ellipsis_rank;
    int uses[LABEL_COUNT];
    int64_t sizes[LABEL_COUNT];
};

static void append(const struct einsum *einsum, struct subscripts *labels, int label)
{
    if (labels->count >= MAX_RANK)
        UNSUPPORTED(einsum->call, "\"%s\" needs a tensor of more than %d axes", einsum->equation,
                    MAX_RANK);
    labels->items[labels->count++] = label;
}

static int position_of(const struct subscripts *labels, int label)
{
    for (int i = 0; i < labels->count; i++)
        if (labels->items[i] == label)
            return i;
    return -1;
}

static uint64_t set_of(const struct subscripts *labels)
{
    uint64_t set = 0;
    for (int i = 0; i < labels->count; i++)
        set |= LABEL(labels->items[i]);
    return set;
}

/* ---- Reading the equation ---- */

static bool accept_token(struct einsum *einsum, const char *token)
{
    einsum->next += strspn(einsum->next, " \t");
    if (strncmp(einsum->next, token, strlen(token)) != 0)
        return false;
    einsum->next += strlen(token);
    return true;
}

static struct subscripts read_letters(struct einsum *einsum)
{
    struct subscripts labels = {0};
    for (;; einsum->next++) {
        char c = *einsum->next;
        if (c >= 'a' && c <= 'z')
            append(einsum, &labels, FIRST_LOWER + c - 'a');
        else if (c >= 'A' && c <= 'Z')
            append(einsum, &labels, FIRST_UPPER + c - 'A');
        else if (c != ' ' && c != '\t')
            return labels;
    }
}

/* An ellipsis stands for the axes that `x` has left, or for all the inputs' if that is NULL. */
static struct subscripts read_labels(struct einsum *einsum, const struct value *x)
{
    struct subscripts labels = read_letters(einsum);
    if (!accept_token(einsum, "..."))
        return labels;
    struct subscripts tail = read_letters(einsum);
    int rank = x ? x->shape.rank - labels.count - tail.count : einsum->ellipsis_rank;
    einsum->ellipsis_rank = MAX(einsum->ellipsis_rank, rank);
    for (int label = FIRST_UPPER - rank; label < FIRST_UPPER; label++)
        append(einsum, &labels, label);
    for (int i = 0; i < tail.count; i++)
        append(einsum, &labels, tail.items[i]);
    return labels;
}

static void note_size(struct einsum *einsum, int label, int64_t size)
{
    int64_t *known = &einsum->sizes[label];
    if (einsum->uses[label]++ == 0 || *known == 1)
        *known = size;
    REQUIRE(einsum->call, size == *known || size == 1,
            "\"%s\" gives one label to axes of sizes %" PRId64 " and %" PRId64, einsum->equation,
            *known, size);
}

/* Axes of size 1 go, which is all that broadcasting takes, and repeated labels give diagonals. */
static struct term read_operand(struct einsum *einsum, struct value *x)
{
    struct subscripts labels = read_labels(einsum, x);
    REQUIRE(einsum->call, labels.count == x->shape.rank,
            "\"%s\" has %d labels for an input of shape %s", einsum->equation, labels.count,
            shape_text(&x->shape).text);
    struct term term = {x};
    for (int i = 0; i < labels.count; i++) {
        int label = labels.items[i], axis = term.labels.count;
        int earlier = position_of(&term.labels, label);
        note_size(einsum, label, x->shape.dims[i]);
        if (x->shape.dims[i] == 1)
            term.value = v_squeeze(term.value, AXIS(axis));
        else if (earlier >= 0)
            term.value = v_diagonal(term.value, earlier, axis);
        else
            append(einsum, &term.labels, label);
    }
    return term;
}

static struct subscripts read_output(struct einsum *einsum)
{
    struct subscripts labels = {0};
    if (accept_token(einsum, "->")) {
        labels = read_labels(einsum, NULL);
    } else {
        for (int label = 0; label < LABEL_COUNT; label++)
            if (label < FIRST_UPPER ? einsum->uses[label] > 0 : einsum->uses[label] == 1)
                append(einsum, &labels, label);
    }
    REQUIRE(einsum->call, !*einsum->next, "\"%s\" should end before \"%s\"", einsum->equation,
            einsum->next);
    for (int i = 0; i < labels.count; i++)
        REQUIRE(einsum->call,
                einsum->uses[labels.items[i]] && position_of(&labels, labels.items[i]) == i,
                "the output of \"%s\" has a label twice, or one that no input has",
                einsum->equation);
    return labels;
}

/* ---- Computing ---- */

/* Appends those of `from` that are in the set, and returns the product of their sizes. */
static int64_t append_some(const struct einsum *einsum, struct subscripts *to,
                           const struct subscripts *from, uint64_t set)
{
    int64_t extent = 1;
    for (int i = 0; i < from->count; i++) {
        if (set & LABEL(from->items[i])) {
            append(einsum, to, from->items[i]);
            extent *= einsum->sizes[from->items[i]];
        }
    }
    return extent;
}

static struct shape shape_of(const struct einsum *einsum, const struct subscripts *labels)
{
    struct shape shape = {labels->count};
    for (int i = 0; i < labels->count; i++)
        shape.dims[i] = einsum->sizes[labels->items[i]];
    return shape;
}

static struct term sum_all_but(const struct einsum *einsum, struct term term, uint64_t kept)
{
    unsigned axes = 0;
    for (int i = 0; i < term.labels.count; i++)
        if (!(kept & LABEL(term.labels.items[i])))
            axes |= AXIS(i);
    struct term sum = {v_squeeze(v_reduce(OP_ADD, term.value, axes), axes)};
    append_some(einsum, &sum.labels, &term.labels, kept);
    return sum;
}

/* The term with its axes in the order of `labels`, which must have them all, then reshaped. */
static struct value *arrange(struct term term, const struct subscripts *labels, struct shape shape)
{
    int order[MAX_RANK] = {0}, count = 0;
    for (int i = 0; i < labels->count; i++) {
        int axis = position_of(&term.labels, labels->items[i]);
        if (axis >= 0)
            order[count++] = axis;
    }
    return v_reshape(v_permute(term.value, order), shape);
}

/* The product of two terms, summed over the labels that are not `needed` afterwards. */
static struct term contract(const struct einsum *einsum, struct term a, struct term b,
                            uint64_t needed)
{
    uint64_t shared = set_of(&a.labels) & set_of(&b.labels);
    a = sum_all_but(einsum, a, needed | shared);
    b = sum_all_but(einsum, b, needed | shared);

    struct subscripts left = {0};
    int64_t batch = append_some(einsum, &left, &a.labels, shared & needed);
    struct subscripts right = left;
    int64_t rows = append_some(einsum, &left, &a.labels, ~shared);
    struct subscripts result = left;
    int64_t depth = append_some(einsum, &left, &a.labels, shared & ~needed);
    append_some(einsum, &right, &a.labels, shared & ~needed);
    int64_t columns = append_some(einsum, &right, &b.labels, ~shared);
    append_some(einsum, &result, &b.labels, ~shared);

    struct value *x = arrange(a, &left, SHAPE(batch, rows, depth));
    struct value *y = arrange(b, &right, SHAPE(batch, depth, columns));
    struct value *product = depth == 1 ? v_mul(x, y) : v_matmul(x, y);
    return (struct term){v_reshape(product, shape_of(einsum, &result)), result};
}

static struct value *lower_einsum(struct call *call)
{
    attr_required(call, "equation");
    const char *equation = attr_string(call, "equation", "");
    struct einsum einsum = {call, equation, equation};
    struct term *terms = LOWER_NEW(call->lowering, struct term, call->input_count);
    for (int i = 0; i < call->input_count; i++) {
        REQUIRE(call, call->inputs[i], "input %d is missing", i);
        v_expect(call->inputs[i], NUMBERS, "each input");
        REQUIRE(call, i == 0 || accept_token(&einsum, ","), "\"%s\" does not describe %d inputs",
                equation, call->input_count);
        terms[i] = read_operand(&einsum, call->inputs[i]);
    }
    struct subscripts output = read_output(&einsum);

    struct term result = terms[0];
    for (int i = 1; i < call->input_count; i++) {
        uint64_t needed = set_of(&output);
        for (int later = i + 1; later < call->input_count; later++)
            needed |= set_of(&terms[later].labels);
        result = contract(&einsum, result, terms[i], needed);
    }
    result = sum_all_but(&einsum, result, set_of(&output));
    return arrange(result, &output, shape_of(&einsum, &output));
}

const struct op einsum_ops[] = {
    {"Einsum", 12, 1, MAX_OPERANDS, 1, "equation", lower_einsum},
    {0},
};
