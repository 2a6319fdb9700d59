/* The daemon's command line. */
#ifndef TKD_SERVER_PROCESS_OPTIONS_H
#define TKD_SERVER_PROCESS_OPTIONS_H

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#include "proto/util/error.h"

enum {
    DEFAULT_MAX_BATCH = 256,
    DEFAULT_MAX_BACKLOG = 256U << 20U, /* Unless the memory is small. */
};

struct options {
    const char *socket, *models, *device, *family;
    bool baseline, require_gpu, help, version;
    uint64_t max_batch, batch_delay_ns;
    uint64_t max_message, max_in_flight, max_connections;
    uint64_t receive_timeout_ns, drain_timeout_ns, hang_timeout_ns;
    /* Where these are 0, the machine's memory decides. */
    uint64_t memory, max_backlog;
    uint64_t device_memory, request_memory, model_memory, shm_memory, resident_memory;
    char default_socket[PATH_MAX];
};

bool options_parse(struct options *options, int count, char **arguments, struct error *error);
void options_print_help(FILE *stream);

#endif
