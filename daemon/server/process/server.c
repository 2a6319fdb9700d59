#include "server/process/server.h"

#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/log.h"
#include "device/family.h"
#include "proto/util/clock.h"
#include "queue/progress.h"
#include "server/methods/dispatch.h"
#include "server/process/sizing.h"
#include "server/process/systemd.h"
#include "server/run/submit.h"
#include "server/session/session.h"
#include "server/setup/fallback.h"
#include "server/setup/self_test.h"
#include "server/setup/tuning.h"

/* v3d has taken most of a minute over one shader. */
#define COMPILE_LIMIT_NS (15 * 60 * NS_PER_SECOND)

enum {
    EXIT_WRONG_DEVICE = 3, /* The units do not restart after it. */
    TICK_MS = 1000,
    IDLE_TICKS_BEFORE_FORGETTING = 3,
    STOP_LIMIT_MS = 3000, /* For the GPU thread and the workers to end what they are in. */
};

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
    uint64_t memory; /* That the daemon fits itself to. */
    struct service service;
    struct self_test self_test;
    struct progress progress, compiler_progress;
    uint64_t idle_ticks;     /* In a row, with no client. */
    uint64_t last_client_id; /* As of the last tick. */

    uv_loop_t loop;
    uv_async_t returns;
    uv_prepare_t before_sleep;
    uv_timer_t tick, phase_limit;
    uv_signal_t signals[3];
};

static const struct transport_handler handler = {
    .connection_size = sizeof(struct session),
    .on_open = session_open,
    .on_message = dispatch,
    .on_writable = run_resume_parked,
    .on_close = session_close,
};

static struct server *server_of(const void *handle)
{
    return ((const uv_handle_t *)handle)->loop->data;
}

static const char *activity(const struct server *server)
{
    if (server->phase > PHASE_SERVING)
        return NULL;
    if (server->self_test.graph)
        return "Testing";
    return server->service.folder.reload ? "Loading models" : "Serving";
}

static void tell_systemd(const struct server *server,
                         void (*say)(const struct systemd_status *status))
{
    const struct service *service = &server->service;
    say(&(struct systemd_status){
        .activity = activity(server),
        .device = queue_device(service->queue),
        .models = HASH_COUNT(service->registry.models),
        .connections = service->accounts.total.used[BUDGET_CONNECTIONS],
        .results = service->stats.answers[STATUS_OK],
    });
}

static void on_stop_limit(uv_timer_t *handle)
{
    (void)handle;
    log_error("the GPU, a model's loading or a client's file has not stopped; exiting without it");
    _exit(EXIT_FAILURE);
}

static void stop_listening(struct server *server)
{
    transport_stop_listening(&server->service.transport);
    self_test_cancel(&server->self_test);
    reload_stop(&server->service.folder);
}

static void stop(struct server *server, const char *reason)
{
    if (server->phase >= PHASE_STOPPING)
        return;
    server->phase = PHASE_STOPPING;
    systemd_say_stopping(reason);
    stop_listening(server);
    transport_hang_up(&server->service.transport, STATUS_UNAVAILABLE, reason);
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
    if (limit_ns > 0 && stuck_ns >= MAX(limit_ns, COMPILE_LIMIT_NS)) {
        give_up(server, "the driver's shader compiler has hung");
        return;
    }
    if (server->phase == PHASE_STARTING)
        systemd_extend_start();
    tell_systemd(server, systemd_say_alive);
}

static void watch_gpu(struct server *server)
{
    struct queue_status status = queue_status(server->service.queue);
    uint64_t limit_ns = server->options->hang_timeout_ns, interval_ns = TICK_MS * NS_PER_MS;
    uint64_t stuck_ns =
        progress_look(&server->progress, status.compiling ? 0 : status.step, interval_ns);
    uint64_t compiling_ns =
        progress_look(&server->compiler_progress, status.compiling ? status.step : 0, interval_ns);
    if (status.compiling)
        watch_compiler(server, compiling_ns);
    else if (stuck_ns == 0)
        tell_systemd(server, systemd_say_alive);
    else if (limit_ns > 0 && stuck_ns >= limit_ns)
        give_up(server, "the GPU has hung: one step has taken longer than --hang-timeout");
}

static void forget_ops_if_idle(struct server *server)
{
    const struct transport *transport = &server->service.transport;
    if (transport->last_id != server->last_client_id)
        server->idle_ticks = 0;
    server->last_client_id = transport->last_id;
    server->idle_ticks = transport->connections.all ? 0 : server->idle_ticks + 1;
    if (server->idle_ticks == IDLE_TICKS_BEFORE_FORGETTING)
        queue_forget(server->service.queue, SINGLE_OPS);
}

static void on_tick(uv_timer_t *handle)
{
    struct server *server = server_of(handle);
    watch_gpu(server);
    forget_ops_if_idle(server);
    transport_tick(&server->service.transport);
    if (server->phase == PHASE_SERVING)
        transport_listen(&server->service.transport);
}

