/* One call, from its last byte until it is answered and nothing uses its memory any more. */
#ifndef TKD_SERVER_WIRE_REQUEST_H
#define TKD_SERVER_WIRE_REQUEST_H

#include "proto/message.h"
#include "proto/util/arena.h"
#include "server/wire/connection.h"

/* What a method that answers later tells its request. Either function may be NULL. */
struct work {
    void (*stop)(struct work *work);    /* The request has been answered without it. */
    void (*dispose)(struct work *work); /* The request is about to be freed. */
};

struct request {
    struct connection *connection;
    uint32_t id;
    UT_hash_handle hh;
    size_t references;
    bool in_flight, answered;
    uint64_t received_ns;
    uv_timer_t *deadline;
    struct work *work;
    int descriptor;                      /* The one that came with it, or -1. */
    struct request_stats *counted_in[3]; /* Those that count it. */
    size_t counted_in_count;

    uint64_t charged; /* To the connection's budget for requests. */
    struct arena arena;
    const char *message;
    struct message_buffer buffer;
    char copy[]; /* Of a message that has no buffer. */
};

/* Takes the message's buffer, even when it fails for want of memory. */
struct request *request_create(struct connection *connection, uint32_t id,
                               struct incoming *message);
struct request *request_retain(struct request *request);
void request_release(struct request *request);

/* Charges for memory that lasts as long as the request. */
bool request_reserve(struct request *request, uint64_t bytes, struct error *error);
/* Zeroed memory that lasts as long as the request, and is charged for. */
void *request_alloc(struct request *request, size_t count, size_t size, struct error *error);
/* Has the request's answer, and its time in flight, show in `stats`. */
void request_count_in(struct request *request, struct request_stats *stats);

/* Keeps the request in flight after its method returns. `timeout_ms` may be 0 for none. */
bool request_defer(struct request *request, double timeout_ms, struct error *error);
struct request *request_find(const struct connection *connection, uint32_t id);

/* These answer a request, unless it has been, and free a deferred one that nothing else holds. */
void request_reply(struct request *request, struct packer *reply);
void request_reply_empty(struct request *request);
void request_fail(struct request *request, const struct error *error);
/* The error also lists the files, if any, that the request lacked. */
void request_fail_missing(struct request *request, const struct error *error,
                          const char *const *files, size_t count);
/* Fails a request in flight, and stops its work. */
void request_abort(struct request *request, enum status code, const char *reason);

#endif
