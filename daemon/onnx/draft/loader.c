#include "onnx/draft/loader.h"

static void *checked(struct loader *loader, void *memory)
{
    if (!memory)
        error_no_memory(loader->error);
    return memory;
}

void *draft_alloc(struct loader *loader, size_t count, size_t size)
{
    return checked(loader, arena_alloc(&loader->scratch, count, size));
}

void *graph_alloc(struct loader *loader, size_t count, size_t size)
{
    return checked(loader, arena_alloc(&loader->graph->arena, count, size));
}

char *graph_string(struct loader *loader, const void *text, size_t length)
{
    return checked(loader, arena_string(&loader->graph->arena, text, length));
}

bool invalid_model(struct loader *loader, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    error_vset(loader->error, STATUS_INVALID_ARGUMENT, format, arguments);
    va_end(arguments);
    return false;
}

bool blame_node(struct loader *loader, const char *name, const char *op)
{
    if (*name)
        return error_wrap(loader->error, "node \"%.160s\" (%s)", name, op);
    return error_wrap(loader->error, "%.160s node", op);
}