static void on_self_test(struct self_test *test, const struct error *error)
{
    struct server *server = CONTAINER_OF(test, struct server, self_test);
    if (server->phase != PHASE_STARTING)
        return;
    if (!error) {
        reload_start(&server->service.folder);
        return;
    }
    struct error refusal = *error;
    bool blameless = error->code == STATUS_TOO_LARGE || error->code == STATUS_OVERLOADED;
    error_wrap(&refusal, "%s %s the self-test", queue_device(server->service.queue)->renderer,
               blameless ? "has no room for" : "fails");
    /* Else the clients wait on, and have systemd start another daemon. */
    transport_accept(&server->service.transport);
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
    if (server->phase == PHASE_SERVING && !server->service.transport.listener.inherited)
        transport_accept(&server->service.transport);
    transport_drain(&server->service.transport);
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
            reload_start(&server->service.folder);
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
    queue_collect(server->service.queue);
    if (queue_status(server->service.queue).lost)
        give_up(server, "the GPU was lost");
}

/* Replies and jobs gather during a turn of the loop, and all leave here. */
static void on_before_sleep(uv_prepare_t *handle)
{
    struct server *server = server_of(handle);
    struct service *service = &server->service;
    transport_flush(&service->transport);
    if (server->phase == PHASE_STARTING && !server->self_test.graph && !service->folder.reload) {
        server->phase = PHASE_SERVING;
        transport_listen(&service->transport);
        log_info("listening on %s", service->transport.listener.path);
        tell_systemd(server, systemd_say_ready);
    }
    if (server->phase == PHASE_DRAINING && !service->transport.connections.all)
        stop(server, "the daemon has stopped");
    queue_flush(service->queue);
    if (server->phase == PHASE_STOPPING && queue_length(service->queue) == 0 &&
        !service->registry.parsing && service->transport.connections.errands == 0) {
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
        .scheduler = {.max_batch = server->service.max_batch,
                      .fill_batches = options->max_batch || options->batch_delay_ns,
                      .delay_ns = options->batch_delay_ns},
        .notify = notify_loop,
        .context = &server->returns,
    };
    sizing_for_engine(options, server->memory, &queue_options.engine);
    server->service.queue = queue_open(&queue_options, error);
    if (!server->service.queue)
        return false;
    const struct device_info *device = queue_device(server->service.queue);
    log_info("version %s on %s (%s) as family %s, %s", TKD_VERSION, device->renderer,
             device->gl_version, device->family->name,
             device->software ? "a software renderer: no GPU is in use" : "a hardware GPU");
    if (fallback_check(device, options->device != NULL, options->require_gpu, error))
        return true;
    queue_close(server->service.queue);
    return false;
}

static bool open_handles(struct server *server, struct error *error)
{
    static const int signals[COUNT_OF(server->signals)] = {SIGTERM, SIGINT, SIGHUP};
    uv_loop_t *loop = &server->loop;
    int failure = uv_async_init(loop, &server->returns, on_returns);
    for (size_t i = 0; !failure && i < COUNT_OF(signals); i++) {
        failure = uv_signal_init(loop, &server->signals[i]);
        if (!failure)
            failure = uv_signal_start(&server->signals[i], on_signal, signals[i]);
    }
    uv_timer_init(loop, &server->phase_limit);
    uv_timer_init(loop, &server->tick);
    uv_timer_start(&server->tick, on_tick, TICK_MS, TICK_MS);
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
    const struct options *options = server->options;
    struct service *service = &server->service;
    if (!reload_check_folder(options->models, error) ||
        !transport_open(&service->transport, &server->loop, options->socket, &service->accounts,
                        &handler, error) ||
        !open_handles(server, error) || !open_queue(server, error))
        return false;
    sizing_for_clients(options, server->memory, service);
    service->variants = tuning_load(queue_device(service->queue));
    service->registry = (struct registry){&server->loop, service->queue, &service->accounts};
    service->folder =
        (struct model_folder){options->models, &service->registry, &service->variants};
    server->self_test = (struct self_test){service->queue, &service->variants, on_self_test};
    self_test_start(&server->self_test);
    uv_run(&server->loop, UV_RUN_DEFAULT);
    registry_clear(&service->registry.models);
    if (!queue_drain(service->queue, STOP_LIMIT_MS * NS_PER_MS))
        on_stop_limit(NULL);
    queue_close(service->queue);
    return true;
}

int server_run(const struct options *options)
{
    struct server server = {
        .options = options,
        .memory = sizing_memory(options),
        .service = {.started_ns = clock_ns(),
                    .max_batch = options->max_batch ? options->max_batch : DEFAULT_MAX_BATCH},
    };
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
    transport_close(&server.service.transport);
    return server.exit_status;
}
