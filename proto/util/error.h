/* An error is a code and one sentence, which gains context on its way up. */
#ifndef TKD_PROTO_UTIL_ERROR_H
#define TKD_PROTO_UTIL_ERROR_H

#include <stdarg.h>
#include <stdbool.h>

#include "proto/status.h"
#include "proto/util/macros.h"

struct error {
    enum status code;
    char message[1024]; /* Cut short if need be; may quote a client's bytes as they came. */
};

/* These all return false, so that a failing function can end with `return error_set(...)`. */
bool error_set(struct error *error, enum status code, const char *format, ...) PRINTF_LIKE(3, 4);
bool error_vset(struct error *error, enum status code, const char *format, va_list arguments)
    PRINTF_LIKE(3, 0);
/* Puts "CONTEXT: " before the message. */
bool error_wrap(struct error *error, const char *format, ...) PRINTF_LIKE(2, 3);
bool error_no_memory(struct error *error);

#endif
