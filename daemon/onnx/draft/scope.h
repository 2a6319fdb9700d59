/* The names that one graph, or one call of a function, gives to values. */
#ifndef TKD_ONNX_DRAFT_SCOPE_H
#define TKD_ONNX_DRAFT_SCOPE_H

#include "onnx/draft/loader.h"

struct scope {
    const struct scope *outer;        /* A function's body has none. */
    const struct function_call *call; /* The function call that it lies in, or NULL. */
    struct draft_block *block;        /* Where its nodes go. */
    struct scope_entry *bindings; /* Sorted, since a file could be made to flood a hash table. */
    size_t count;
};

/* Names are first all bound, then sorted, and only then looked up. */
bool scope_reserve(struct loader *loader, struct scope *scope, size_t capacity);
/* `value` is NULL for an argument that a call omits. */
void scope_bind(struct scope *scope, const char *name, struct draft_value *value);
/* Binds a new value of the scope's block. */
struct draft_value *scope_define(struct loader *loader, struct scope *scope, const char *name);
/* Refuses a name that is bound twice. */
bool scope_sort(struct loader *loader, struct scope *scope);

/* Looks in this scope alone. */
struct draft_value *scope_find(const struct scope *scope, const char *name);
/* Looks outwards, and refuses a name that nothing gives. The empty name gives NULL. */
bool scope_resolve(struct loader *loader, const struct scope *scope, const char *name,
                   struct draft_value **value);

#endif
