#include "queue/runner.h"

#include <stdlib.h>

#include "proto/util/clock.h"

static struct job *job_of(struct ticket *ticket)
{
    return CONTAINER_OF(ticket, struct job, ticket);
}

static void finish(struct runner *runner, struct job *job)
{
    if (job->scheduled)
        scheduler_remove(&runner->scheduler, &job->ticket);
    job->scheduled = false;
    crowd_leave(&runner->crowd, job);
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

static void end_heat(struct runner *runner, struct heat *heat, bool ran_to_end)
{
    if (heat->batch)
        batch_end(heat->batch);
    struct job *jobs = NULL, *job, *next;
    struct ticket *ticket;
    TEAM_FOREACH(&heat->team, ticket) {
        job_of(ticket)->heat = NULL;
        DL_APPEND(jobs, job_of(ticket));
    }
    scheduler_disband(&runner->scheduler, &heat->team, ran_to_end ? heat->running_ns : 0);
    DL_FOREACH_SAFE(jobs, job, next)
        move_on(runner, job);
    free(heat);
}

void runner_abandon(struct runner *runner, struct job *job)
{
    if (!job->scheduled)
        return;
    job->unwanted = true;
    if (!job->heat)
        move_on(runner, job);
    else if (--job->heat->wanted == 0)
        end_heat(runner, job->heat, false);
}

static void charge(const struct runner *runner, const struct team *team, uint64_t ns)
{
    if (runner->lender)
        share_charge(runner->lender, ns);
    else
        scheduler_charge(team, ns);
    struct ticket *ticket;
    TEAM_FOREACH(team, ticket) {
        job_of(ticket)->costs.compute_ns += ns;
        job_of(ticket)->costs.gpu_ns += ns / team->size;
    }
}

/* Returns how many jobs like this one fit a batch; 0 if it has failed. */
static size_t prepare(struct runner *runner, struct job *job)
{
    struct engine_stats before = engine_stats(runner->engine);
    size_t room = engine_prepare(runner->engine, job->task);
    struct engine_stats after = engine_stats(runner->engine);
    job->costs.plans_built += after.plans_built - before.plans_built;
    job->costs.plan_hits += after.plan_hits - before.plan_hits;
    return MIN(room, runner->scheduler.options.max_batch);
}

static void begin_batch(struct runner *runner, struct heat *heat)
{
    struct ticket *ticket;
    TEAM_FOREACH(&heat->team, ticket) {
        struct job *job = job_of(ticket);
        job->costs.batch_size = MAX(job->costs.batch_size, heat->team.size);
        job->heat = heat;
        crowd_enter(&runner->crowd, job);
        heat->arrival = MIN(heat->arrival, job->arrival);
        heat->tasks[heat->wanted++] = job->task;
    }
    heat->batch = batch_begin(runner->engine, heat->tasks, heat->team.size);
    runner->batches++;
}

static void begin_heat(struct runner *runner, struct job *first)
{
    uint64_t start = clock_ns();
    size_t room = prepare(runner, first);
    struct heat *heat = malloc(sizeof *heat + room * sizeof(struct task *));
    if (!heat) {
        fail_for_memory(runner, first);
        return;
    }
    *heat = (struct heat){.arrival = UINT64_MAX};
    /* A job that has failed makes a team too, so that its planning is charged for. */
    scheduler_form(&runner->scheduler, &heat->team, &first->ticket, room);
    uint64_t planned = clock_ns();
    if (room > 0)
        begin_batch(runner, heat);
    uint64_t now = clock_ns();
    heat->running_ns = now - planned;
    charge(runner, &heat->team, now - start);
    if (!heat->batch)
        end_heat(runner, heat, false);
}

/* Frees what a job holds: its batch, or else what it has carried from the last one. */
static void set_back(struct runner *runner, struct job *job)
{
    crowd_wait(&runner->crowd, job);
    if (job->heat) {
        batch_put_off(job->heat->batch);
        end_heat(runner, job->heat, false);
    } else {
        task_rewind(job->task);
        move_on(runner, job);
    }
}

/* Takes the step again as memory is found for it, before anyone else can have that memory. */
static void relieve(struct runner *runner, struct heat *heat)
{
    struct job *job = job_of(heat->team.tickets);
    for (size_t shortfall; (shortfall = batch_shortfall(heat->batch)) > 0;) {
        struct job *yielder = crowd_choose_yielder(&runner->crowd, job, shortfall);
        if (!yielder) {
            batch_give_up(heat->batch);
        } else if (yielder == job) {
            crowd_wait(&runner->crowd, job);
            batch_put_off(heat->batch);
        } else {
            set_back(runner, yielder);
            batch_step(heat->batch);
        }
    }
}

static void step_heat(struct runner *runner, struct heat *heat)
{
    bool compiles = batch_compiles_next(heat->batch);
    uint64_t start = clock_ns();
    batch_step(heat->batch);
    relieve(runner, heat);
    uint64_t ns = clock_ns() - start;
    heat->running_ns += compiles ? 0 : ns;
    charge(runner, &heat->team, ns);
    if (batch_state(heat->batch) != BATCH_UNDER_WAY)
        end_heat(runner, heat, batch_state(heat->batch) == BATCH_OVER);
}

static void step_job(struct runner *runner, struct job *job)
{
    if (job->heat)
        step_heat(runner, job->heat);
    else if (job->stalled && job->costs.batch_size == 0 && atomic_load(job->stalled))
        finish(runner, job);
    else
        begin_heat(runner, job);
}

bool runner_step(struct runner *runner)
{
    struct ticket *ticket = scheduler_next(&runner->scheduler, clock_ns());
    if (!ticket)
        return false;
    struct job *job = job_of(ticket), *stand_in = crowd_stand_in(&runner->crowd, job);
    /* A turn that is lent is spent, or it would stay this job's and nobody else would have one. */
    runner->lender = stand_in == job ? NULL : ticket->share;
    step_job(runner, stand_in);
    return true;
}
