#include "queue/runner.h"

#include <stdlib.h>

#include "proto/util/clock.h"

static struct job *job_of(struct scheduler_ticket *ticket)
{
    return CONTAINER_OF(ticket, struct job, ticket);
}

static void set_blocked(struct runner *runner, struct job *job, enum blocking blocked)
{
    if (blocked && !job->ticket.blocked)
        DL_APPEND2(runner->blocked, job, blocked_prev, blocked_next);
    else if (!blocked && job->ticket.blocked)
        DL_DELETE2(runner->blocked, job, blocked_prev, blocked_next);
    job->ticket.blocked = blocked;
}

static void finish(struct runner *runner, struct job *job)
{
    set_blocked(runner, job, NOT_BLOCKED);
    if (job->scheduled)
        scheduler_remove(&runner->scheduler, &job->ticket);
    job->scheduled = false;
    arbiter_leave(&runner->arbiter, job);
    if (job->graph->is_model)
        job->weight_bytes = engine_graph_bytes(runner->engine, job->graph->hash);
    job->finished_ns = clock_ns();
    DL_APPEND(runner->finished, job);
}

static void fail(struct runner *runner, struct job *job, enum status code, const char *message)
{
    struct error error;
    error_set(&error, code, "%s", message);
    task_fail(job->task, &error);
    finish(runner, job);
}

static void fail_for_memory(struct runner *runner, struct job *job)
{
    fail(runner, job, STATUS_OVERLOADED, "out of memory");
}

void runner_add(struct runner *runner, struct job *job)
{
    job->scheduled =
        scheduler_add(&runner->scheduler, &job->ticket, task_key(job->task), clock_ns());
    if (!job->scheduled)
        fail_for_memory(runner, job);
}

/* Sends a job that is in no batch on to its next one, or back to its submitter. */
static void move_on(struct runner *runner, struct job *job)
{
    if (task_state(job->task) != TASK_READY)
        finish(runner, job);
    else if (job->unwanted)
        fail(runner, job, STATUS_CANCELLED, "the request was cancelled");
    else if (!scheduler_rekey(&runner->scheduler, &job->ticket, task_key(job->task)))
        fail_for_memory(runner, job);
}

static void end_active_batch(struct runner *runner, struct active_batch *active, bool ran_to_end)
{
    if (active->batch)
        batch_end(active->batch);
    struct job *jobs = NULL, *job, *next;
    struct scheduler_ticket *ticket;
    GANG_FOREACH(&active->gang, ticket) {
        job_of(ticket)->active = NULL;
        set_blocked(runner, job_of(ticket), NOT_BLOCKED);
        DL_APPEND(jobs, job_of(ticket));
    }
    scheduler_disband(&runner->scheduler, &active->gang, ran_to_end ? active->running_ns : 0);
    DL_FOREACH_SAFE(jobs, job, next)
        move_on(runner, job);
    free(active);
}

static void charge(const struct runner *runner, const struct gang *gang, uint64_t ns)
{
    if (runner->donor)
        share_charge(runner->donor, ns);
    else
        scheduler_charge(gang, ns);
    struct scheduler_ticket *ticket;
    GANG_FOREACH(gang, ticket) {
        job_of(ticket)->costs.compute_ns += ns;
        job_of(ticket)->costs.gpu_ns += ns / gang->size;
    }
}

/* The slices that it has sent are still paid for. */
static void cancel_active_batch(struct runner *runner, struct active_batch *active)
{
    batch_cancel(active->batch);
    runner->donor = NULL;
    charge(runner, &active->gang, batch_take_device_ns(active->batch));
    end_active_batch(runner, active, false);
}

void runner_abandon(struct runner *runner, struct job *job)
{
    if (!job->scheduled)
        return;
    job->unwanted = true;
    if (!job->active)
        move_on(runner, job);
    else if (--job->active->wanted == 0)
        cancel_active_batch(runner, job->active);
}

/* Returns how many jobs like this one fit a batch; 0 if it has failed or is being planned. */
static size_t prepare(struct runner *runner, struct job *job)
{
    struct planning_costs costs = {0};
    size_t room = engine_prepare(runner->engine, job->task, &costs);
    job->costs.plans_built += costs.plans_built;
    job->costs.plan_hits += costs.plan_hits;
    job->costs.compute_ns += costs.elsewhere_ns;
    return MIN(room, runner->scheduler.options.max_batch);
}

static void start_on_engine(struct runner *runner, struct active_batch *active)
{
    struct scheduler_ticket *ticket;
    GANG_FOREACH(&active->gang, ticket) {
        struct job *job = job_of(ticket);
        job->costs.batch_size = MAX(job->costs.batch_size, active->gang.size);
        job->active = active;
        arbiter_enter(&runner->arbiter, job);
        active->arrival = MIN(active->arrival, job->arrival);
        active->tasks[active->wanted++] = job->task;
    }
    active->batch = engine_begin_batch(runner->engine, active->tasks, active->gang.size);
    runner->batches++;
}

