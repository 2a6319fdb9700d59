/* The numbers that a model wants for black, white and all between: --range, --mean and the like. */
#ifndef TKCTL_LEVELS_H
#define TKCTL_LEVELS_H

#include "client/cli/core/cli.h"
#include "client/cli/picture/picture.h"
#include "client/cli/tensor/array.h"

/* In the model's channel c, a pixel from 0 to 1 becomes pixel[source[c]] * gain[c] + black[c]. */
struct levels {
    int source[MAX_CHANNELS];
    double gain[MAX_CHANNELS], black[MAX_CHANNELS];
};

/* Both black and white then fit the expected dtype. */
bool levels_choose(struct cli *cli, const struct expectation *expected, int channels,
                   struct levels *levels);
double levels_apply(const struct levels *levels, enum dtype dtype, int channel, const float *pixel);

#endif
