#include "ir/lowering.h"

#include <stdio.h>
#include <string.h>

#include "proto/util/size.h"

void lower_escape(struct lowering *lowering)
{
    if (lowering->context)
        error_wrap(lowering->error, "%s", lowering->context);
    longjmp(*lowering->escape, 1);
}

void lower_fail(struct lowering *lowering, enum status code, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    error_vset(lowering->error, code, format, arguments);
    va_end(arguments);
    lower_escape(lowering);
}

static void *take(struct lowering *lowering, struct arena *arena, size_t count, size_t size)
{
    void *memory = arena_alloc(arena, count, size);
    if (memory)
        return memory;
    if (arena->limit && (count > arena->limit / 2 / size || arena->bytes > arena->limit / 2))
        lower_fail(lowering, STATUS_TOO_LARGE, "planning needs more than its limit of %zu MiB",
                   arena->limit / MIB);
    error_no_memory(lowering->error);
    lower_escape(lowering);
}

void *lower_alloc(struct lowering *lowering, size_t count, size_t size)
{
    return take(lowering, &lowering->arena, count, size);
}

void *lower_keep(struct lowering *lowering, const void *items, size_t count, size_t size)
{
    void *memory = take(lowering, lowering->kept, count, size);
    return items ? memcpy(memory, items, count * size) : memory;
}

char *lower_format(struct lowering *lowering, const char *format, ...)
{
    char text[sizeof lowering->error->message];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    size_t size = strlen(text) + 1;
    return memcpy(lower_alloc(lowering, size, 1), text, size);
}

void *lower_grow(struct lowering *lowering, void *items, int count, int *capacity, size_t size)
{
    if (count < *capacity)
        return items;
    *capacity = MAX(2 * count, 3);
    void *larger = lower_alloc(lowering, (size_t)*capacity, size);
    return count > 0 ? memcpy(larger, items, (size_t)count * size) : larger;
}

struct storage *lower_storage(struct lowering *lowering, enum source source, enum dtype dtype,
                              int64_t count)
{
    struct storage *storage = LOWER_NEW(lowering, struct storage, 1);
    *storage = (struct storage){.source = source,
                                .dtype = dtype,
                                .count = count,
                                .id = lowering->storage_count++,
                                .next = lowering->storages};
    lowering->storages = storage;
    return storage;
}

void lower_append(struct lowering *lowering, struct prim *prim)
{
    *(lowering->last_prim ? &lowering->last_prim->next : &lowering->first_prim) = prim;
    prim->next = NULL;
    lowering->last_prim = prim;
    lowering->prim_count++;
}

int lower_fault(struct lowering *lowering, const char *before, const char *after)
{
    lowering->faults = lower_grow(lowering, lowering->faults, lowering->fault_count,
                                  &lowering->fault_capacity, sizeof *lowering->faults);
    if (lowering->context)
        before = lower_format(lowering, "%s: %s", lowering->context, before);
    lowering->faults[lowering->fault_count++] = (struct fault){before, after};
    return lowering->fault_count;
}
