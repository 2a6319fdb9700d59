#include "engine/submit/slice_size.h"

#include <math.h>

/* Slower than nearly any device. Slices that are too short cost little, and soon grow. */
#define FIRST_RATE 1.0
/* For a launch and a barrier, however little work they have. */
#define LAUNCH_NS 5000.0
/* A shorter time is mostly noise. */
#define SHORTEST_LESSON_NS ((double)SLICE_NS / 8)
/* The most by which one measurement changes a rate. */
#define LARGEST_FALL 4.0
#define LARGEST_RISE 8.0

static double known_or_first(double rate)
{
    return rate > 0 ? rate : FIRST_RATE;
}

int64_t work_within(double rate, double ns)
{
    return (int64_t)fmin(ns / known_or_first(rate), 1e18);
}

void forecast_add_launch(struct time_forecast *forecast, double *rate, int64_t work)
{
    double used = known_or_first(*rate), ns = used * (double)work;
    forecast->ns += LAUNCH_NS + ns;
    forecast->launches++;
    int i = 0;
    while (i < forecast->term_count && forecast->terms[i].rate != rate)
        i++;
    if (i == MAX_FORECAST_TERMS)
        return;
    struct forecast_term *term = &forecast->terms[i];
    term->ns = (i < forecast->term_count ? term->ns : 0) + ns;
    term->rate = rate;
    term->rate_used = used;
    forecast->term_count += i == forecast->term_count;
}

/* The largest part of the forecast takes the whole correction, and the others in proportion. */
void forecast_learn(const struct time_forecast *forecast, uint64_t measured_ns)
{
    double measured = (double)measured_ns, largest = forecast->launches * LAUNCH_NS;
    if (forecast->launches == 0 || fmax(forecast->ns, measured) < SHORTEST_LESSON_NS)
        return;
    double ratio = fmin(fmax(measured / forecast->ns, 1 / LARGEST_FALL), LARGEST_RISE);
    for (int i = 0; i < forecast->term_count; i++)
        largest = fmax(largest, forecast->terms[i].ns);
    for (int i = 0; i < forecast->term_count; i++) {
        const struct forecast_term *term = &forecast->terms[i];
        *term->rate = term->rate_used * pow(ratio, term->ns / largest);
    }
}
