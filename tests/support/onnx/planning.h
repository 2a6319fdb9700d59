/* Calling the planner directly, with no device. */
#ifndef TKD_TESTS_PLANNING_H
#define TKD_TESTS_PLANNING_H

#include "plan/passes.h"

/* Those of llvmpipe, of ES 3.1's guarantees, of a usual GPU, and of one with few registers. */
enum test_device {
    DEVICE_LLVMPIPE,
    DEVICE_BASELINE,
    DEVICE_HARDWARE,
    DEVICE_SMALL,
    DEVICE_COUNT,
};

const struct device_limits *test_limits(enum test_device device);

/* Its dtype and shape, with `size` for free dimensions. */
struct tensor declared_tensor(const struct declaration *declaration, int64_t size);
/* The first segment for all outputs, with such inputs. */
struct plan *plan_declared(struct graph *graph, int64_t size, enum test_device device,
                           struct error *error);
/* Whether every binding lies in its region, and is one that the device allows. */
bool plan_keeps_limits(const struct plan *plan, const struct device_limits *limits);

#endif
