#include "client/lib/connection/client.h"

#include <stdio.h>
#include <strings.h>
#include <unistd.h>

#define SYSTEM_SOCKET "/run/tkd/tkd.sock"

static const char *setting(const char *name)
{
    const char *value = secure_getenv(name);
    return value && *value ? value : NULL;
}

static void read_priority(tk_client *client)
{
    const char *name = setting("TKD_PRIORITY");
    if (!name)
        return;
    for (tk_priority priority = TK_PRIORITY_HIGH; priority <= TK_PRIORITY_LOW; priority++) {
        if (strcasecmp(name, priority_name(priority)) == 0)
            client->priority = priority;
    }
    if (client->priority == TK_PRIORITY_DEFAULT)
        failure_set(&client->bad_priority, TK_INVALID_ARGUMENT,
                    "TKD_PRIORITY must be high, normal or low, not \"%s\"", name);
}

static bool read_paths(tk_client *client, const char *socket_path)
{
    const char *chosen = socket_path ? socket_path : setting("TKD_SOCKET");
    if (chosen)
        return (client->chosen_path = strdup(chosen)) != NULL;
    const char *runtime = setting("XDG_RUNTIME_DIR");
    return !runtime || asprintf(&client->user_path, "%s/tkd/tkd.sock", runtime) >= 0;
}

const char *client_find_socket(const tk_client *client)
{
    if (client->chosen_path)
        return client->chosen_path;
    bool user_has_one = client->user_path && access(client->user_path, F_OK) == 0;
    return user_has_one ? client->user_path : SYSTEM_SOCKET;
}

tk_client *tk_open(const char *socket_path)
{
    tk_client *client = calloc(1, sizeof *client);
    if (!client || !read_paths(client, socket_path)) {
        free(client);
        return NULL;
    }
    client->references = 1;
    client->path = client_find_socket(client);
    client->stream.socket = -1;
    client->earliest = NO_DEADLINE;
    client->sharing = true;
    read_priority(client);
    return client;
}

void client_release(tk_client *client)
{
    if (--client->references > 0)
        return;
    while (client->pool.segments)
        pool_remove(&client->pool, client->pool.segments);
    free(client->chosen_path);
    free(client->user_path);
    free(client);
}

const char *tk_socket_path(const tk_client *client)
{
    return client ? client->path : "";
}

uint64_t tk_connection(const tk_client *client)
{
    return client ? client->connection : 0;
}

void tk_set_timeout(tk_client *client, uint32_t milliseconds)
{
    if (client)
        client->timeout_ms = milliseconds;
}

uint64_t client_next_id(tk_client *client)
{
    for (;;) {
        uint64_t number = client->issued++;
        uint32_t id = (uint32_t)number;
        tk_reply *holder;
        HASH_FIND(hh, client->pending, &id, sizeof id, holder);
        if (!holder)
            return number;
    }
}

struct outgoing *client_tell(tk_client *client, uint64_t id, const char *method, const char *key,
                             uint64_t value)
{
    struct packer packer = {0};
    pack_request(&packer, (uint32_t)id, method, 1);
    pack_uint_entry(&packer, key, value);
    struct outgoing *message = stream_queue(&client->stream, &packer);
    if (!message)
        stream_out_of_memory(&client->stream); /* Hanging up frees whatever this would have. */
    return message;
}
