/* The daemon's state and its life from start to exit. All of it belongs to the loop's thread. */
#ifndef TKD_SERVER_PROCESS_SERVER_H
#define TKD_SERVER_PROCESS_SERVER_H

#include <uv.h>

#include "queue/progress.h"
#include "queue/queue.h"
#include "server/accounts/budget.h"
#include "server/accounts/stats.h"
#include "server/process/options.h"
#include "server/setup/self_test.h"
#include "server/wire/listener.h"
#include "server/wire/message_buffer.h"

enum phase {
    PHASE_STARTING, /* The self-test and the models folder; clients wait in the backlog. */
    PHASE_SERVING,
    PHASE_DRAINING, /* Accepted work goes on; new work is refused. */
    PHASE_STOPPING, /* Connections are closed, and what work is left has been told to stop. */
    PHASE_STOPPED,
};

struct server {
    const struct options *options;
    enum phase phase;
    int exit_status;
    uint64_t started_ns;
    struct queue *queue;
    struct variants variants;
    struct self_test self_test;
    struct progress progress, compiler_progress;
    struct listener listener;

    uv_loop_t loop;
    uv_poll_t arrivals;
    uv_async_t returns;
    uv_prepare_t before_sleep;
    uv_idle_t unthrottler;
    uv_timer_t tick, phase_limit;
    uv_signal_t signals[3];

    struct connection *connections;
    struct connection *dirty;     /* Those that need attention before the loop sleeps. */
    struct connection *throttled; /* Those that have had their share of it, the earliest first. */
    uint64_t last_connection_id, last_private_model;
    struct user *users;
    struct model *models; /* Named and served; private ones are their connections'. */
    struct shared_graph *graphs;
    struct reload *reload; /* The one under way, if any. */
    uint64_t idle_ticks;   /* In a row, with no client. */
    size_t parsing;        /* Models that workers are reading. */

    uint64_t memory; /* That the daemon fits itself to. */
    uint64_t max_backlog;
    struct host_pool pool;
    struct account account;
    struct message_pool buffers;
    struct request_stats stats;
};

/* Serves until told to stop, and returns the exit status. */
int server_run(const struct options *options);

#endif
