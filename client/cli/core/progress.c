/* A thread draws the line, because what is waited for blocks: a call, or a library's decoding. */
#include "client/cli/core/progress.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "proto/util/clock.h"

enum {
    QUIET_MS = 500
};

/* There is one terminal, so one of these. */
static struct {
    const char *activity;
    sem_t stopped;
    pthread_t thread;
    bool running;
} ticker;

bool progress_is_shown(void)
{
    const char *terminal = getenv("TERM");
    return isatty(STDERR_FILENO) && !(terminal && strcmp(terminal, "dumb") == 0);
}

static bool stops_within(uint64_t milliseconds)
{
    uint64_t until = clock_ns() + milliseconds * NS_PER_MS;
    struct timespec time = {(time_t)(until / NS_PER_SECOND), (long)(until % NS_PER_SECOND)};
    return sem_clockwait(&ticker.stopped, CLOCK_MONOTONIC, &time) == 0;
}

static void *tick(void *unused)
{
    uint64_t start = clock_ns();
    if (stops_within(QUIET_MS))
        return unused;
    do
        fprintf(stderr, CLEAR_LINE "%s: %.1f s", ticker.activity,
                (double)(clock_ns() - start) / NS_PER_SECOND);
    while (!stops_within(PROGRESS_MS));
    fputs(CLEAR_LINE, stderr);
    return unused;
}

void progress_start(const char *activity)
{
    ticker.activity = activity;
    ticker.running = progress_is_shown() && sem_init(&ticker.stopped, 0, 0) == 0 &&
                     pthread_create(&ticker.thread, NULL, tick, NULL) == 0;
}

void progress_stop(void)
{
    if (!ticker.running)
        return;
    sem_post(&ticker.stopped);
    pthread_join(ticker.thread, NULL);
    sem_destroy(&ticker.stopped);
    ticker.running = false;
}

void progress_count(size_t done, size_t total)
{
    /* Results that reach the terminal, even through a pipe, are progress enough. */
    struct stat output;
    if (!progress_is_shown() || fstat(STDOUT_FILENO, &output) != 0 || !S_ISREG(output.st_mode))
        return;
    fputs(CLEAR_LINE, stderr);
    if (done < total)
        fprintf(stderr, "%zu of %zu done\r", done, total);
}

tk_reply *progress_call(tk_client *client, const tk_request *request, const char *activity)
{
    progress_start(activity);
    tk_reply *reply = tk_call(client, request);
    progress_stop();
    return reply;
}
