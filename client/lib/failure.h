/* A status and the sentence that explains it, on their way to a reply. */
#ifndef TKCLIENT_FAILURE_H
#define TKCLIENT_FAILURE_H

#include "proto/util/macros.h"
#include "tkclient.h"

/* All zeros is no failure. */
struct failure {
    tk_status status;
    char message[400];
};

/* These keep an earlier failure, which is the cause of later ones, and return false. */
bool failure_set(struct failure *failure, tk_status status, const char *format, ...)
    PRINTF_LIKE(3, 4);
bool failure_no_memory(struct failure *failure);

#endif
