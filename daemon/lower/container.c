#include "lower/container.h"

enum {
    LARGEST_MERGED = 1 << 20 /* Elements. To copy more costs more than to keep track of it. */
};

/* Its own view is of one unused element, so that a checkpoint can save it like any other. */
static struct value *contain(struct lowering *lowering, struct container contents)
{
    struct container *container = LOWER_NEW(lowering, struct container, 1);
    *container = contents;
    struct value *x = v_integer(lowering, DTYPE_BOOL, 0);
    x->container = container;
    return x;
}

struct value *v_nothing(struct lowering *lowering)
{
    return contain(lowering, (struct container){.is_sequence = false});
}

static int64_t height(const struct value *stack)
{
    return stack->shape.dims[0];
}

struct value *v_sequence(struct lowering *lowering, struct value *const *stacks, int count)
{
    struct container list = {true, 0, LOWER_NEW(lowering, struct value *, count)};
    for (int i = 0; i < count; i++) {
        if (height(stacks[i]) == 0)
            continue;
        list.stacks[list.count++] = stacks[i];
        if (stacks[i]->dtype != list.stacks[0]->dtype)
            lower_fail(lowering, STATUS_INVALID_ARGUMENT, "a sequence cannot hold both %s and %s",
                       dtype_name(list.stacks[0]->dtype), dtype_name(stacks[i]->dtype));
    }
    if (list.count > MAX_STACKS)
        lower_fail(lowering, STATUS_TOO_LARGE,
                   "a sequence is past the limit of %d separate tensors", MAX_STACKS);
    return contain(lowering, list);
}

const char *v_kind_name(const struct value *x)
{
    if (!x->container)
        return "a tensor";
    return x->container->is_sequence ? "a sequence" : "an empty optional";
}

struct value *v_expect_tensor(struct value *x, const char *what)
{
    if (x->container)
        lower_fail(x->lowering, STATUS_INVALID_ARGUMENT, "%s must be a tensor, not %s", what,
                   v_kind_name(x));
    return x;
}

int64_t sequence_length(const struct value *sequence)
{
    int64_t length = 0;
    for (int i = 0; i < sequence->container->count; i++)
        length += height(sequence->container->stacks[i]);
    return length;
}

struct value *sequence_at(const struct value *sequence, int64_t position)
{
    struct value **stack = sequence->container->stacks;
    for (; position >= height(*stack); stack++)
        position -= height(*stack);
    return v_select(*stack, 0, position);
}

/* Adds the items from `start` up to `end` to the stacks at `to`, and returns their new end. */
static struct value **take(const struct container *list, int64_t start, int64_t end,
                           struct value **to)
{
    int64_t at = 0;
    for (int i = 0; i < list->count; at += height(list->stacks[i++])) {
        struct value *stack = list->stacks[i];
        int64_t first = MAX(start - at, 0), count = MIN(end - at, height(stack)) - first;
        if (count > 0)
            *to++ = count == height(stack) ? stack : v_slice(stack, 0, first, count, 1);
    }
    return to;
}

struct value *sequence_splice(const struct value *sequence, int64_t position, int64_t erased,
                              struct value *item)
{
    const struct container *list = sequence->container;
    struct value **stacks = LOWER_NEW(sequence->lowering, struct value *, list->count + 2);
    struct value **end = take(list, 0, position, stacks);
    if (item)
        *end++ = v_unsqueeze(item, 0);
    end = take(list, position + erased, INT64_MAX, end);
    return v_sequence(sequence->lowering, stacks, (int)(end - stacks));
}

/* Like the carries of a binary counter, so each item is copied log n times. */
struct value *sequence_compact(const struct value *sequence)
{
    const struct container *list = sequence->container;
    struct value **stacks = LOWER_NEW(sequence->lowering, struct value *, list->count);
    int count = 0;
    for (int i = 0; i < list->count; i++) {
        struct value *stack = list->stacks[i];
        while (count > 0 && shape_equal(&stacks[count - 1]->shape, &stack->shape) &&
               MAX(v_count(stack), height(stack)) <= LARGEST_MERGED)
            stack = v_concat((struct value *[]){stacks[--count], stack}, 2, 0);
        stacks[count++] = stack;
    }
    return v_sequence(sequence->lowering, stacks, count);
}
