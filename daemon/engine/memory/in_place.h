/* When kernels can work on a tensor where it lies, on a device that computes in the host's memory.
 */
#ifndef TKD_ENGINE_MEMORY_IN_PLACE_H
#define TKD_ENGINE_MEMORY_IN_PLACE_H

#include <stdint.h>

#include "device/device.h"
#include "ir/element.h"
#include "plan/plan.h"
#include "proto/util/size.h"

#define SMALLEST_IN_PLACE (64 * KIB) /* Less is sooner copied than wrapped. */

/* A region is padded to the alignment, which from an aligned start never leaves the page. */
static inline bool can_wrap(const struct device_limits *limits, const struct region *region,
                            enum dtype dtype, const void *data)
{
    return limits->host_memory && data && (uintptr_t)data % limits->alignment == 0 &&
           region->bytes >= SMALLEST_IN_PLACE && (region->packed_bits || is_device_format(dtype));
}

#endif
