#include "client/cli/core/cli.h"

#include <stdlib.h>

void *or_exit(void *allocated)
{
    if (!allocated) {
        fputs("tkctl: out of memory\n", stderr);
        exit(EXIT_FAILURE);
    }
    return allocated;
}

char *cli_copy(struct cli *cli, const char *text, size_t length)
{
    return or_exit(arena_string(&cli->arena, text, length));
}

bool cli_misuse(struct cli *cli, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    error_vset(&cli->error, STATUS_INVALID_ARGUMENT, format, arguments);
    va_end(arguments);
    cli->misused = true;
    return false;
}
