/* Holds a reply's outputs against the tensors of --expect. */
#ifndef TKCTL_EXPECT_H
#define TKCTL_EXPECT_H

#include "client/cli/core/cli.h"

bool expect_outputs(struct cli *cli, const tk_reply *reply);

#endif
