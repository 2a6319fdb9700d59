/* The descriptor of tk_fd(): an epoll set of the socket and a timer. */
#ifndef TKCLIENT_WATCH_H
#define TKCLIENT_WATCH_H

#include "client/lib/connection/stream.h"

/* All zeros is a watch that is not open, and ignores what it is told. */
struct watch {
    bool open;
    int epoll, timer;
    uint32_t events; /* Of the socket; 0 while it is not in the set. */
    uint64_t wake_at;
};

bool watch_open(struct watch *watch);
void watch_close(struct watch *watch);
/*
 * Makes the descriptor readable when the stream can move, and from `wake_at` on. Returns false if
 * the kernel had no memory for that.
 */
bool watch_update(struct watch *watch, const struct stream *stream, uint64_t wake_at);
/* Before the socket is closed: a forked child's copy would keep it in the set. */
void watch_forget(struct watch *watch, const struct stream *stream);

#endif
