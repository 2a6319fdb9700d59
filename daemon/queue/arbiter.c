#include "queue/arbiter.h"

/* What some of the jobs hold. */
struct holdings {
    size_t bytes, most;
    struct job *largest;
};

static void set_waits(struct arbiter *arbiter, struct job *job, bool waits)
{
    arbiter->waiting += (size_t)waits - (size_t)job->waits;
    job->waits = waits;
}

void arbiter_enter(struct arbiter *arbiter, struct job *job)
{
    set_waits(arbiter, job, false);
    if (job->arrival)
        return;
    job->arrival = ++arbiter->last_arrival;
    DL_APPEND2(arbiter->jobs, job, arbiter_prev, arbiter_next);
}

void arbiter_leave(struct arbiter *arbiter, struct job *job)
{
    if (!job->arrival)
        return;
    struct job *later = job->arbiter_next;
    DL_DELETE2(arbiter->jobs, job, arbiter_prev, arbiter_next);
    job->arrival = 0;
    set_waits(arbiter, job, false);
    for (; later && arbiter->waiting > 0; later = later->arbiter_next)
        set_waits(arbiter, later, false);
}

void arbiter_wait(struct arbiter *arbiter, struct job *job)
{
    set_waits(arbiter, job, true);
}

/* A batch is as old as its oldest job. */
static bool is_older(const struct job *one, const struct job *other)
{
    return (one->active ? one->active->arrival : one->arrival) < other->arrival;
}

/* A batch's own memory counts for the first of its gang. */
static size_t held_bytes(const struct job *job)
{
    bool leads = job->active && job->active->gang.tickets == &job->ticket;
    return task_held_bytes(job->task) + (leads ? batch_held_bytes(job->active->batch) : 0);
}

static struct holdings sum_holdings(const struct arbiter *arbiter, const struct job *job,
                                    bool older)
{
    struct holdings holdings = {0};
    struct job *other;
    DL_FOREACH2(arbiter->jobs, other, arbiter_next) {
        size_t bytes = other != job && is_older(other, job) == older ? held_bytes(other) : 0;
        holdings.bytes += bytes;
        if (bytes > holdings.most)
            holdings = (struct holdings){holdings.bytes, bytes, other};
    }
    return holdings;
}

struct job *arbiter_proxy(const struct arbiter *arbiter, struct job *job)
{
    for (struct job *older; job->waits && (older = sum_holdings(arbiter, job, true).largest);)
        job = older;
    return job;
}

struct job *arbiter_choose_victim(const struct arbiter *arbiter, struct job *job, size_t shortfall)
{
    struct holdings younger = sum_holdings(arbiter, job, false);
    if (younger.bytes >= shortfall)
        return younger.largest;
    return younger.bytes + sum_holdings(arbiter, job, true).bytes >= shortfall ? job : NULL;
}
