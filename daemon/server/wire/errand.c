#include "server/wire/errand.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#include "server/wire/linger.h"

struct errand {
    struct connection *connection;
    errand_fn *run, *finish;
    void *context;
    uv_thread_t thread;
    uv_async_t returned;
};

static void run_errand(void *argument)
{
    struct errand *errand = argument;
    errand->run(errand->context);
    uv_async_send(&errand->returned);
}

static void free_errand(uv_handle_t *handle)
{
    free(CONTAINER_OF(handle, struct errand, returned));
}

static void on_returned(uv_async_t *handle)
{
    struct errand *errand = CONTAINER_OF(handle, struct errand, returned);
    struct connection *connection = errand->connection;
    uv_thread_join(&errand->thread);
    errand->finish(errand->context);
    uv_close((uv_handle_t *)handle, free_errand);
    connection->errands--;
    connection->set->errands--;
    connection_mark_dirty(connection);
    connection_give_up_place(connection);
    connection_release(connection);
}

bool errand_start(struct connection *connection, errand_fn *run, errand_fn *finish, void *context)
{
    struct errand *errand = malloc(sizeof *errand);
    if (!errand)
        return false;
    *errand = (struct errand){connection, run, finish, context};
    /* This cannot fail once the loop has another such handle. */
    uv_async_init(connection->set->loop, &errand->returned, on_returned);
    if (uv_thread_create(&errand->thread, run_errand, errand) != 0) {
        uv_close((uv_handle_t *)&errand->returned, free_errand);
        return false;
    }
    connection->references++;
    connection->errands++;
    connection->set->errands++;
    return true;
}

static void close_list(void *context)
{
    for (const int *fd = context; *fd >= 0; fd++)
        close_without_lingering(*fd);
}

static bool start_closing(struct connection *connection, const int *fds, size_t count)
{
    int *list = calloc(count + 1, sizeof *list);
    if (!list)
        return false;
    memcpy(list, fds, count * sizeof *list);
    list[count] = -1;
    if (errand_start(connection, close_list, free, list))
        return true;
    free(list);
    return false;
}

/* Only files in memory have seals, and closing one never waits. */
static bool are_in_memory(const int *fds, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (fcntl(fds[i], F_GET_SEALS) < 0)
            return false;
    return true;
}

void errand_close(struct connection *connection, const int *fds, size_t count)
{
    if (are_in_memory(fds, count) || !start_closing(connection, fds, count))
        for (size_t i = 0; i < count; i++)
            close_without_lingering(fds[i]);
}
