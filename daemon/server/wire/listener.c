#include "server/wire/listener.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <string.h>
#include <sys/socket.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include "server/wire/linger.h"

static int new_socket(void)
{
    return socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

static bool system_error(struct error *error)
{
    return error_set(error, STATUS_UNAVAILABLE, "%s", strerror(errno));
}

static bool remove_stale(const struct sockaddr_un *address, struct error *error)
{
    struct stat file;
    if (lstat(address->sun_path, &file) != 0)
        return errno == ENOENT || system_error(error);
    if (!S_ISSOCK(file.st_mode))
        return error_set(error, STATUS_UNAVAILABLE, "a file that is not a socket is there");
    int probe = new_socket();
    if (probe < 0)
        return system_error(error);
    int outcome = connect(probe, (const struct sockaddr *)address, sizeof *address) ? errno : 0;
    close(probe);
    if (outcome == 0 || outcome == EAGAIN)
        return error_set(error, STATUS_UNAVAILABLE, "another daemon is already listening there");
    errno = outcome;
    return (outcome == ECONNREFUSED && unlink(address->sun_path) == 0) || system_error(error);
}

static bool make_folder(struct sockaddr_un address, struct error *error)
{
    return mkdir(dirname(address.sun_path), 0755) == 0 || errno == EEXIST || system_error(error);
}

static bool bind_and_listen(struct listener *listener, struct error *error)
{
    struct sockaddr_un address = {AF_UNIX};
    size_t length = strlen(listener->path);
    if (length >= sizeof address.sun_path)
        return error_set(error, STATUS_INVALID_ARGUMENT,
                         "the path is too long: it has %zu bytes, and a socket's may have %zu",
                         length, sizeof address.sun_path - 1);
    memcpy(address.sun_path, listener->path, length);
    if (!make_folder(address, error) || !remove_stale(&address, error))
        return false;
    listener->fd = new_socket();
    if (listener->fd < 0 ||
        bind(listener->fd, (const struct sockaddr *)&address, sizeof address) != 0 ||
        listen(listener->fd, SOMAXCONN) != 0 || lstat(listener->path, &listener->file) != 0)
        return system_error(error);
    return true;
}

/* Sets `fd` to the listening socket that systemd passed, made non-blocking, or else to -1. */
static bool take_passed_socket(int *fd, struct error *error)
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

static bool inherit(struct listener *listener, struct error *error)
{
    listener->inherited = true;
    listener->path = listener->address.sun_path;
    return getsockname(listener->fd, (struct sockaddr *)&listener->address,
                       &(socklen_t){sizeof listener->address - 1}) == 0 ||
           system_error(error);
}

bool listener_open(struct listener *listener, const char *path, struct error *error)
{
    *listener = (struct listener){.fd = -1, .path = path};
    if (!take_passed_socket(&listener->fd, error))
        return false;
    if (listener->fd >= 0 ? inherit(listener, error) : bind_and_listen(listener, error))
        return true;
    listener_close(listener);
    return error_wrap(error, "cannot listen on %s", path);
}

void listener_close(struct listener *listener)
{
    if (listener->fd < 0)
        return;
    struct stat file;
    if (!listener->inherited && lstat(listener->path, &file) == 0 &&
        file.st_dev == listener->file.st_dev && file.st_ino == listener->file.st_ino)
        unlink(listener->path);
    close_without_lingering(listener->fd);
    listener->fd = -1;
}
