/* Moves a batch's tensors onto the device, and its results back to its tasks. */
#ifndef TKD_ENGINE_RUN_TRANSFER_H
#define TKD_ENGINE_RUN_TRANSFER_H

#include "engine/run/workspace.h"

/* These two fail for the whole batch. What concerns one task goes into its own error. */
bool upload_inputs(struct workspace *space, struct error *error);
/* On success, each task is then done, failed, or ready under a new key. */
bool deliver_results(struct workspace *space, struct error *error);

#endif
