/* The resident tensors that connections keep on the device, by the ids that they know them by. */
#ifndef TKD_SERVER_SESSION_RESIDENTS_H
#define TKD_SERVER_SESSION_RESIDENTS_H

#include "server/wire/connection.h"

/* Retains the tensor under the connection's next id, which is then `last_kept_id`. */
bool kept_add(struct connection *connection, struct resident *resident, struct error *error);
struct resident *kept_find(const struct connection *connection, uint64_t id, struct error *error);
/* Frees the tensors that were added after this id. */
void kept_undo(struct connection *connection, uint64_t last_id);
void kept_clear(struct connection *connection);

#endif
