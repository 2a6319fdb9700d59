/* The provider's options, as one session has them. */
#ifndef TKD_PROVIDER_BASE_SETTINGS_H
#define TKD_PROVIDER_BASE_SETTINGS_H

#include "client/provider/base/ort.h"

struct settings {
    char socket[PATH_MAX]; /* Empty for the usual one. */
    char program[256];
    tk_priority priority;
    uint32_t timeout_ms;
    double min_elements;
    bool random;   /* tkd may draw the numbers of nodes without a seed. */
    bool fallback; /* A failure asks the session to go on without the provider. */
};

OrtStatus *settings_read(const OrtSessionOptions *options, struct settings *settings);

#endif
