/*
 * The state of lowering one segment. Everything in it belongs to its arena, so a failure simply
 * jumps out: code that lowers checks no allocation and returns no status.
 */
#ifndef TKD_IR_LOWERING_H
#define TKD_IR_LOWERING_H

#include <setjmp.h>
#include <stdnoreturn.h>

#include "ir/prim.h"

/* All that lowering is told of what will run its primitives. */
struct lowering_options {
    size_t operand_bytes; /* The most of a storage that one operand may reach. */
    bool winograd;        /* It pays to trade products for sums. */
    bool plain;           /* Take no shortcut that needs finite numbers. */
    bool donates;         /* Caches are to be updated in place. */
};

struct lowering {
    struct arena arena;
    struct arena *kept; /* The plan's, for what outlives the lowering. */
    struct lowering_options options;
    jmp_buf *escape; /* Where lower_fail() goes. */
    struct error *error;

    const struct node *node; /* Being lowered, */
    const char *context;     /* and how messages name it; NULL between nodes. */

    struct prim *first_prim, *last_prim;
    struct storage *storages; /* The newest first. */
    struct storage *peaks;    /* One for all, so that one write clears them. */
    int prim_count, storage_count;
    struct fault *faults;
    int fault_count, fault_capacity;
};

/*
 * The most elements that a view may cover along its serial dimensions and its span. Then cutting
 * the other dimensions can always make it fit a binding.
 */
static inline int64_t longest_reach(const struct lowering *lowering, const struct view *view)
{
    return (int64_t)lowering->options.operand_bytes * 8 / storage_bits(view->storage) / 2;
}

noreturn void lower_fail(struct lowering *lowering, enum status code, const char *format, ...)
    PRINTF_LIKE(3, 4);
/* For an error that is already in `lowering->error`. */
noreturn void lower_escape(struct lowering *lowering);

/* Zeroed memory that lasts as long as the lowering. */
void *lower_alloc(struct lowering *lowering, size_t count, size_t size);
#define LOWER_NEW(lowering, type, count) ((type *)lower_alloc(lowering, count, sizeof(type)))
/* Memory of the plan: a copy of `items`, or zeros if that is NULL. */
void *lower_keep(struct lowering *lowering, const void *items, size_t count, size_t size);
#define LOWER_KEEP(lowering, type, count) ((type *)lower_keep(lowering, NULL, count, sizeof(type)))
char *lower_format(struct lowering *lowering, const char *format, ...) PRINTF_LIKE(2, 3);
/* Returns `items`, or a larger copy, with room for one more than `count`. */
void *lower_grow(struct lowering *lowering, void *items, int count, int *capacity, size_t size);

struct storage *lower_storage(struct lowering *lowering, enum source source, enum dtype dtype,
                              int64_t count);
/* Adds a primitive to the end of the segment. */
void lower_append(struct lowering *lowering, struct prim *prim);
/* Registers a fault of the current node, and returns its number. */
int lower_fault(struct lowering *lowering, const char *before, const char *after);

#endif
