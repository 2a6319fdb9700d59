/* The tensors that a client keeps on the device, by the ids that it knows them by. */
#ifndef TKD_SERVER_SESSION_RESIDENTS_H
#define TKD_SERVER_SESSION_RESIDENTS_H

#include "queue/queue.h"
#include "server/accounts/budget.h"

struct resident_table {
    struct account *account;
    struct queue *queue;
    struct resident_entry *entries;
    uint64_t last_id;
};

/* Retains the tensor under the next id, which is then `last_id`. */
bool residents_add(struct resident_table *table, struct resident *resident, struct error *error);
struct resident *residents_find(const struct resident_table *table, uint64_t id,
                                struct error *error);
/* Does nothing if there is no such tensor. */
void residents_remove(struct resident_table *table, uint64_t id);
/* Frees the tensors that were added after this id. */
void residents_undo(struct resident_table *table, uint64_t last_id);
void residents_clear(struct resident_table *table);

#endif
