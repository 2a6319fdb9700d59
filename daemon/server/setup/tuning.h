/* The variants that won on this device, kept in a file for each driver. */
#ifndef TKD_SERVER_SETUP_TUNING_H
#define TKD_SERVER_SETUP_TUNING_H

#include "device/device.h"
#include "proto/util/error.h"

/* How many of a choice's variants, from the first, the device can run. */
int tuning_offered(const struct device_info *device, enum choice choice);
/* The device's untuned variants, if no sound file has others. */
struct variants tuning_load(const struct device_info *device);
bool tuning_save(const struct device_info *device, struct variants variants, struct error *error);

#endif
