/*
 * Takes what leaves a batch's plan to its tasks: faults first, then results, and the tensors that
 * are carried past a pause. Those that are kept go to resident tensors, and the others to the host.
 */
#ifndef TKD_ENGINE_RUN_READBACK_H
#define TKD_ENGINE_RUN_READBACK_H

#include "engine/run/workspace.h"

/* All zeros is one that has not begun. */
struct readback {
    struct request_results *requests;
    struct resident **kept; /* For each request, for each export; most are NULL. */
    size_t kept_bytes;

    int export; /* What is sent next: -1 for the status words, */
    size_t request;
    int64_t done; /* and from which element. */
};

/* Takes the device memory for what is kept, so that a batch that has run need not wait for it. */
bool readback_begin(struct readback *readback, const struct workspace *space, struct error *error);
bool readback_is_sent(const struct readback *readback, const struct workspace *space);
/* Adds the next part to a slice that is not full. What fails one task goes into its own error. */
bool readback_some(struct readback *readback, const struct workspace *space, struct slice *slice,
                   struct error *error);
/* For once every slice has run. Each task is then done, failed, or ready under a new key. */
void readback_deliver(struct readback *readback, const struct workspace *space);
/* No slice may still deliver to it. */
void readback_discard(struct readback *readback, const struct workspace *space);

#endif
