#include "client/lib/connection/stream.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>
#include <utlist.h>

#include "proto/util/clock.h"
#include "proto/util/size.h"

#define USUAL_INBOX (64 * KIB)
#define LARGEST_IDLE_INBOX MIB

enum {
    PIECES_PER_SEND = 64
};

/* Far above any real reply; they keep a broken peer from making this process reserve the world. */
static const struct frame_limits reply_limits = {.bytes = MIN(UINT64_C(16) << 30, SIZE_MAX / 4),
                                                 .elements = UINT64_C(1) << 22};

static struct timespec time_until(uint64_t deadline)
{
    uint64_t now = clock_ns();
    uint64_t left = deadline > now ? deadline - now : 0;
    return (struct timespec){(time_t)(left / NS_PER_SECOND), (long)(left % NS_PER_SECOND)};
}

static bool connect_by(int socket, const struct sockaddr_un *address, uint64_t deadline)
{
    for (;;) {
        if (deadline != NO_DEADLINE) {
            struct timespec left = time_until(deadline);
            struct timeval timeout = {left.tv_sec, MAX(left.tv_nsec / 1000, 1)}; /* 0 is none. */
            setsockopt(socket, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout);
        }
        if (connect(socket, (const struct sockaddr *)address, sizeof *address) == 0)
            return true;
        if (errno != EINTR)
            return false;
    }
}

static bool explain_refusal(const char *path, struct failure *failure)
{
    char buffer[128];
    int cause = errno;
    const char *words = strerror_r(cause, buffer, sizeof buffer);
    if (cause == EAGAIN)
        return failure_set(failure, TK_DEADLINE_EXCEEDED,
                           "the daemon at %s did not take the connection in time", path);
    if (cause == EACCES)
        return failure_set(failure, TK_PERMISSION_DENIED,
                           "cannot connect to %s: %s (is this user in the socket's group?)", path,
                           words);
    bool absent = cause == ENOENT || cause == ECONNREFUSED;
    return failure_set(failure, TK_UNAVAILABLE, "cannot connect to %s: %s%s", path, words,
                       absent ? " (is tkd running?)" : "");
}

bool stream_connect(struct stream *stream, const char *path, uint64_t deadline,
                    struct failure *failure)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    size_t length = strlen(path);
    if (length == 0 || length >= sizeof address.sun_path)
        return failure_set(failure, TK_INVALID_ARGUMENT,
                           "a socket's path must have 1 to %zu bytes, not %zu: %s",
                           sizeof address.sun_path - 1, length, path);
    memcpy(address.sun_path, path, length);
    stream->socket = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (stream->socket >= 0 && connect_by(stream->socket, &address, deadline))
        return true;
    explain_refusal(path, failure);
    stream_close(stream);
    return false;
}

void stream_close(struct stream *stream)
{
    while (stream->outbox)
        stream_withdraw(stream, stream->outbox);
    if (stream->socket >= 0)
        close(stream->socket);
    free(stream->inbox);
    *stream = (struct stream){.socket = -1};
}

void stream_wait(const struct stream *stream, uint64_t deadline)
{
    struct pollfd socket = {stream->socket, stream->outbox ? POLLIN | POLLOUT : POLLIN};
    struct timespec left = time_until(deadline);
    ppoll(&socket, 1, deadline == NO_DEADLINE ? NULL : &left, NULL);
}

static bool lose(struct stream *stream)
{
    return failure_set(&stream->failure, TK_UNAVAILABLE,
                       "the connection to the daemon was lost before it answered");
}

void stream_out_of_memory(struct stream *stream)
{
    failure_no_memory(&stream->failure);
    shutdown(stream->socket, SHUT_RDWR); /* Wakes whoever polls it. */
}

struct outgoing *stream_queue(struct stream *stream, struct packer *packer)
{
    struct outgoing *message = packer->failed ? NULL : malloc(sizeof *message);
    if (!message) {
        packer_free(packer);
        return NULL;
    }
    *message = (struct outgoing){.packer = *packer, .descriptor = -1};
    DL_APPEND(stream->outbox, message);
    return message;
}

void stream_withdraw(struct stream *stream, struct outgoing *message)
{
    DL_DELETE(stream->outbox, message);
    if (message->owner)
        *message->owner = NULL;
    if (message->owns_descriptor)
        close(message->descriptor);
    packer_free(&message->packer);
    free(message);
}

