/* The files of a model's external data, whose names are not to be trusted. */
#ifndef TKCTL_EXTERNAL_H
#define TKCTL_EXTERNAL_H

#include "client/cli/core/cli.h"

/*
 * Reads them, from the folder of the model at `path` and nowhere else, into a load request. With
 * `may_pass`, large files go as descriptors.
 */
bool external_data_add(struct cli *cli, const char *path, const tk_value *locations, bool may_pass,
                       tk_request *request);

#endif
