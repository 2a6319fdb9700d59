#include "queue/queue.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <string.h>

#include "base/heap.h"
#include "proto/util/clock.h"
#include "queue/runner.h"

#define TRIM_INTERVAL_NS (3 * NS_PER_SECOND)
/* GL cannot wait for a fence or its compiler and for the inbox at once, so they take turns. */
#define POLL_NS (NS_PER_MS / 4)

struct forgotten {
    struct hash graph;
    struct forgotten *next;
};

/* What the GPU thread has been asked to do. */
struct inbox {
    struct job *submitted, *abandoned;
    struct forgotten *forgotten;
    bool tidy, close;
};

struct queue {
    struct queue_options options;
    pthread_t thread;
    sem_t opened;
    struct error open_error;
    struct device_info device;

    /* The submitting thread's. */
    struct job *gathered;
    size_t length;
    struct queue_status origin; /* What counts start from. */

    /* The GPU thread's. */
    struct runner runner;
    uint64_t trim_ns, busy_trim_ns, steps;
    uint64_t running_slice; /* At the end of the last step. */

    pthread_mutex_t lock;
    pthread_cond_t wake;
    struct inbox inbox;
    struct job *returned;
    struct queue_status status;
};

static void unlock_and_wake(struct queue *queue)
{
    pthread_mutex_unlock(&queue->lock);
    pthread_cond_signal(&queue->wake);
}

static void publish(struct queue *queue)
{
    struct runner *runner = &queue->runner;
    struct queue_status status = {engine_stats(runner->engine), runner->batches,
                                  engine_lost(runner->engine),
                                  .compiling = runner->awaits_compiler};
    uint64_t slice = engine_running_slice(runner->engine);
    queue->steps += slice != queue->running_slice;
    queue->running_slice = slice;
    status.step = slice ? queue->steps : 0;
    pthread_mutex_lock(&queue->lock);
    bool news = runner->finished || status.lost != queue->status.lost;
    struct job *job;
    DL_FOREACH(runner->finished, job) {
        job->returned = true;
        if (job->abandoned_prev)
            DL_DELETE2(queue->inbox.abandoned, job, abandoned_prev, abandoned_next);
    }
    DL_CONCAT(queue->returned, runner->finished);
    runner->finished = NULL;
    queue->status = status;
    pthread_mutex_unlock(&queue->lock);
    if (news)
        queue->options.notify(queue->options.context);
}

static bool is_empty(const struct inbox *inbox)
{
    return !inbox->submitted && !inbox->abandoned && !inbox->forgotten && !inbox->tidy &&
           !inbox->close;
}

/* Waits for something in the inbox until `deadline`, which may be 0 or NEVER. */
static struct inbox take_inbox(struct queue *queue, uint64_t deadline)
{
    struct timespec until = {(time_t)(deadline / NS_PER_SECOND), (long)(deadline % NS_PER_SECOND)};
    pthread_mutex_lock(&queue->lock);
    for (bool waits = deadline > 0; waits && is_empty(&queue->inbox);) {
        if (deadline == NEVER)
            pthread_cond_wait(&queue->wake, &queue->lock);
        else
            waits = pthread_cond_timedwait(&queue->wake, &queue->lock, &until) == 0;
    }
    struct inbox inbox = queue->inbox;
    queue->inbox = (struct inbox){0};
    if (!queue->running_slice)
        queue->status.step = ++queue->steps; /* Until publish(). */
    pthread_mutex_unlock(&queue->lock);
    return inbox;
}

/* Forgetting comes first: the jobs in the same inbox may be of the same model, loaded anew. */
static void read_inbox(struct runner *runner, const struct inbox *inbox)
{
    struct forgotten *forgotten, *next_forgotten;
    LL_FOREACH_SAFE(inbox->forgotten, forgotten, next_forgotten) {
        engine_forget(runner->engine, forgotten->graph);
        free(forgotten);
    }
    struct job *job, *next;
    DL_FOREACH_SAFE(inbox->submitted, job, next)
        runner_add(runner, job);
    DL_FOREACH2(inbox->abandoned, job, abandoned_next) {
        job->abandoned_prev = NULL;
        runner_abandon(runner, job);
    }
}

/* A trickle of small requests must not keep what one large one took. */
static void trim_if_due(struct queue *queue, bool active)
{
    uint64_t now = clock_ns();
    if (now >= (active ? queue->busy_trim_ns : queue->trim_ns)) {
        if (engine_trim(queue->runner.engine, !active) || !active)
            heap_give_back(); /* Unloaded models and sent outputs leave holes in the heap. */
        queue->busy_trim_ns = now + TRIM_INTERVAL_NS;
        queue->trim_ns = NEVER;
    }
    if (active)
        queue->trim_ns = now + TRIM_INTERVAL_NS;
}

/* Waits for the device if it has work, and otherwise returns until when to wait for the inbox. */
static uint64_t rest(struct queue *queue)
{
    struct runner *runner = &queue->runner;
    if (queue->running_slice) {
        engine_wait(runner->engine, POLL_NS);
        return 0;
    }
    uint64_t wake = MIN(scheduler_wake_time(&runner->scheduler), queue->trim_ns);
    bool polls = runner->blocked || engine_is_planning(runner->engine);
    return polls ? MIN(wake, clock_ns() + POLL_NS) : wake;
}

