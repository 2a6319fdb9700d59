#include "server/session/residents.h"

#include <inttypes.h>
#include <stdlib.h>

#include "proto/util/macros.h"
#include "proto/util/size.h"

struct resident_entry {
    struct resident_table *table;
    uint64_t id;
    UT_hash_handle hh;
    struct resident *resident;
};

/* Even an empty tensor takes a buffer object, so their number must be bounded too. */
static size_t cost(const struct resident *resident)
{
    return MAX(resident_bytes(resident), 4 * KIB);
}

bool residents_add(struct resident_table *table, struct resident *resident, struct error *error)
{
    if (!budget_check(table->account, BUDGET_RESIDENTS, cost(resident), error))
        return false;
    struct resident_entry *entry = malloc(sizeof *entry);
    if (!entry)
        return error_no_memory(error);
    *entry = (struct resident_entry){.table = table, .id = ++table->last_id};
    HASH_ADD(hh, table->entries, id, sizeof entry->id, entry);
    if (!HASH_ADDED(entry)) {
        free(entry);
        return error_no_memory(error);
    }
    entry->resident = resident_retain(resident);
    budget_charge(table->account, BUDGET_RESIDENTS, cost(resident));
    return true;
}

static struct resident_entry *find(const struct resident_table *table, uint64_t id)
{
    struct resident_entry *entry;
    HASH_FIND(hh, table->entries, &id, sizeof id, entry);
    return entry;
}

struct resident *residents_find(const struct resident_table *table, uint64_t id,
                                struct error *error)
{
    const struct resident_entry *entry = find(table, id);
    if (entry)
        return entry->resident;
    error_set(error, STATUS_NOT_FOUND, "this connection has no resident tensor %" PRIu64, id);
    return NULL;
}

static void free_entry(struct resident_entry *entry)
{
    struct resident_table *table = entry->table;
    budget_refund(table->account, BUDGET_RESIDENTS, cost(entry->resident));
    resident_release(entry->resident);
    free(entry);
    queue_tidy(table->queue);
}

void residents_remove(struct resident_table *table, uint64_t id)
{
    struct resident_entry *entry = find(table, id);
    if (!entry)
        return;
    HASH_DEL(table->entries, entry);
    free_entry(entry);
}

void residents_undo(struct resident_table *table, uint64_t last_id)
{
    for (uint64_t id = table->last_id; id > last_id; id--)
        residents_remove(table, id);
}

void residents_clear(struct resident_table *table)
{
    HASH_RELEASE_ALL(table->entries, free_entry);
}