void stream_detach(struct stream *stream, struct outgoing *message)
{
    if (message->packer.borrowed_count == 0)
        return;
    size_t size = packer_size(&message->packer) - message->sent;
    struct packer rest = {.bytes = malloc(size), .capacity = size};
    if (!rest.bytes) {
        stream_out_of_memory(stream);
        stream_withdraw(stream, message);
        return;
    }
    struct iovec pieces[PIECES_PER_SEND];
    while (rest.size < size) {
        size_t count =
            packer_pieces(&message->packer, message->sent + rest.size, pieces, PIECES_PER_SEND);
        for (size_t i = 0; i < count; i++) {
            memcpy(rest.bytes + rest.size, pieces[i].iov_base, pieces[i].iov_len);
            rest.size += pieces[i].iov_len;
        }
    }
    packer_free(&message->packer);
    message->packer = rest;
    message->sent = 0;
}

static ssize_t send_some(int socket, const struct outgoing *message)
{
    struct iovec pieces[PIECES_PER_SEND];
    struct msghdr header = {
        .msg_iov = pieces,
        .msg_iovlen = packer_pieces(&message->packer, message->sent, pieces, PIECES_PER_SEND)};
    union {
        char bytes[CMSG_SPACE(sizeof(int))];
        struct cmsghdr header;
    } control = {{0}};
    if (message->descriptor >= 0 && !message->started) {
        control.header.cmsg_len = CMSG_LEN(sizeof(int));
        control.header.cmsg_level = SOL_SOCKET;
        control.header.cmsg_type = SCM_RIGHTS;
        memcpy(CMSG_DATA(&control.header), &message->descriptor, sizeof(int));
        header.msg_control = &control;
        header.msg_controllen = sizeof control;
    }
    return sendmsg(socket, &header, MSG_DONTWAIT | MSG_NOSIGNAL);
}

void stream_send(struct stream *stream)
{
    while (stream->outbox && stream->failure.status == TK_OK) {
        struct outgoing *message = stream->outbox;
        ssize_t sent = send_some(stream->socket, message);
        if (sent < 0) {
            if (errno != EAGAIN)
                lose(stream);
            return;
        }
        message->started = true;
        message->sent += (size_t)sent;
        if (message->sent == packer_size(&message->packer))
            stream_withdraw(stream, message);
    }
}

/* Makes room for the rest of the message that has begun, as far as its size is known. */
static bool prepare_inbox(struct stream *stream)
{
    size_t unread = stream->end - stream->start;
    if (stream->start > 0)
        memmove(stream->inbox, stream->inbox + stream->start, unread);
    stream->start = 0;
    stream->end = unread;

    size_t needed = MAX((size_t)stream->frame.size, unread) + 1;
    size_t capacity = stream->capacity;
    if (needed > capacity)
        capacity = MAX(needed + USUAL_INBOX, 2 * capacity);
    else if (unread == 0 && capacity > LARGEST_IDLE_INBOX)
        capacity = USUAL_INBOX;
    else
        return true;
    char *inbox = realloc(stream->inbox, capacity);
    if (!inbox)
        return failure_no_memory(&stream->failure);
    stream->inbox = inbox;
    stream->capacity = capacity;
    return true;
}

static bool receive_some(struct stream *stream)
{
    if (!prepare_inbox(stream))
        return false;
    ssize_t size = recv(stream->socket, stream->inbox + stream->end, stream->capacity - stream->end,
                        MSG_DONTWAIT);
    if (size <= 0)
        return (size == 0 || errno != EAGAIN) && lose(stream);
    stream->end += (size_t)size;
    return true;
}

/* After a failure to send there may still be replies to read, and they say why it failed. */
bool stream_receive(struct stream *stream, struct iovec *message)
{
    do {
        if (stream->start == stream->end)
            continue;
        char *start = stream->inbox + stream->start;
        enum frame_result result =
            frame_scan(&stream->frame, start, stream->end - stream->start, &reply_limits);
        if (result == FRAME_COMPLETE) {
            *message = (struct iovec){start, (size_t)stream->frame.size};
            stream->start += message->iov_len;
            stream->frame = (struct frame){0};
            return true;
        }
        if (result != FRAME_INCOMPLETE)
            return failure_set(&stream->failure, TK_BAD_REPLY, "the daemon's reply %s",
                               result == FRAME_MALFORMED ? "is not MessagePack"
                                                         : "is too large or too deeply nested");
    } while (receive_some(stream));
    return false;
}
