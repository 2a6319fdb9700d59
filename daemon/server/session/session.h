/* A connection, with all that its client has loaded, registered or chosen. */
#ifndef TKD_SERVER_SESSION_SESSION_H
#define TKD_SERVER_SESSION_SESSION_H

#include "proto/value.h"
#include "server/session/files.h"
#include "server/session/residents.h"
#include "server/session/service.h"
#include "server/session/shm.h"

/* It is freed with its connection, which a request may keep past session_close(). */
struct session {
    struct connection connection;
    struct service *service;

    struct graph_run *parked; /* Requests that wait for the client to read its replies. */
    struct load *loads;       /* Of models. The first is being read. */
    bool checking;            /* A `model.check` is with a worker. */
    struct model *models;     /* Private ones, by name. */
    struct client_sequences sequences;
    struct shm_table shm;
    struct file_table files;
    struct resident_table residents;
    const struct variants *variants; /* The daemon's, until it picks its own. */
    struct variants own_variants;
};

static inline struct session *session_of(struct connection *connection)
{
    return CONTAINER_OF(connection, struct session, connection);
}

/* For the handler of a service's transport. */
void session_open(struct connection *connection);
void session_close(struct connection *connection);

/* The model that a request names, among those that the session can see. */
struct model *session_find_model(const struct session *session, const msgpack_object *name,
                                 struct error *error);

#endif
