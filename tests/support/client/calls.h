/* For tests of libtkclient. */
#ifndef TKD_TESTS_CALLS_H
#define TKD_TESTS_CALLS_H

#include "support/suite.h"
#include "support/tensors.h"
#include "tkclient.h"

void add_input(tk_request *request, const char *name, struct tensor tensor);
/* An op on one input. */
tk_request *op_on(const char *op, struct tensor input);
/* These two free the request. */
tk_reply *call_once(tk_client *client, tk_request *request);
tk_reply *submit_once(tk_client *client, tk_request *request);

/* A copy of an output. The call must have succeeded. */
struct tensor output_of(const tk_reply *reply, size_t index);

/* These wait for the reply, check it and free it. */
#define ASSERT_GIVES(reply, tensor) assert_gives(reply, tensor, __FILE__, __LINE__)
#define ASSERT_ENDS(reply, status, part) assert_ends(reply, status, part, __FILE__, __LINE__)
void assert_gives(tk_reply *reply, struct tensor expected, const char *file, int line);
void assert_ends(tk_reply *reply, tk_status status, const char *part, const char *file, int line);

int open_descriptor_count(void);

#endif
