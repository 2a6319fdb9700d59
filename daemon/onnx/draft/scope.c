#include "onnx/draft/scope.h"

#include <stdlib.h>
#include <string.h>

enum {
    MAX_VALUES = 1 << 22
};

struct scope_entry {
    const char *name;
    struct draft_value *value;
};

bool scope_reserve(struct loader *loader, struct scope *scope, size_t capacity)
{
    loader->value_count += capacity;
    if (loader->value_count > MAX_VALUES)
        return error_set(loader->error, STATUS_TOO_LARGE,
                         "the model is past the limit of %d named tensors", MAX_VALUES);
    scope->bindings = draft_alloc(loader, capacity, sizeof *scope->bindings);
    return scope->bindings;
}

void scope_bind(struct scope *scope, const char *name, struct draft_value *value)
{
    scope->bindings[scope->count++] = (struct scope_entry){name, value};
}

struct draft_value *scope_define(struct loader *loader, struct scope *scope, const char *name)
{
    struct draft_value *value = draft_alloc(loader, 1, sizeof *value);
    if (value) {
        *value = (struct draft_value){name, scope->block, .slot = NO_SLOT};
        scope_bind(scope, name, value);
    }
    return value;
}

static int compare_bindings(const void *a, const void *b)
{
    return strcmp(((const struct scope_entry *)a)->name, ((const struct scope_entry *)b)->name);
}

bool scope_sort(struct loader *loader, struct scope *scope)
{
    qsort(scope->bindings, scope->count, sizeof *scope->bindings, compare_bindings);
    for (size_t i = 1; i < scope->count; i++)
        if (compare_bindings(&scope->bindings[i - 1], &scope->bindings[i]) == 0)
            return invalid_model(loader, "\"%s\" is defined twice", scope->bindings[i].name);
    return true;
}

static const struct scope_entry *find_binding(const struct scope *scope, const char *name)
{
    return bsearch(&(struct scope_entry){name}, scope->bindings, scope->count,
                   sizeof *scope->bindings, compare_bindings);
}

struct draft_value *scope_find(const struct scope *scope, const char *name)
{
    const struct scope_entry *binding = find_binding(scope, name);
    return binding ? binding->value : NULL;
}

bool scope_resolve(struct loader *loader, const struct scope *scope, const char *name,
                   struct draft_value **value)
{
    *value = NULL;
    if (!*name)
        return true;
    for (; scope; scope = scope->outer) {
        const struct scope_entry *binding = find_binding(scope, name);
        if (binding) {
            *value = binding->value;
            return true;
        }
    }
    return invalid_model(loader, "no input, initializer or node gives \"%s\"", name);
}
