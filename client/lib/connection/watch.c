#include "client/lib/connection/watch.h"

#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "proto/util/clock.h"

bool watch_open(struct watch *watch)
{
    int epoll = epoll_create1(EPOLL_CLOEXEC);
    if (epoll < 0)
        return false;
    int timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
    *watch = (struct watch){.open = true, .epoll = epoll, .timer = timer, .wake_at = NO_DEADLINE};
    if (timer < 0 || epoll_ctl(epoll, EPOLL_CTL_ADD, timer, &(struct epoll_event){EPOLLIN}) != 0)
        watch_close(watch);
    return watch->open;
}

void watch_close(struct watch *watch)
{
    if (watch->open)
        close(watch->epoll);
    if (watch->open && watch->timer >= 0)
        close(watch->timer);
    *watch = (struct watch){0};
}

/* Setting the timer also makes it unreadable until the new time. */
static void set_timer(struct watch *watch, uint64_t wake_at)
{
    uint64_t when = wake_at == NO_DEADLINE ? 0 : MAX(wake_at, 1); /* 0 disarms it. */
    struct itimerspec setting = {
        .it_value = {(time_t)(when / NS_PER_SECOND), (long)(when % NS_PER_SECOND)}};
    timerfd_settime(watch->timer, TFD_TIMER_ABSTIME, &setting, NULL);
    watch->wake_at = wake_at;
}

bool watch_update(struct watch *watch, const struct stream *stream, uint64_t wake_at)
{
    if (!watch->open)
        return true;
    if (wake_at != watch->wake_at)
        set_timer(watch, wake_at);
    uint32_t events = stream->outbox ? EPOLLIN | EPOLLOUT : EPOLLIN;
    if (stream->socket < 0 || events == watch->events)
        return true;
    if (epoll_ctl(watch->epoll, watch->events ? EPOLL_CTL_MOD : EPOLL_CTL_ADD, stream->socket,
                  &(struct epoll_event){events}) != 0)
        return false;
    watch->events = events;
    return true;
}

void watch_forget(struct watch *watch, const struct stream *stream)
{
    if (watch->events)
        epoll_ctl(watch->epoll, EPOLL_CTL_DEL, stream->socket, NULL);
    watch->events = 0;
}
