/* A client that shares no code with the daemon or libtkclient: a socket and stock msgpack-c. */
#ifndef TKD_TESTS_WIRE_H
#define TKD_TESTS_WIRE_H

#include "support/value.h"

struct reply {
    uint32_t id;
    const char *code, *message; /* "ok" and "" without an error. */
    msgpack_object result;      /* Lasts as long as the test. */
};

/* For one thread at a time. Whatever goes wrong with it fails the test. */
struct wire *wire_connect(const char *socket_path);
void wire_close(struct wire *wire);
int wire_fd(const struct wire *wire);

/* Sends bytes as they are. Returns false if the daemon has hung up. */
bool wire_write(struct wire *wire, const void *data, size_t size);
/* Sends a request and returns its id. `args` is in value_parse()'s notation, or NULL. */
uint32_t wire_send(struct wire *wire, const char *method, const char *args, ...);
/* The next reply, in the order of arrival. */
struct reply wire_receive(struct wire *wire);
/* The reply with this id. Those that come before it are kept for later calls. */
struct reply wire_wait(struct wire *wire, uint32_t id);
struct reply wire_call(struct wire *wire, const char *method, const char *args, ...);
/* Waits for a reply, which it keeps, or for the daemon to hang up, and says if it was that. */
bool wire_ended(struct wire *wire);

/* Calls `op`. `attrs` is in value_parse()'s notation, or NULL. */
struct reply wire_op(struct wire *wire, const char *op, const char *attrs,
                     const struct tensor *inputs, size_t count);
#define WIRE_OP(wire, op, attrs, ...)                        \
    wire_op(wire, op, attrs, (struct tensor[]){__VA_ARGS__}, \
            COUNT_OF(((struct tensor[]){__VA_ARGS__})))
/* Loads a private model, which must succeed, and returns its name. */
const char *wire_load(struct wire *wire, struct bytes model);

/* These two fail the test on an error. An op's outputs are named "0", "1" and so on. */
msgpack_object reply_result(struct reply reply);
struct tensor reply_output(struct reply reply, const char *name);

/* The reply is an error with this code, and its message holds `part`. */
#define ASSERT_ERROR(reply, code, part) assert_error(reply, code, part, __FILE__, __LINE__)
void assert_error(struct reply reply, const char *code, const char *part, const char *file,
                  int line);

/* A connected socket, or -1. */
int connect_socket(const char *path);

#endif
