#include "server/process/sizing.h"

#include <inttypes.h>

#include "base/log.h"
#include "proto/util/size.h"
#include "server/process/machine.h"

#define DRIVER_BYTES (128 * MIB) /* With its compiler. */
#define USUAL_BACKLOG (256 * MIB)
#define MOST_SPARE_BYTES (256 * MIB)

/* The rest is for what no budget counts: the driver, programs, plans, spare buffers and holes. */
static uint64_t for_budgets(uint64_t memory)
{
    return MAX(memory - MIN(memory, DRIVER_BYTES + memory / 8), memory / 4);
}

static uint64_t chosen_or(uint64_t chosen, uint64_t usual)
{
    return chosen ? chosen : usual;
}

void sizing_for_engine(struct server *server, struct engine_options *engine)
{
    const struct options *options = server->options;
    server->memory = options->memory ? options->memory : machine_memory("");
    engine->memory_limit = options->device_memory;
    engine->ram_limit = for_budgets(server->memory) / 2;
    engine->plan_bytes = server->memory / 32;
}

/* What flags have given away comes out of the pool, but does not empty it. */
static uint64_t pool_limit(const struct server *server, uint64_t device_bytes)
{
    const struct options *options = server->options;
    uint64_t whole = for_budgets(server->memory);
    uint64_t given = options->request_memory + options->model_memory + options->shm_memory +
                     (queue_device(server->queue)->own_memory ? 0 : device_bytes);
    return MAX(whole - MIN(whole, given), whole / 4);
}

static void set_host_budget(struct server *server, enum budget budget, uint64_t chosen)
{
    server->account.limit[budget] = chosen_or(chosen, server->pool.limit);
    server->account.pools[budget] = chosen ? NULL : &server->pool;
}

void sizing_for_clients(struct server *server)
{
    const struct options *options = server->options;
    uint64_t device_bytes = queue_status(server->queue).engine.device_limit;
    server->pool.limit = pool_limit(server, device_bytes);
    set_host_budget(server, BUDGET_REQUESTS, options->request_memory);
    set_host_budget(server, BUDGET_MODELS, options->model_memory);
    set_host_budget(server, BUDGET_SHM, options->shm_memory);
    server->account.limit[BUDGET_RESIDENTS] = chosen_or(options->resident_memory, device_bytes / 2);
    /* A client that sends ahead must be slowed while there is still room for its outputs. */
    server->max_backlog = chosen_or(options->max_backlog, MIN(USUAL_BACKLOG, server->memory / 16));
    server->buffers.limit = MIN(MOST_SPARE_BYTES, server->memory / 32);
    log_info("of %" PRIu64 " MiB of memory, requests, models and shared memory share %" PRIu64
             "; the device may use %" PRIu64 " MiB of %s",
             server->memory / MIB, server->pool.limit / MIB, device_bytes / MIB,
             queue_device(server->queue)->own_memory ? "its own" : "it");
}
