/* The socket file that clients connect to. */
#ifndef TKD_SERVER_WIRE_LISTENER_H
#define TKD_SERVER_WIRE_LISTENER_H

#include <sys/stat.h>
#include <sys/un.h>

#include "proto/util/error.h"

struct listener {
    int fd; /* Non-blocking; -1 once closed. */
    const char *path;
    struct stat file;
    bool inherited; /* From systemd, which keeps the socket and its backlog for the next daemon. */
    struct sockaddr_un address;
};

/*
 * Takes the socket that systemd passed, or else makes one at `path`. There it replaces a socket
 * that nobody listens on, and refuses any other file.
 */
bool listener_open(struct listener *listener, const char *path, struct error *error);
/* Removes a file that it made, unless another has taken its place. */
void listener_close(struct listener *listener);

#endif
