/* Fills the regions that a batch's plan starts from: ports, entropy and status words. */
#ifndef TKD_ENGINE_RUN_UPLOAD_H
#define TKD_ENGINE_RUN_UPLOAD_H

#include "engine/run/workspace.h"

/* How far that has come. All zeros is the start. */
struct upload {
    int region;
    size_t done; /* Bytes, over all requests' copies. */
};

bool upload_is_done(const struct upload *upload, const struct workspace *space);
/* Adds the next part to a slice that is not full. */
bool upload_some(struct upload *upload, const struct workspace *space, struct slice *slice,
                 struct error *error);

#endif
