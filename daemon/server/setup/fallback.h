/* Running on a software renderer is slow enough that it must never happen unnoticed. */
#ifndef TKD_SERVER_SETUP_FALLBACK_H
#define TKD_SERVER_SETUP_FALLBACK_H

#include "device/device.h"
#include "proto/util/error.h"

/* Warns if the device is a software one that nobody chose, and fails if that is forbidden. */
bool fallback_check(const struct device_info *device, bool chosen, bool require_gpu,
                    struct error *error);
/* The likely reason that there is no GPU, going by the render nodes in a folder like /dev/dri. */
struct error fallback_cause(const char *folder);

#endif
