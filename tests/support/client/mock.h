/* A stand-in for the daemon, which a test works by hand to give clients replies of any kind. */
#ifndef TKD_TESTS_MOCK_H
#define TKD_TESTS_MOCK_H

#include "support/suite.h"
#include "support/value.h"
#include "tkclient.h"

struct mock {
    const char *path;
    int listener;
    int peer;       /* -1 until a client's connection has been accepted. */
    int descriptor; /* The last that a client passed, or -1. */
    char *inbox;
    size_t used;
};

/* Listens at `path`, or with NULL in a temporary folder. */
struct mock *mock_start(const char *path);
void mock_hang_up(struct mock *mock);

/*
 * The next request, for `method` unless NULL; its arguments are at the path "3.0". A client in
 * this thread needs turns to send a large one, and gets them through `pending`, which may be NULL.
 */
msgpack_object mock_expect(struct mock *mock, const char *method, tk_reply *pending);
/* Whether nothing has been sent, and nobody has connected, beyond what was expected. */
bool mock_is_quiet(const struct mock *mock);

/* `result` is in value_parse()'s notation. */
void mock_answer(struct mock *mock, msgpack_object request, const char *result, ...);
void mock_refuse(struct mock *mock, msgpack_object request, const char *code, const char *message);
void mock_write(struct mock *mock, struct bytes bytes);

#endif
