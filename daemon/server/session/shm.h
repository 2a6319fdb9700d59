/* The shared memory that connections have registered. */
#ifndef TKD_SERVER_SESSION_SHM_H
#define TKD_SERVER_SESSION_SHM_H

#include "server/wire/connection.h"

/* Mapped until it is unregistered and the last request that uses it has ended. */
struct shm_region {
    uint64_t id;
    UT_hash_handle hh;
    size_t references;
    struct account *account;
    char *bytes; /* The client may change them at any time. */
    size_t size;
};

/* The region with a new reference, if it exists and holds the range; else NULL. */
struct shm_region *shm_retain_range(struct connection *connection, uint64_t id, uint64_t offset,
                                    uint64_t size, struct error *error);
void shm_release(struct shm_region *region);
void shm_clear(struct connection *connection);

#endif
