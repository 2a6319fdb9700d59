#include "proto/util/error.h"

#include <stdio.h>
#include <string.h>

bool error_vset(struct error *error, enum status code, const char *format, va_list arguments)
{
    error->code = code;
    vsnprintf(error->message, sizeof error->message, format, arguments);
    return false;
}

bool error_set(struct error *error, enum status code, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    error_vset(error, code, format, arguments);
    va_end(arguments);
    return false;
}

bool error_wrap(struct error *error, const char *format, ...)
{
    char context[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(context, sizeof context, format, arguments);
    va_end(arguments);
    struct error cause = *error;
    return error_set(error, cause.code, "%s: %s", context, cause.message);
}

bool error_no_memory(struct error *error)
{
    return error_set(error, STATUS_OVERLOADED, "out of memory");
}
