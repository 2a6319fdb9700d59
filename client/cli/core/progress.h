/* A line on standard error, if that is a terminal, that says what a long wait is for. */
#ifndef TKCTL_PROGRESS_H
#define TKCTL_PROGRESS_H

#include <stdbool.h>

#include "tkclient.h"

#define CLEAR_LINE "\r\033[K"
#define LOADING "Loading the model"
#define RUNNING "Running (a first run compiles shaders)"

enum {
    PROGRESS_MS = 200 /* Between updates. */
};

bool progress_is_shown(void);

/* The line appears only if the wait is long, and is then erased. Print nothing in between. */
void progress_start(const char *activity);
void progress_stop(void);

/* For many short runs. An error message may overwrite the line; the last count erases it. */
void progress_count(size_t done, size_t total);

/* tk_call(), with progress. */
tk_reply *progress_call(tk_client *client, const tk_request *request, const char *activity);

#endif
