/* Keeps the served models in step with the --models folder. */
#ifndef TKD_SERVER_MODELS_RELOAD_H
#define TKD_SERVER_MODELS_RELOAD_H

#include "server/process/server.h"

/* `folder` may be NULL. */
bool reload_check_folder(const char *folder, struct error *error);
/* Goes through the folder, if there is one; again afterwards if that is already under way. */
void reload_start(struct server *server);
void reload_stop(struct server *server);

#endif
