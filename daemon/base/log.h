/* One line a message on standard error, from any thread. */
#ifndef TKD_BASE_LOG_H
#define TKD_BASE_LOG_H

#include "proto/util/macros.h"

/* Control characters are replaced, so a client's text cannot forge a line. */
void log_error(const char *format, ...) PRINTF_LIKE(1, 2);
void log_warning(const char *format, ...) PRINTF_LIKE(1, 2);
void log_info(const char *format, ...) PRINTF_LIKE(1, 2);

/* Has each line start with its syslog priority, as the journal reads it. Call before any thread. */
void log_with_priorities(void);

#endif
