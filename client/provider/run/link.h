/*
 * A session's connection to the daemon. Its threads share it, so that their requests can be in one
 * batch and see the same resident tensors. A forked child gets a connection of its own.
 */
#ifndef TKD_PROVIDER_RUN_LINK_H
#define TKD_PROVIDER_RUN_LINK_H

#include <pthread.h>
#include <stdatomic.h>

#include "client/provider/base/settings.h"
#include "proto/util/arena.h"

struct link {
    struct settings settings;
    atomic_size_t references;
    struct link *prev, *next;

    pthread_mutex_t lock; /* Guards the rest, and the client's replies. */
    pthread_cond_t collected;
    bool polling; /* One waiting thread reads for all. */
    tk_client *client;
    struct arena arena; /* For what must last as long as any of the session's tensors. */
};

/* With one reference, or NULL. It connects at the first call. */
struct link *link_create(const struct settings *settings);
struct link *link_retain(struct link *link);
void link_release(struct link *link);

void link_lock(struct link *link);
void link_unlock(struct link *link);

/*
 * These two need the lock, and free the request. The first lets go of the lock while it waits, and
 * cancels if the thread's run is terminated. The second is for a request too large to copy.
 */
tk_reply *link_run(struct link *link, tk_request *request);
tk_reply *link_call(struct link *link, tk_request *request);

/* NULL if the reply is a success. */
OrtStatus *link_status(const struct link *link, const tk_reply *reply);

#endif
