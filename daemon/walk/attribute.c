/* A node's attributes, checked for their kind. */
#include <string.h>

#include "walk/call.h"

bool attr_given(const struct call *call, const char *name)
{
    return node_attribute(call->node, name) != NULL;
}

const struct attribute *attr_required(const struct call *call, const char *name)
{
    const struct attribute *attribute = node_attribute(call->node, name);
    REQUIRE(call, attribute, "attribute \"%s\" is missing", name);
    return attribute;
}

static const struct attribute *find(const struct call *call, const char *name,
                                    enum attribute_kind kind, bool list)
{
    static const char *const kinds[][2] = {
        [ATTRIBUTE_INT] = {"an integer", "a list of integers"},
        [ATTRIBUTE_FLOAT] = {"a number", "a list of numbers"},
        [ATTRIBUTE_STRING] = {"a string", "a list of strings"},
        [ATTRIBUTE_TENSOR] = {"a tensor", "a list of tensors"},
        [ATTRIBUTE_BLOCK] = {"a graph", "a list of graphs"},
    };
    const struct attribute *found = node_attribute(call->node, name);
    if (!found)
        return NULL;
    bool fits = found->kind == kind || (found->kind == ATTRIBUTE_INT && kind == ATTRIBUTE_FLOAT);
    REQUIRE(call, fits && found->is_list == list, "attribute \"%s\" must be %s, not %s", name,
            kinds[kind][list], kinds[found->kind][found->is_list]);
    return found;
}

int64_t attr_int(const struct call *call, const char *name, int64_t otherwise)
{
    const struct attribute *found = find(call, name, ATTRIBUTE_INT, false);
    return found ? found->ints[0] : otherwise;
}

bool attr_flag(const struct call *call, const char *name, bool otherwise)
{
    int64_t flag = attr_int(call, name, otherwise);
    REQUIRE_BY_SPEC(call, flag == 0 || flag == 1, "attribute \"%s\" must be 0 or 1, not %" PRId64,
                    name, flag);
    return flag;
}

static double number_at(const struct attribute *attribute, int index)
{
    return attribute->kind == ATTRIBUTE_INT ? (double)attribute->ints[index]
                                            : attribute->floats[index];
}

double attr_float(const struct call *call, const char *name, double otherwise)
{
    const struct attribute *found = find(call, name, ATTRIBUTE_FLOAT, false);
    return found ? number_at(found, 0) : otherwise;
}

const char *attr_string(const struct call *call, const char *name, const char *otherwise)
{
    const struct attribute *found = find(call, name, ATTRIBUTE_STRING, false);
    return found ? found->strings[0] : otherwise;
}

int attr_choice(const struct call *call, const char *name, const char *choices)
{
    const char *given = attr_string(call, name, NULL), *choice = choices;
    for (int position = 0; given && *choice; position++) {
        size_t length = strcspn(choice, " ");
        if (length == strlen(given) && strncmp(choice, given, length) == 0)
            return position;
        choice += length + (choice[length] == ' ');
    }
    REQUIRE_BY_SPEC(call, !given, "attribute \"%s\" is \"%s\", but must be one of: %s", name, given,
                    choices);
    return 0;
}

struct ints attr_ints(const struct call *call, const char *name)
{
    const struct attribute *found = find(call, name, ATTRIBUTE_INT, true);
    return found ? (struct ints){found->count, found->ints} : (struct ints){0};
}

struct floats attr_floats(const struct call *call, const char *name)
{
    const struct attribute *found = find(call, name, ATTRIBUTE_FLOAT, true);
    if (!found)
        return (struct floats){0};
    double *items = LOWER_NEW(call->lowering, double, found->count);
    for (int i = 0; i < found->count; i++)
        items[i] = number_at(found, i);
    return (struct floats){found->count, items};
}

struct value *attr_tensor(const struct call *call, const char *name)
{
    const struct attribute *found = find(call, name, ATTRIBUTE_TENSOR, false);
    return found ? v_tensor(call->lowering, found->tensor) : NULL;
}

const struct block *attr_block(const struct call *call, const char *name)
{
    const struct attribute *found = find(call, name, ATTRIBUTE_BLOCK, false);
    return found ? found->block : NULL;
}
