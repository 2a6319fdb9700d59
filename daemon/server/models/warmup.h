/* Runs a model once on zeros, so that its first client finds weights uploaded and kernels built. */
#ifndef TKD_SERVER_MODELS_WARMUP_H
#define TKD_SERVER_MODELS_WARMUP_H

#include "server/models/registry.h"

struct warmup {
    struct model *model;
    /* `error` is NULL if the model ran. It may free the warmup. */
    void (*done)(struct warmup *warmup, const struct error *error);

    struct job job;
    struct arena arena;
};

/* The caller has set `model` and `done`. If this fails, `done` is not called. */
bool warmup_start(struct warmup *warmup, struct variants variants, struct error *error);
void warmup_cancel(struct warmup *warmup);

#endif
