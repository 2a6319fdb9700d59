#include "server/process/systemd.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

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

static void say_with_status(const char *news, const struct systemd_status *status)
{
    if (!status->activity) {
        sd_notify(0, news);
        return;
    }
    const struct device_info *device = status->device;
    sd_notifyf(0, "%s\nSTATUS=%s on %s%s; models: %u, connections: %" PRIu64 ", results: %" PRIu64,
               news, status->activity, device->renderer, device->software ? ", in SOFTWARE" : "",
               status->models, status->connections, status->results);
}

void systemd_say_ready(const struct systemd_status *status)
{
    say_with_status("READY=1", status);
}

void systemd_say_alive(const struct systemd_status *status)
{
    say_with_status("WATCHDOG=1", status);
}

void systemd_extend_start(void)
{
    sd_notify(0, "EXTEND_TIMEOUT_USEC=600000000");
}

void systemd_say_stopping(const char *reason)
{
    sd_notifyf(0, "STOPPING=1\nSTATUS=Stopping: %s", reason);
}
