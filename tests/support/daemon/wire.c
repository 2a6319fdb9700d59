#include "support/daemon/wire.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "proto/util/size.h"
#include "support/suite.h"

struct kept_reply {
    struct reply reply;
    struct kept_reply *next;
};

struct wire {
    int fd;
    uint32_t last_id;
    msgpack_unpacker unpacker;
    struct kept_reply *kept;
};

int connect_socket(const char *path)
{
    struct sockaddr_un address = {AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", path);
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof address) == 0)
        return fd;
    close(fd);
    return -1;
}

struct wire *wire_connect(const char *socket_path)
{
    struct wire *wire = test_alloc(1, sizeof *wire);
    wire->fd = connect_socket(socket_path);
    ck_assert_msg(wire->fd >= 0, "cannot connect to %s: %s", socket_path, strerror(errno));
    ck_assert(msgpack_unpacker_init(&wire->unpacker, KIB));
    return wire;
}

void wire_close(struct wire *wire)
{
    close(wire->fd);
    msgpack_unpacker_destroy(&wire->unpacker);
}

int wire_fd(const struct wire *wire)
{
    return wire->fd;
}

bool wire_write(struct wire *wire, const void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t sent = send(wire->fd, (const char *)data + done, size - done, MSG_NOSIGNAL);
        if (sent < 0)
            return false;
        done += (size_t)sent;
    }
    return true;
}

static uint32_t send_request(struct wire *wire, const char *method, const char *args,
                             va_list arguments)
{
    msgpack_object params = value_parse("[]");
    if (args)
        params = value_parse("[%v]", value_vparse(args, arguments));
    struct bytes request =
        value_pack(value_parse("[0, %l, %s, %v]", (int64_t)++wire->last_id, method, params));
    ck_assert_msg(wire_write(wire, request.data, request.size), "the daemon hung up on %s", method);
    return wire->last_id;
}

uint32_t wire_send(struct wire *wire, const char *method, const char *args, ...)
{
    va_list arguments;
    va_start(arguments, args);
    uint32_t id = send_request(wire, method, args, arguments);
    va_end(arguments);
    return id;
}

static struct reply decode_reply(msgpack_object message)
{
    ck_assert_int_eq(value_length(message, ""), 4);
    ck_assert_int_eq(value_integer(message, "0"), 1);
    struct reply reply = {(uint32_t)value_integer(message, "1"), "ok", "", value_at(message, "3")};
    if (value_at(message, "2").type != MSGPACK_OBJECT_NIL) {
        ck_assert_int_eq(reply.result.type, MSGPACK_OBJECT_NIL);
        reply.code = value_string(message, "2.code");
        reply.message = value_string(message, "2.message");
    }
    return reply;
}

/* NULL at the end of the stream. */
static struct kept_reply *read_reply(struct wire *wire)
{
    /* Never destroyed: the reply points into it. */
    msgpack_unpacked *message = test_alloc(1, sizeof *message);
    msgpack_unpack_return outcome;
    while ((outcome = msgpack_unpacker_next(&wire->unpacker, message)) == MSGPACK_UNPACK_CONTINUE) {
        ck_assert(msgpack_unpacker_reserve_buffer(&wire->unpacker, 4 * KIB));
        ssize_t size = recv(wire->fd, msgpack_unpacker_buffer(&wire->unpacker),
                            msgpack_unpacker_buffer_capacity(&wire->unpacker), 0);
        if (size <= 0)
            return NULL;
        msgpack_unpacker_buffer_consumed(&wire->unpacker, (size_t)size);
    }
    ck_assert_int_eq(outcome, MSGPACK_UNPACK_SUCCESS);
    struct kept_reply *kept = test_alloc(1, sizeof *kept);
    kept->reply = decode_reply(message->data);
    return kept;
}

bool wire_ended(struct wire *wire)
{
    if (!wire->kept)
        wire->kept = read_reply(wire);
    return !wire->kept;
}

static struct reply take_reply(struct wire *wire, const uint32_t *id)
{
    for (struct kept_reply **link = &wire->kept; *link || (*link = read_reply(wire));
         link = &(*link)->next) {
        struct reply reply = (*link)->reply;
        if (!id || reply.id == *id) {
            *link = (*link)->next;
            return reply;
        }
    }
    ck_abort_msg("the daemon hung up without replying");
    abort();
}

struct reply wire_receive(struct wire *wire)
{
    return take_reply(wire, NULL);
}

struct reply wire_wait(struct wire *wire, uint32_t id)
{
    return take_reply(wire, &id);
}

struct reply wire_call(struct wire *wire, const char *method, const char *args, ...)
{
    va_list arguments;
    va_start(arguments, args);
    uint32_t id = send_request(wire, method, args, arguments);
    va_end(arguments);
    return wire_wait(wire, id);
}

struct reply wire_op(struct wire *wire, const char *op, const char *attrs,
                     const struct tensor *inputs, size_t count)
{
    return wire_call(wire, "op", "{op: %s, inputs: %v, attrs: %v}", op,
                     value_from_tensors(inputs, count), value_parse(attrs ? attrs : "{}"));
}

const char *wire_load(struct wire *wire, struct bytes model)
{
    return value_string(reply_result(wire_call(wire, "model.load", "{data: %b}", model)), "model");
}

msgpack_object reply_result(struct reply reply)
{
    ck_assert_msg(strcmp(reply.code, "ok") == 0, "%s: %s", reply.code, reply.message);
    return reply.result;
}

struct tensor reply_output(struct reply reply, const char *name)
{
    return value_tensor(value_at(reply_result(reply), "outputs"), name);
}

void assert_error(struct reply reply, const char *code, const char *part, const char *file,
                  int line)
{
    ck_assert_msg(strcmp(reply.code, code) == 0 && strstr(reply.message, part),
                  "%s:%d: expected %s with \"%s\", got %s: %s", file, line, code, part, reply.code,
                  reply.message);
}
