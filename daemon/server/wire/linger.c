#include "server/wire/linger.h"

#include <signal.h>
#include <stdbool.h>
#include <time.h>
#include <unistd.h>

enum {
    PATIENCE_NS = 200000
};

static void interrupt(int number)
{
    (void)number;
}

/* Only a signal that has a handler ends the wait. It repeats, in case the first comes too soon. */
void close_without_lingering(int fd)
{
    sigaction(SIGURG, &(struct sigaction){.sa_handler = interrupt, .sa_flags = SA_RESTART}, NULL);
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGURG};
    event._sigev_un._tid = gettid();
    timer_t timer;
    bool timed = timer_create(CLOCK_MONOTONIC, &event, &timer) == 0;
    if (timed)
        timer_settime(timer, 0, &(struct itimerspec){{0, PATIENCE_NS}, {0, PATIENCE_NS}}, NULL);
    close(fd);
    if (timed)
        timer_delete(timer);
}
