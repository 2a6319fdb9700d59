/* The provider of one session. */
#ifndef TKD_PROVIDER_PROVIDER_H
#define TKD_PROVIDER_PROVIDER_H

#include "client/provider/base/ort.h"

/* Fails if an option is wrong. */
OrtStatus *provider_create(const OrtSessionOptions *options, const OrtLogger *logger, OrtEp **ep);
void provider_free(OrtEp *ep);

#endif
