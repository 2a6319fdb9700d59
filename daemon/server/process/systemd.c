#include "server/process/systemd.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include "server/models/registry.h"

/* A program that a service starts inherits the variable, but perhaps not the stream. */
bool systemd_takes_log(void)
{
    const char *journal = getenv("JOURNAL_STREAM");
    struct stat file;
    if (!journal || fstat(STDERR_FILENO, &file) != 0)
        return false;
    char stream[48];
    snprintf(stream, sizeof stream, "%ju:%ju", (uintmax_t)file.st_dev, (uintmax_t)file.st_ino);
    return strcmp(journal, stream) == 0;
}

bool systemd_take_socket(int *fd, struct error *error)
{
    *fd = -1;
    int count = sd_listen_fds(0);
    if (count == 0)
        return true;
    if (count != 1 || sd_is_socket_unix(SD_LISTEN_FDS_START, SOCK_STREAM, 1, NULL, 0) <= 0)
        return error_set(error, STATUS_INVALID_ARGUMENT,
                         "the socket unit must have one ListenStream= path, and Accept=no");
    if (fcntl(SD_LISTEN_FDS_START, F_SETFL, O_NONBLOCK) != 0)
        return error_set(error, STATUS_INTERNAL, "systemd's socket: %s", strerror(errno));
    *fd = SD_LISTEN_FDS_START;
    return true;
}

static const char *activity(const struct server *server)
{
    if (server->self_test.graph)
        return "Testing";
    return server->reload ? "Loading models" : "Serving";
}

static void say_with_status(const char *news, const struct server *server)
{
    if (server->phase > PHASE_SERVING) {
        sd_notify(0, news);
        return;
    }
    const struct device_info *device = queue_device(server->queue);
    sd_notifyf(0, "%s\nSTATUS=%s on %s%s; models: %u, connections: %" PRIu64 ", results: %" PRIu64,
               news, activity(server), device->renderer, device->software ? ", in SOFTWARE" : "",
               HASH_COUNT(server->models), server->account.used[BUDGET_CONNECTIONS],
               server->stats.answers[STATUS_OK]);
}

void systemd_say_ready(const struct server *server)
{
    say_with_status("READY=1", server);
}

void systemd_say_alive(const struct server *server)
{
    say_with_status("WATCHDOG=1", server);
}

void systemd_say_compiling(const struct server *server)
{
    if (server->phase == PHASE_STARTING)
        sd_notify(0, "EXTEND_TIMEOUT_USEC=600000000");
    systemd_say_alive(server);
}

void systemd_say_stopping(const char *reason)
{
    sd_notifyf(0, "STOPPING=1\nSTATUS=Stopping: %s", reason);
}
