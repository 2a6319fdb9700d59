#include "support/client/mock.h"

#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "proto/util/size.h"

#define INBOX_BYTES (16 * MIB)

struct mock *mock_start(const char *path)
{
    struct mock *mock = test_alloc(1, sizeof *mock);
    *mock = (struct mock){.path = path ? path : test_format("%s/mock.sock", temporary_folder()),
                          .listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0),
                          .peer = -1,
                          .descriptor = -1,
                          .inbox = test_alloc(INBOX_BYTES, 1)};
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", mock->path);
    ck_assert_int_eq(bind(mock->listener, (struct sockaddr *)&address, sizeof address), 0);
    ck_assert_int_eq(listen(mock->listener, 1), 0);
    return mock;
}

void mock_hang_up(struct mock *mock)
{
    close(mock->peer);
    mock->peer = -1;
    mock->used = 0;
}

static bool is_readable(int descriptor, int timeout_ms)
{
    return poll(&(struct pollfd){descriptor, POLLIN}, 1, timeout_ms) > 0;
}

static void read_more(struct mock *mock)
{
    union {
        char bytes[CMSG_SPACE(sizeof(int))];
        struct cmsghdr header;
    } control;
    struct msghdr message = {
        .msg_iov = &(struct iovec){mock->inbox + mock->used, INBOX_BYTES - mock->used},
        .msg_iovlen = 1,
        .msg_control = &control,
        .msg_controllen = sizeof control};
    ssize_t size = recvmsg(mock->peer, &message, MSG_CMSG_CLOEXEC);
    ck_assert_msg(size > 0, "the client hung up");
    mock->used += (size_t)size;
    if (message.msg_controllen > 0)
        memcpy(&mock->descriptor, CMSG_DATA(&control.header), sizeof(int));
}

/* The size of the inbox's first message, or 0 if that is not all there. */
static size_t whole_message(const struct mock *mock)
{
    size_t size = 0;
    msgpack_unpacked unpacked;
    msgpack_unpacked_init(&unpacked);
    bool whole = msgpack_unpack_next(&unpacked, mock->inbox, mock->used, &size) > 0;
    msgpack_unpacked_destroy(&unpacked);
    return whole ? size : 0;
}

msgpack_object mock_expect(struct mock *mock, const char *method, tk_reply *pending)
{
    if (mock->peer < 0)
        mock->peer = accept4(mock->listener, NULL, NULL, SOCK_CLOEXEC);
    size_t size;
    while ((size = whole_message(mock)) == 0) {
        if (is_readable(mock->peer, pending ? 0 : -1))
            read_more(mock);
        else
            ck_assert_int_eq(tk_wait(pending, 1), TK_PENDING);
    }
    char *bytes = memcpy(test_alloc(size, 1), mock->inbox, size);
    mock->used -= size;
    memmove(mock->inbox, mock->inbox + size, mock->used);

    static msgpack_zone *zone; /* Lasts as long as the test. */
    zone = zone ? zone : msgpack_zone_new(MSGPACK_ZONE_CHUNK_SIZE);
    msgpack_object request;
    ck_assert_int_eq(msgpack_unpack(bytes, size, NULL, zone, &request), MSGPACK_UNPACK_SUCCESS);
    if (method)
        ck_assert_str_eq(value_string(request, "2"), method);
    return request;
}

bool mock_is_quiet(const struct mock *mock)
{
    return mock->used == 0 && !is_readable(mock->peer, 0) && !is_readable(mock->listener, 0);
}

void mock_write(struct mock *mock, struct bytes bytes)
{
    ck_assert_int_eq(send(mock->peer, bytes.data, bytes.size, MSG_NOSIGNAL), (ssize_t)bytes.size);
}

void mock_answer(struct mock *mock, msgpack_object request, const char *result, ...)
{
    va_list arguments;
    va_start(arguments, result);
    msgpack_object value = value_vparse(result, arguments);
    va_end(arguments);
    mock_write(mock, value_pack(value_parse("[1, %v, nil, %v]", value_at(request, "1"), value)));
}

void mock_refuse(struct mock *mock, msgpack_object request, const char *code, const char *message)
{
    mock_write(mock, value_pack(value_parse("[1, %v, {code: %s, message: %s}, nil]",
                                            value_at(request, "1"), code, message)));
}
