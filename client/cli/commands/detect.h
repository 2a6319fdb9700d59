/* tkctl infer on a detector: has the daemon decode its outputs, and prints or draws the boxes. */
#ifndef TKCTL_DETECT_H
#define TKCTL_DETECT_H

#include "client/cli/output/labels.h"
#include "client/cli/workload/workload.h"

extern const struct option detector_options[];

/* Sets `cli->detecting`, by the options or else by the outputs that the model declares. */
bool detect_decide(struct cli *cli, const struct workload *workload);
/* `input` says which of several runs this is, and may be NULL. */
bool detect_deliver(struct cli *cli, const struct workload *workload,
                    const struct class_labels *labels, const char *input, const tk_reply *reply);

#endif
