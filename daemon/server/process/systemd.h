/* What tkd hears from systemd and tells it. Without systemd, these do nothing. */
#ifndef TKD_SERVER_PROCESS_SYSTEMD_H
#define TKD_SERVER_PROCESS_SYSTEMD_H

#include <stdbool.h>
#include <stdint.h>

#include "device/device.h"

/* The line that `systemctl status` shows. */
struct systemd_status {
    const char *activity; /* NULL leaves the line as it is. */
    const struct device_info *device;
    unsigned models;
    uint64_t connections, results;
};

/* Whether standard error goes to the journal. */
bool systemd_takes_log(void);

void systemd_say_ready(const struct systemd_status *status);
/* Feeds the watchdog. */
void systemd_say_alive(const struct systemd_status *status);
void systemd_extend_start(void);
void systemd_say_stopping(const char *reason);

#endif
