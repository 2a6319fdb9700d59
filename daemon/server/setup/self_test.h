/* Has the device answer known questions before any client's, since drivers fail in silence. */
#ifndef TKD_SERVER_SETUP_SELF_TEST_H
#define TKD_SERVER_SETUP_SELF_TEST_H

#include "queue/job.h"

struct server;

struct self_test {
    /* `error` is NULL if every answer was right. */
    void (*done)(struct server *server, const struct error *error);
    struct graph *graph; /* While it is under way. */
    struct job job;
};

/* Tests with the server's variants. If those are tuned and fail, it goes back to the untuned. */
void self_test_start(struct server *server,
                     void (*done)(struct server *server, const struct error *error));
void self_test_cancel(struct server *server);

#endif
