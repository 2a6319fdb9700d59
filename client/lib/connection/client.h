/* The state behind a client and its replies. */
#ifndef TKCLIENT_CLIENT_H
#define TKCLIENT_CLIENT_H

#include "client/lib/connection/pool.h"
#include "client/lib/connection/watch.h"
#include "client/lib/request.h"
#include "proto/message.h"
#include "proto/util/table.h"

enum {
    FORECAST_COUNT = 256
};

/* How much room the outputs of similar requests have needed. */
struct forecast {
    uint32_t key;
    size_t bytes;
};

struct tk_client {
    size_t references; /* Its caller's until tk_close(), and one for each reply. */

    char *chosen_path; /* From the caller or the environment; may be NULL. */
    char *user_path;   /* Under $XDG_RUNTIME_DIR; may be NULL. */
    const char *path;
    tk_priority priority;
    struct failure bad_priority; /* Set if $TKD_PRIORITY is not one. */
    uint32_t timeout_ms;

    struct stream stream;
    struct watch watch;
    uint64_t connection; /* Unique in the process; 0 while not connected. */
    uint64_t issued;     /* Requests so far. The low 32 bits are the next id. */

    tk_reply *pending;  /* By id. */
    tk_reply *finished; /* For tk_collect(), oldest first. */
    uint64_t earliest;  /* No pending reply has a deadline before this. */

    /* Refused before it was all sent. The daemon will skip the rest or hang up, and the reply
     * waits to see which, so that its caller's next call does not go to a doomed connection. */
    tk_reply *refused;
    struct failure refusal;

    bool sharing;
    struct pool pool;
    uint64_t
        offers_resume; /* After the daemon has refused a segment, none is offered until then. */
    struct forecast forecasts[FORECAST_COUNT];
};

struct tk_reply {
    tk_client *client;
    void *context;
    tk_status status;
    const char *error;
    const tk_value *missing_files;
    struct result result;

    UT_hash_handle hh;
    tk_reply *prev, *next; /* `prev` is NULL unless it is in the client's `finished`. */
    uint32_t id;
    uint64_t connection;
    bool has_outputs;
    uint32_t timeout_ms;
    uint64_t deadline;
    struct outgoing *unsent;
    bool turned_away; /* The daemon hung up before it could have had the whole request. */

    struct pool_block **inputs; /* The shared memory that the daemon reads for it. */
    size_t input_count;
    struct pool_block *room_block;
    struct room room;
    uint32_t forecast_key;
};

/* The path to try next. */
const char *client_find_socket(const tk_client *client);
void client_release(tk_client *client);

/* A number whose low 32 bits are the id of no pending request. */
uint64_t client_next_id(tk_client *client);
/* Queues a request of the library's own, whose one argument is a number. NULL if it could not. */
struct outgoing *client_tell(tk_client *client, uint64_t id, const char *method, const char *key,
                             uint64_t value);

#endif
