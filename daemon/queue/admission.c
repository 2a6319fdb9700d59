#include "queue/admission.h"

/* What some of the jobs hold. */
struct holdings {
    size_t bytes, most;
    struct job *largest;
};

static void set_waits(struct crowd *crowd, struct job *job, bool waits)
{
    crowd->waiting += (size_t)waits - (size_t)job->waits;
    job->waits = waits;
}

void crowd_enter(struct crowd *crowd, struct job *job)
{
    set_waits(crowd, job, false);
    if (job->arrival)
        return;
    job->arrival = ++crowd->last_arrival;
    DL_APPEND2(crowd->jobs, job, crowd_prev, crowd_next);
}

void crowd_leave(struct crowd *crowd, struct job *job)
{
    if (!job->arrival)
        return;
    struct job *later = job->crowd_next;
    DL_DELETE2(crowd->jobs, job, crowd_prev, crowd_next);
    job->arrival = 0;
    set_waits(crowd, job, false);
    for (; later && crowd->waiting > 0; later = later->crowd_next)
        set_waits(crowd, later, false);
}

void crowd_wait(struct crowd *crowd, struct job *job)
{
    set_waits(crowd, job, true);
}

/* A batch is as old as its oldest job. */
static bool is_older(const struct job *one, const struct job *other)
{
    return (one->heat ? one->heat->arrival : one->arrival) < other->arrival;
}

/* A batch's own memory counts for the first of its team. */
static size_t held_bytes(const struct job *job)
{
    bool leads = job->heat && job->heat->team.tickets == &job->ticket;
    return task_held_bytes(job->task) + (leads ? batch_held_bytes(job->heat->batch) : 0);
}

static struct holdings weigh(const struct crowd *crowd, const struct job *job, bool older)
{
    struct holdings holdings = {0};
    struct job *other;
    DL_FOREACH2(crowd->jobs, other, crowd_next) {
        size_t bytes = other != job && is_older(other, job) == older ? held_bytes(other) : 0;
        holdings.bytes += bytes;
        if (bytes > holdings.most)
            holdings = (struct holdings){holdings.bytes, bytes, other};
    }
    return holdings;
}

struct job *crowd_stand_in(const struct crowd *crowd, struct job *job)
{
    for (struct job *elder; job->waits && (elder = weigh(crowd, job, true).largest);)
        job = elder;
    return job;
}

struct job *crowd_choose_yielder(const struct crowd *crowd, struct job *job, size_t shortfall)
{
    struct holdings younger = weigh(crowd, job, false);
    if (younger.bytes >= shortfall)
        return younger.largest;
    return younger.bytes + weigh(crowd, job, true).bytes >= shortfall ? job : NULL;
}
