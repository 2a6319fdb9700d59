/* The shared memory that a client has registered. */
#ifndef TKD_SERVER_SESSION_SHM_H
#define TKD_SERVER_SESSION_SHM_H

#include "proto/util/table.h"
#include "server/accounts/budget.h"

/* Mapped until it is unregistered and the last request that uses it has ended. */
struct shm_region {
    uint64_t id;
    UT_hash_handle hh;
    size_t references;
    struct account *account;
    char *bytes; /* The client may change them at any time. */
    size_t size;
};

struct shm_table {
    struct account *account;
    struct shm_region *regions; /* By id. */
};

/* Maps a sealed memfd, which stays the caller's. `fd` is -1 if the client sent none. */
const struct shm_region *shm_register(struct shm_table *table, uint64_t id, int fd,
                                      struct error *error);
bool shm_unregister(struct shm_table *table, uint64_t id, struct error *error);

/* The region with a new reference, if it exists and holds the range; else NULL. */
struct shm_region *shm_retain_range(struct shm_table *table, uint64_t id, uint64_t offset,
                                    uint64_t size, struct error *error);
void shm_release(struct shm_region *region);
void shm_clear(struct shm_table *table);

#endif