static void begin_active_batch(struct runner *runner, struct job *first)
{
    uint64_t start = clock_ns();
    size_t room = prepare(runner, first);
    struct active_batch *active = malloc(sizeof *active + room * sizeof(struct task *));
    if (!active) {
        fail_for_memory(runner, first);
        return;
    }
    *active = (struct active_batch){.arrival = UINT64_MAX};
    /* A job that cannot begin makes a gang too, so that its planning is charged for. */
    scheduler_form(&runner->scheduler, &active->gang, &first->ticket, room);
    uint64_t planned = clock_ns();
    if (room > 0)
        start_on_engine(runner, active);
    uint64_t now = clock_ns();
    active->running_ns = now - planned;
    charge(runner, &active->gang, now - start);
    if (!active->batch)
        end_active_batch(runner, active, false);
}

/* Frees what a job holds: its batch, or else what it has carried from the last one. */
static void preempt(struct runner *runner, struct job *job)
{
    arbiter_wait(&runner->arbiter, job);
    if (job->active) {
        batch_put_off(job->active->batch);
        end_active_batch(runner, job->active, false);
    } else {
        task_rewind(job->task);
        move_on(runner, job);
    }
}

/* Takes the step again as memory is found for it, before anyone else can have that memory. */
static void reclaim_memory(struct runner *runner, struct active_batch *active)
{
    struct job *job = job_of(active->gang.tickets);
    for (size_t shortfall; (shortfall = batch_shortfall(active->batch)) > 0;) {
        struct job *victim = arbiter_choose_victim(&runner->arbiter, job, shortfall);
        if (!victim) {
            batch_give_up(active->batch);
        } else if (victim == job) {
            arbiter_wait(&runner->arbiter, job);
            batch_put_off(active->batch);
        } else {
            preempt(runner, victim);
            batch_step(active->batch);
        }
    }
}

static void block_in_flight(struct runner *runner, const struct active_batch *active)
{
    struct scheduler_ticket *ticket;
    GANG_FOREACH(&active->gang, ticket)
        set_blocked(runner, job_of(ticket), BLOCKED_IN_FLIGHT);
}

static void step_active_batch(struct runner *runner, struct active_batch *active)
{
    bool sets_up = batch_sets_up_next(active->batch);
    uint64_t start = clock_ns();
    batch_step(active->batch);
    reclaim_memory(runner, active);
    uint64_t ns = clock_ns() - start + batch_take_device_ns(active->batch);
    active->running_ns += sets_up ? 0 : ns;
    charge(runner, &active->gang, ns);
    if (batch_state(active->batch) != BATCH_UNDER_WAY)
        end_active_batch(runner, active, batch_state(active->batch) == BATCH_OVER);
    else if (batch_wait(active->batch) == WAIT_RESULTS)
        block_in_flight(runner, active);
}

static void step_job(struct runner *runner, struct job *job)
{
    if (job->active)
        step_active_batch(runner, job->active);
    else if (job->stalled && job->costs.batch_size == 0 && atomic_load(job->stalled))
        finish(runner, job);
    else
        begin_active_batch(runner, job);
}

static bool must_wait(struct runner *runner, const struct job *job)
{
    if (!job->active)
        return task_is_planning(job->task);
    enum batch_wait wait = batch_wait(job->active->batch);
    runner->awaits_compiler |= wait == WAIT_COMPILER;
    return wait != WAIT_NONE;
}

/* Unblocks the jobs that can go on. Returns a batch whose results have come, or NULL. */
static struct active_batch *review_blocked(struct runner *runner)
{
    struct active_batch *arrived = NULL;
    struct job *job, *next;
    runner->awaits_compiler = false;
    DL_FOREACH_SAFE2(runner->blocked, job, next, blocked_next) {
        if (must_wait(runner, arbiter_proxy(&runner->arbiter, job)))
            continue;
        if (job->ticket.blocked == BLOCKED_IN_FLIGHT) {
            arrived = arrived ? arrived : job->active;
            if (job->active != arrived)
                continue;
        }
        set_blocked(runner, job, NOT_BLOCKED);
    }
    return arrived;
}

static bool take_turn(struct runner *runner)
{
    struct scheduler_ticket *ticket = scheduler_next(&runner->scheduler, clock_ns());
    if (!ticket)
        return false;
    struct job *job = job_of(ticket), *proxy = arbiter_proxy(&runner->arbiter, job);
    /* A donated turn is spent, or it would stay this job's and nobody else would have one. */
    runner->donor = proxy == job ? NULL : ticket->share;
    if (must_wait(runner, proxy))
        set_blocked(runner, job, BLOCKED_IN_LINE);
    else
        step_job(runner, proxy);
    return true;
}

bool runner_step(struct runner *runner)
{
    engine_poll(runner->engine);
    struct active_batch *arrived = review_blocked(runner);
    if (!arrived)
        return engine_has_room(runner->engine) && take_turn(runner);
    runner->donor = NULL;
    step_active_batch(runner, arrived); /* Handing out results takes no turn. */
    return true;
}
