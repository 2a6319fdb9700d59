/* What the suites about the server and the queue share. */
#ifndef TKD_TESTS_SERVING_H
#define TKD_TESTS_SERVING_H

#include "support/daemon/tkd.h"
#include "support/onnx/model.h"
#include "support/tensors.h"

/* With this flag a request that is not of high priority stays queued for as long as a test needs.
 */
#define HOLDING "--batch-delay 1000s"

/* y = x + addend, for a float32 x of this declared shape. */
struct bytes adder_model(const char *shape, struct tensor addend);
/* Keeps the GPU busy for far longer than any test waits. Returns the request's id. */
uint32_t send_endless_work(struct wire *wire, const char *options);

/* Negates [1, 2, 3]. `options` is more arguments, such as "timeout_ms: 5", or "". */
uint32_t send_tiny_op(struct wire *wire, const char *options);
void assert_tiny_result(struct reply reply);
/* The daemon still computes for a new client. */
void assert_serving(struct tkd tkd);

/* Sends `count` requests in one write, with ids from `first_id`. */
void send_together(struct wire *wire, uint32_t first_id, const char *method,
                   const msgpack_object *arguments, size_t count);

int64_t read_stat(struct wire *wire, const char *path);
/* Waits until the figure at `path` in `stats` is from `least` to `most`. */
void await_stat(struct wire *wire, const char *path, int64_t least, int64_t most);

#endif