static void serve(struct queue *queue)
{
    struct runner *runner = &queue->runner;
    for (bool busy = false;;) {
        struct inbox inbox = take_inbox(queue, busy ? 0 : rest(queue));
        read_inbox(runner, &inbox);
        if (inbox.close)
            return;
        busy = runner_step(runner);
        trim_if_due(queue, busy || queue->running_slice || !is_empty(&inbox));
        publish(queue);
    }
}

static void *gpu_thread(void *context)
{
    struct queue *queue = context;
    pthread_setname_np(pthread_self(), "tkd-gpu");
    struct engine *engine = engine_open(&queue->options.engine, &queue->open_error);
    queue->runner.engine = engine;
    if (engine) {
        queue->device = *engine_device(engine);
        queue->runner.scheduler.pipelined = engine_is_pipelined(engine);
        publish(queue);
    }
    sem_post(&queue->opened);
    if (engine) {
        serve(queue);
        scheduler_free(&queue->runner.scheduler);
        engine_close(engine);
    }
    return NULL;
}

static struct queue *create(const struct queue_options *options)
{
    struct queue *queue = calloc(1, sizeof *queue);
    if (!queue)
        return NULL;
    queue->options = *options;
    queue->runner.scheduler.options = options->scheduler;
    queue->trim_ns = NEVER;
    sem_init(&queue->opened, 0, 0);
    pthread_mutex_init(&queue->lock, NULL);
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&queue->wake, &monotonic);
    pthread_condattr_destroy(&monotonic);
    return queue;
}

static void destroy(struct queue *queue)
{
    pthread_cond_destroy(&queue->wake);
    pthread_mutex_destroy(&queue->lock);
    sem_destroy(&queue->opened);
    free(queue);
}

struct queue *queue_open(const struct queue_options *options, struct error *error)
{
    struct queue *queue = create(options);
    if (!queue) {
        error_no_memory(error);
        return NULL;
    }
    int failure = pthread_create(&queue->thread, NULL, gpu_thread, queue);
    if (failure) {
        error_set(error, STATUS_INTERNAL, "cannot start the GPU thread: %s", strerror(failure));
        destroy(queue);
        return NULL;
    }
    while (sem_wait(&queue->opened) != 0)
        continue; /* A signal interrupted it. */
    if (queue->runner.engine)
        return queue;
    *error = queue->open_error;
    queue_close(queue);
    return NULL;
}

void queue_close(struct queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    queue->inbox.close = true;
    unlock_and_wake(queue);
    pthread_join(queue->thread, NULL);
    destroy(queue);
}

const struct device_info *queue_device(const struct queue *queue)
{
    return &queue->device;
}

static struct queue_status latest_status(struct queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    struct queue_status status = queue->status;
    pthread_mutex_unlock(&queue->lock);
    return status;
}

bool queue_drain(struct queue *queue, uint64_t timeout_ns)
{
    for (uint64_t start = clock_ns(); latest_status(queue).step != 0;) {
        if (clock_ns() - start > timeout_ns)
            return false;
        nanosleep(&(struct timespec){.tv_nsec = POLL_NS}, NULL);
    }
    return true;
}

struct queue_status queue_status(struct queue *queue)
{
    struct queue_status status = latest_status(queue);
    const struct engine_stats *origin = &queue->origin.engine;
    status.compiling |= engine_compiling(queue->runner.engine);
    status.batches -= queue->origin.batches;
    status.engine.dispatches -= origin->dispatches;
    status.engine.busy_ns -= origin->busy_ns;
    status.engine.programs_compiled -= origin->programs_compiled;
    status.engine.program_hits -= origin->program_hits;
    status.engine.plans_built -= origin->plans_built;
    status.engine.plan_hits -= origin->plan_hits;
    return status;
}

void queue_zero_counts(struct queue *queue)
{
    queue->origin = latest_status(queue);
}

void queue_submit(struct queue *queue, struct job *job)
{
    job->abandoned = job->returned = job->unwanted = false;
    job->abandoned_prev = NULL;
    DL_APPEND(queue->gathered, job);
    queue->length++;
}

void queue_flush(struct queue *queue)
{
    if (!queue->gathered)
        return;
    pthread_mutex_lock(&queue->lock);
    DL_CONCAT(queue->inbox.submitted, queue->gathered);
    queue->gathered = NULL;
    unlock_and_wake(queue);
}

void queue_abandon(struct queue *queue, struct job *job)
{
    pthread_mutex_lock(&queue->lock);
    DL_CONCAT(queue->inbox.submitted, queue->gathered);
    queue->gathered = NULL;
    if (!job->returned && !job->abandoned)
        DL_APPEND2(queue->inbox.abandoned, job, abandoned_prev, abandoned_next);
    job->abandoned = true;
    unlock_and_wake(queue);
}

void queue_collect(struct queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    struct job *jobs = queue->returned, *job, *next;
    queue->returned = NULL;
    pthread_mutex_unlock(&queue->lock);
    DL_FOREACH_SAFE(jobs, job, next) {
        queue->length--;
        job->on_return(job);
    }
}

size_t queue_length(const struct queue *queue)
{
    return queue->length;
}

void queue_forget(struct queue *queue, struct hash graph)
{
    struct forgotten *forgotten = malloc(sizeof *forgotten);
    if (!forgotten)
        return; /* The plan cache is bounded, and will drop them in time. */
    forgotten->graph = graph;
    pthread_mutex_lock(&queue->lock);
    LL_PREPEND(queue->inbox.forgotten, forgotten);
    unlock_and_wake(queue);
}

void queue_tidy(struct queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    queue->inbox.tidy = true;
    unlock_and_wake(queue);
}
