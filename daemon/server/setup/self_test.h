/* Has the device answer known questions before any client's, since drivers fail in silence. */
#ifndef TKD_SERVER_SETUP_SELF_TEST_H
#define TKD_SERVER_SETUP_SELF_TEST_H

#include "queue/queue.h"

/* The caller sets the first three fields, and zeros the rest. */
struct self_test {
    struct queue *queue;
    struct variants *variants; /* If they are tuned and fail, it puts back the untuned. */
    /* `error` is NULL if every answer was right. */
    void (*done)(struct self_test *test, const struct error *error);

    struct graph *graph; /* While it is under way. */
    bool cancelled;
    struct job job;
};

void self_test_start(struct self_test *test);
/* `done` is still called. */
void self_test_cancel(struct self_test *test);

#endif
