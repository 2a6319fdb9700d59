#include "server/process/sizing.h"

#include <inttypes.h>
#include <sys/resource.h>

#include "base/log.h"
#include "proto/util/size.h"
#include "server/process/machine.h"

#define DRIVER_BYTES (128 * MIB) /* With its compiler. */
#define MOST_SPARE_BYTES (256 * MIB)

enum {
    MAX_SHM_REGIONS = 16384,
    MAX_FILES = 4096,
    RESERVED_DESCRIPTORS = 64, /* For the driver, model files and memfds on their way in. */
};

/* The rest is for what no budget counts: the driver, programs, plans, spare buffers and holes. */
static uint64_t for_budgets(uint64_t memory)
{
    return MAX(memory - MIN(memory, DRIVER_BYTES + memory / 8), memory / 4);
}

static uint64_t chosen_or(uint64_t chosen, uint64_t usual)
{
    return chosen ? chosen : usual;
}

uint64_t sizing_memory(const struct options *options)
{
    return options->memory ? options->memory : machine_memory("");
}

void sizing_for_engine(const struct options *options, uint64_t memory,
                       struct engine_options *engine)
{
    engine->memory_limit = options->device_memory;
    engine->ram_limit = for_budgets(memory) / 2;
    engine->plan_bytes = memory / 32;
}

/* What flags have given away comes out of the pool, but does not empty it. */
static uint64_t pool_limit(const struct options *options, uint64_t memory, uint64_t device_ram)
{
    uint64_t whole = for_budgets(memory);
    uint64_t given =
        options->request_memory + options->model_memory + options->shm_memory + device_ram;
    return MAX(whole - MIN(whole, given), whole / 4);
}

static void set_host_budget(struct accounts *accounts, enum budget budget, uint64_t chosen)
{
    accounts->total.limit[budget] = chosen_or(chosen, accounts->pool.limit);
    accounts->total.pools[budget] = chosen ? NULL : &accounts->pool;
}

/* A budget above the descriptors that there are would let one user take them all. */
static void limit_descriptors(uint64_t wanted, uint64_t *limit)
{
    struct rlimit files = {0};
    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
    uint64_t room = files.rlim_max - MIN(RESERVED_DESCRIPTORS, files.rlim_max / 2);
    if (room < wanted)
        log_warning("the limit on open files leaves room for only %" PRIu64 " connections", room);
    limit[BUDGET_CONNECTIONS] = MIN(wanted, room);
    uint64_t reserved = files.rlim_max - room;
    limit[BUDGET_FILES] = MIN(MAX_FILES, room - limit[BUDGET_CONNECTIONS] + reserved / 4);
}

static void limit_connections(const struct options *options, uint64_t memory,
                              struct connection_set *connections)
{
    connections->limits = (struct connection_limits){
        .max_message = options->max_message,
        .max_in_flight = options->max_in_flight,
        /* A client that sends ahead must be slowed while there is still room for its outputs. */
        .max_backlog = chosen_or(options->max_backlog, MIN(DEFAULT_MAX_BACKLOG, memory / 16)),
        .receive_timeout_ns = options->receive_timeout_ns,
    };
    connections->buffers.limit = MIN(MOST_SPARE_BYTES, memory / 32);
}

void sizing_for_clients(const struct options *options, uint64_t memory, struct service *service)
{
    struct accounts *accounts = &service->accounts;
    uint64_t device_bytes = queue_status(service->queue).engine.device_limit;
    bool discrete = queue_device(service->queue)->own_memory > 0;
    accounts->pool.limit = pool_limit(options, memory, discrete ? 0 : device_bytes);
    log_info("of %" PRIu64 " MiB of memory, requests, models and shared memory share %" PRIu64
             "; the device may use %" PRIu64 " MiB of %s",
             memory / MIB, accounts->pool.limit / MIB, device_bytes / MIB,
             discrete ? "its own" : "it");
    set_host_budget(accounts, BUDGET_REQUESTS, options->request_memory);
    set_host_budget(accounts, BUDGET_MODELS, options->model_memory);
    set_host_budget(accounts, BUDGET_SHM, options->shm_memory);
    uint64_t *limit = accounts->total.limit;
    limit[BUDGET_RESIDENTS] = chosen_or(options->resident_memory, device_bytes / 2);
    limit[BUDGET_REGIONS] = MAX_SHM_REGIONS;
    limit_descriptors(options->max_connections, limit);
    limit_connections(options, memory, &service->transport.connections);
}
