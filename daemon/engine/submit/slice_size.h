/*
 * Foretells how long work will take the device, so that it can be sent in slices. A dispatch's work
 * is only an estimate, and some kernels are a hundred times dearer than others for each unit of it.
 * So each program has a rate, in nanoseconds for a unit, which follows what its slices have taken.
 */
#ifndef TKD_ENGINE_SUBMIT_SLICE_SIZE_H
#define TKD_ENGINE_SUBMIT_SLICE_SIZE_H

#include <stdint.h>

#include "proto/util/clock.h"

#define SLICE_NS (5 * NS_PER_MS)

enum {
    MAX_FORECAST_TERMS = 32
};

/* All zeros is that of no work. */
struct time_forecast {
    double ns;
    int launches, term_count;
    struct forecast_term {
        double *rate, rate_used;
        double ns;
    } terms[MAX_FORECAST_TERMS]; /* One for each program, as far as they reach. */
};

/* In these, a rate of 0 is one that is yet to be measured. */
int64_t work_within(double rate, double ns);
void forecast_add_launch(struct time_forecast *forecast, double *rate, int64_t work);
/* Corrects the rates that the forecast came from. */
void forecast_learn(const struct time_forecast *forecast, uint64_t measured_ns);

#endif
