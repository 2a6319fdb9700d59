/* An op's attributes from the command line: --axis 1, --reverse, --attr mode=edge. */
#ifndef TKCTL_ATTRIBUTES_H
#define TKCTL_ATTRIBUTES_H

#include "client/cli/core/cli.h"

bool attributes_add(struct cli *cli, tk_request *request);

#endif
