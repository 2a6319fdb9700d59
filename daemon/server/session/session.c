#include "server/session/session.h"

#include "proto/util/nearest.h"
#include "server/wire/arguments.h"

_Static_assert(offsetof(struct session, connection) == 0, "the transport allocates and frees both");

void session_open(struct connection *connection)
{
    struct session *session = session_of(connection);
    struct service *service = CONTAINER_OF(connection->set, struct service, transport.connections);
    session->service = service;
    session->sequences.account = &connection->account;
    session->shm.account = &connection->account;
    session->files.connection = connection;
    session->residents = (struct resident_table){&connection->account, service->queue};
    session->variants = &service->variants;
}

void session_close(struct connection *connection)
{
    struct session *session = session_of(connection);
    sequences_end_for_client(&session->sequences);
    registry_clear(&session->models);
    shm_clear(&session->shm);
    files_clear(&session->files);
    residents_clear(&session->residents);
}

static void refuse_model(const struct session *session, const msgpack_object *name,
                         struct error *error)
{
    error_set(error, STATUS_NOT_FOUND, "there is no model %s", value_quote(name).text);
    struct nearest nearest = nearest_to(name->via.str.ptr, name->via.str.size);
    for (const struct model *model = session->service->registry.models; model;
         model = model->hh.next)
        nearest_offer(&nearest, model->name);
    nearest_suggest(&nearest, "", error);
}

struct model *session_find_model(const struct session *session, const msgpack_object *name,
                                 struct error *error)
{
    if (!value_is(name, MSGPACK_OBJECT_STR)) {
        argument_refuse(name, "model", "a model's name", error);
        return NULL;
    }
    msgpack_object_str text = name->via.str;
    struct model *model = NULL;
    if (text.size > 0 && text.size <= MAX_MODEL_NAME) {
        const struct model *table =
            text.ptr[0] == PRIVATE_MODEL_MARK ? session->models : session->service->registry.models;
        HASH_FIND(hh, table, text.ptr, text.size, model);
    }
    if (!model)
        refuse_model(session, name, error);
    return model;
}
