/* What tkd hears from systemd and tells it. Without systemd, these do nothing. */
#ifndef TKD_SERVER_PROCESS_SYSTEMD_H
#define TKD_SERVER_PROCESS_SYSTEMD_H

#include "server/process/server.h"

/* Whether standard error goes to the journal. */
bool systemd_takes_log(void);
/* Sets `fd` to the listening socket that systemd passed, made non-blocking, or else to -1. */
bool systemd_take_socket(int *fd, struct error *error);

void systemd_say_ready(const struct server *server);
/* Feeds the watchdog, and refreshes the line that `systemctl status` shows. */
void systemd_say_alive(const struct server *server);
/* The same, and asks for time if the daemon is still starting. */
void systemd_say_compiling(const struct server *server);
void systemd_say_stopping(const char *reason);

#endif
