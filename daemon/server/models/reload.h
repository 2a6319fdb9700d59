/* Keeps the served models in step with the --models folder. */
#ifndef TKD_SERVER_MODELS_RELOAD_H
#define TKD_SERVER_MODELS_RELOAD_H

#include "server/models/registry.h"

struct model_folder {
    const char *path; /* NULL if there is none. */
    struct registry *registry;
    const struct variants *variants; /* To warm models with. */
    struct reload *reload;           /* The one under way, if any. */
};

enum reload_outcome {
    OUTCOME_UNCHANGED,
    OUTCOME_LOADED,
    OUTCOME_REMOVED,
    OUTCOME_FAILED,
};

/* What a pass through the folder did about one model. */
struct reload_entry {
    const char *name, *path;
    enum reload_outcome outcome;
    struct error error;
    struct reload_entry *prev, *next;
};

struct reload_waiter {
    /* `error` is NULL if the pass was completed. It may free the waiter. */
    void (*done)(struct reload_waiter *waiter, const struct reload_entry *entries,
                 const struct error *error);
    struct reload_waiter *next;
};

/* `folder` may be NULL. */
bool reload_check_folder(const char *folder, struct error *error);

/* Goes through the folder, if there is one; again afterwards if that is already under way. */
void reload_start(struct model_folder *folder);
/* The same for a folder that there is, telling `waiter` unless it is NULL. False without memory. */
bool reload_request(struct model_folder *folder, struct reload_waiter *waiter);
void reload_stop(struct model_folder *folder);

#endif
