#include "server/process/server.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/log.h"
#include "device/family.h"
#include "proto/util/clock.h"
#include "server/models/registry.h"
#include "server/models/reload.h"
#include "server/process/sizing.h"
#include "server/process/systemd.h"
#include "server/setup/fallback.h"
#include "server/setup/tuning.h"
#include "server/wire/connection.h"

/* v3d has taken most of a minute over one shader. */
#define COMPILE_LIMIT_NS (15 * 60 * NS_PER_SECOND)

enum {
    EXIT_WRONG_DEVICE = 3, /* The units do not restart after it. */
    TICK_MS = 1000,
    IDLE_TICKS_BEFORE_FORGETTING = 3,
    STOP_LIMIT_MS = 3000, /* For the GPU thread and the workers to end what they are in. */
    ACCEPTS_AT_ONCE = 64,
    MAX_REGIONS = 16384,
    RESERVED_DESCRIPTORS = 64, /* For the driver, model files and memfds on their way in. */
};

static struct server *server_of(const void *handle)
{
    return ((const uv_handle_t *)handle)->loop->data;
}

static void on_arrival(uv_poll_t *handle, int status, int events)
{
    (void)status, (void)events;
    struct server *server = server_of(handle);
    for (int i = 0; i < ACCEPTS_AT_ONCE; i++) {
        int fd = accept4(server->listener.fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (fd >= 0) {
            connection_open(server, fd);
            continue;
        }
        if (errno != EAGAIN && errno != EINTR && errno != ECONNABORTED) {
            log_warning("new clients must wait: %s", strerror(errno));
            uv_poll_stop(handle); /* Until the next tick. */
        }
        break;
    }
}

static void watch_gpu(struct server *server);

static void on_tick(uv_timer_t *handle)
{
    struct server *server = server_of(handle);
    watch_gpu(server);
    message_pool_age(&server->buffers);
    server->idle_ticks = server->connections ? 0 : server->idle_ticks + 1;
    if (server->idle_ticks == IDLE_TICKS_BEFORE_FORGETTING)
        queue_forget(server->queue, SINGLE_OPS);
    struct connection *connection;
    DL_FOREACH(server->connections, connection)
        input_check_timeout(connection);
    if (server->phase == PHASE_SERVING)
        uv_poll_start(&server->arrivals, UV_READABLE, on_arrival);
}

static void on_stop_limit(uv_timer_t *handle)
{
    (void)handle;
    log_error("the GPU or a model's loading has not stopped; exiting without it");
    _exit(EXIT_FAILURE);
}

static void stop_listening(struct server *server)
{
    if (server->listener.fd >= 0)
        uv_close((uv_handle_t *)&server->arrivals, NULL);
    listener_close(&server->listener);
    self_test_cancel(server);
    reload_stop(server);
}

static void stop(struct server *server, const char *reason)
{
    if (server->phase >= PHASE_STOPPING)
        return;
    server->phase = PHASE_STOPPING;
    systemd_say_stopping(reason);
    stop_listening(server);
    struct connection *connection;
    DL_FOREACH(server->connections, connection)
        connection_hang_up(connection, STATUS_UNAVAILABLE, reason);
    uv_timer_start(&server->phase_limit, on_stop_limit, STOP_LIMIT_MS, 0);
}

/* A new process is the one sure way to a new context, so systemd is left to start one. */
static void give_up(struct server *server, const char *reason)
{
    if (server->phase >= PHASE_STOPPING)
        return;
    log_error("%s; exiting", reason);
    server->exit_status = EXIT_FAILURE;
    stop(server, reason);
}

static void watch_compiler(struct server *server, uint64_t stuck_ns)
{
    uint64_t limit_ns = server->options->hang_timeout_ns;
    if (limit_ns > 0 && stuck_ns >= MAX(limit_ns, COMPILE_LIMIT_NS))
        give_up(server, "the driver's shader compiler has hung");
    else
        systemd_say_compiling(server);
}

static void watch_gpu(struct server *server)
{
    struct queue_status status = queue_status(server->queue);
    uint64_t limit_ns = server->options->hang_timeout_ns, interval_ns = TICK_MS * NS_PER_MS;
    uint64_t stuck_ns =
        progress_look(&server->progress, status.compiling ? 0 : status.step, interval_ns);
    uint64_t compiling_ns =
        progress_look(&server->compiler_progress, status.compiling ? status.step : 0, interval_ns);
    if (status.compiling)
        watch_compiler(server, compiling_ns);
    else if (stuck_ns == 0)
        systemd_say_alive(server);
    else if (limit_ns > 0 && stuck_ns >= limit_ns)
        give_up(server, "the GPU has hung: one step has taken longer than --hang-timeout");
}

static void on_self_test(struct server *server, const struct error *error)
{
    if (server->phase != PHASE_STARTING)
        return;
    if (!error) {
        reload_start(server);
        return;
    }
    struct error refusal = *error;
    bool blameless = error->code == STATUS_TOO_LARGE || error->code == STATUS_OVERLOADED;
    error_wrap(&refusal, "%s %s the self-test", queue_device(server->queue)->renderer,
               blameless ? "has no room for" : "fails");
    on_arrival(&server->arrivals, 0, 0); /* Else they wait on, and have systemd start another. */
    give_up(server, refusal.message);
    if (!blameless)
        server->exit_status = EXIT_WRONG_DEVICE;
}

static void on_drain_limit(uv_timer_t *handle)
{
    log_warning("giving up on the work that is left");
    stop(server_of(handle), "the daemon stopped before the request was done");
}

static void drain(struct server *server)
{
    systemd_say_stopping("finishing the accepted requests");
    if (server->phase == PHASE_SERVING && !server->listener.inherited)
        on_arrival(&server->arrivals, 0, 0);
    /* What can be read from clients at once counts as accepted. */
    struct connection *connection;
    DL_FOREACH(server->connections, connection)
        input_receive(connection);
    server->phase = PHASE_DRAINING;
    stop_listening(server);
    uv_timer_start(&server->phase_limit, on_drain_limit,
                   server->options->drain_timeout_ns / NS_PER_MS, 0);
}

static void on_signal(uv_signal_t *handle, int number)
{
    struct server *server = server_of(handle);
    if (number == SIGHUP) {
        if (server->phase <= PHASE_SERVING && !server->self_test.graph)
            reload_start(server);
    } else if (server->phase <= PHASE_SERVING) {
        log_info("stopping");
        drain(server);
    } else if (server->phase == PHASE_DRAINING) {
        on_drain_limit(&server->phase_limit);
    }
}

static void on_returns(uv_async_t *handle)
{
    struct server *server = server_of(handle);
    queue_collect(server->queue);
    if (queue_status(server->queue).lost)
        give_up(server, "the GPU was lost");
}

/* Replies and jobs gather during a turn of the loop, and all leave here. */
static void on_before_sleep(uv_prepare_t *handle)
{
    struct server *server = server_of(handle);
    while (server->dirty)
        connection_service(server->dirty);
    if (server->phase == PHASE_STARTING && !server->self_test.graph && !server->reload) {
        server->phase = PHASE_SERVING;
        uv_poll_start(&server->arrivals, UV_READABLE, on_arrival);
        log_info("listening on %s", server->listener.path);
        systemd_say_ready(server);
    }
    if (server->phase == PHASE_DRAINING && !server->connections)
        stop(server, "the daemon has stopped");
    queue_flush(server->queue);
    if (server->phase == PHASE_STOPPING && queue_length(server->queue) == 0 && !server->parsing) {
        server->phase = PHASE_STOPPED;
        uv_stop(&server->loop);
    }
}

static void notify_loop(void *context)
{
    uv_async_send(context);
}

static bool open_queue(struct server *server, struct error *error)
{
    const struct options *options = server->options;
    struct queue_options queue_options = {
        .engine = {{options->device, options->family ? family_named(options->family) : NULL,
                    options->baseline}},
        .scheduler = {.max_batch = options->max_batch ? options->max_batch : DEFAULT_MAX_BATCH,
                      .fill_batches = options->max_batch || options->batch_delay_ns,
                      .delay_ns = options->batch_delay_ns},
        .notify = notify_loop,
        .context = &server->returns,
    };
    sizing_for_engine(server, &queue_options.engine);
    server->queue = queue_open(&queue_options, error);
    if (!server->queue)
        return false;
    const struct device_info *device = queue_device(server->queue);
    log_info("version %s on %s (%s) as family %s, %s", TKD_VERSION, device->renderer,
             device->gl_version, device->family->name,
             device->software ? "a software renderer: no GPU is in use" : "a hardware GPU");
    if (fallback_check(device, options, error))
        return true;
    queue_close(server->queue);
    return false;
}

/* A budget above the descriptors that there are would let one user take them all. */
static uint64_t connection_limit(uint64_t wanted)
{
    struct rlimit files = {0};
    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
    uint64_t room = files.rlim_max - MIN(RESERVED_DESCRIPTORS, files.rlim_max / 2);
    if (room < wanted)
        log_warning("the limit on open files leaves room for only %" PRIu64 " connections", room);
    return MIN(wanted, room);
}

static void set_limits(struct server *server)
{
    sizing_for_clients(server);
    uint64_t *limit = server->account.limit;
    limit[BUDGET_REGIONS] = MAX_REGIONS;
    limit[BUDGET_CONNECTIONS] = connection_limit(server->options->max_connections);
}

static bool open_handles(struct server *server, struct error *error)
{
    static const int signals[COUNT_OF(server->signals)] = {SIGTERM, SIGINT, SIGHUP};
    uv_loop_t *loop = &server->loop;
    int failure = uv_async_init(loop, &server->returns, on_returns);
    if (!failure)
        failure = uv_poll_init(loop, &server->arrivals, server->listener.fd);
    for (size_t i = 0; !failure && i < COUNT_OF(signals); i++) {
        failure = uv_signal_init(loop, &server->signals[i]);
        if (!failure)
            failure = uv_signal_start(&server->signals[i], on_signal, signals[i]);
    }
    uv_timer_init(loop, &server->phase_limit);
    uv_timer_init(loop, &server->tick);
    uv_timer_start(&server->tick, on_tick, TICK_MS, TICK_MS);
    uv_idle_init(loop, &server->unthrottler);
    uv_prepare_init(loop, &server->before_sleep);
    uv_prepare_start(&server->before_sleep, on_before_sleep);
    return !failure || error_set(error, STATUS_INTERNAL, "cannot start: %s", uv_strerror(failure));
}

static void close_handle(uv_handle_t *handle, void *context)
{
    (void)context;
    if (!uv_is_closing(handle))
        uv_close(handle, NULL);
}

static bool serve(struct server *server, struct error *error)
{
    if (!reload_check_folder(server->options->models, error) ||
        !listener_open(&server->listener, server->options->socket, error) ||
        !open_handles(server, error) || !open_queue(server, error))
        return false;
    set_limits(server);
    server->variants = tuning_load(queue_device(server->queue));
    self_test_start(server, on_self_test);
    uv_run(&server->loop, UV_RUN_DEFAULT);
    registry_clear(&server->models);
    queue_close(server->queue);
    return true;
}

int server_run(const struct options *options)
{
    struct server server = {.options = options, .started_ns = clock_ns(), .listener.fd = -1};
    int failure = uv_loop_init(&server.loop);
    if (failure) {
        log_error("cannot start: %s", uv_strerror(failure));
        return EXIT_FAILURE;
    }
    server.loop.data = &server;
    struct error error;
    if (!serve(&server, &error)) {
        log_error("%s", error.message);
        server.exit_status = EXIT_FAILURE;
    }
    uv_walk(&server.loop, close_handle, NULL);
    uv_run(&server.loop, UV_RUN_DEFAULT);
    uv_loop_close(&server.loop);
    listener_close(&server.listener);
    message_pool_free(&server.buffers);
    return server.exit_status;
}
