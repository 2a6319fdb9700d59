/* Finds the files of external data that an ONNX model refers to. */
#ifndef TKCTL_EXTERNAL_H
#define TKCTL_EXTERNAL_H

#include "client/cli/core/file.h"

/* Reads them, from the folder of the model at `path` and nowhere else, into a load request. */
bool external_data_add(struct cli *cli, const char *path, struct file model, tk_request *request);

#endif
