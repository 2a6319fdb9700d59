/* What all clients share. It belongs to the loop's thread. */
#ifndef TKD_SERVER_SESSION_SERVICE_H
#define TKD_SERVER_SESSION_SERVICE_H

#include "queue/queue.h"
#include "server/models/reload.h"
#include "server/wire/transport.h"

struct service {
    uint64_t started_ns;
    struct queue *queue;
    size_t max_batch;
    struct variants variants;
    struct accounts accounts;
    struct request_stats stats;
    struct registry registry;
    struct model_folder folder;
    struct transport transport;
};

#endif
