#include "support/client/calls.h"

#include <dirent.h>

void add_input(tk_request *request, const char *name, struct tensor tensor)
{
    tk_input(request, name, (tk_dtype)tensor.dtype, tensor.shape.rank, tensor.shape.dims,
             tensor.data);
}

tk_request *op_on(const char *op, struct tensor input)
{
    tk_request *request = tk_op(op);
    add_input(request, NULL, input);
    return request;
}

tk_reply *call_once(tk_client *client, tk_request *request)
{
    tk_reply *reply = tk_call(client, request);
    tk_request_free(request);
    return reply;
}

tk_reply *submit_once(tk_client *client, tk_request *request)
{
    tk_reply *reply = tk_submit(client, request, NULL);
    tk_request_free(request);
    return reply;
}

struct tensor output_of(const tk_reply *reply, size_t index)
{
    ck_assert_msg(tk_reply_status(reply) == TK_OK, "%s: %s", tk_status_name(tk_reply_status(reply)),
                  tk_reply_error(reply));
    const tk_tensor *output = tk_output(reply, index);
    const void *data = tk_tensor_data(output);
    ck_assert_ptr_nonnull(data);
    ck_assert_uint_eq((uintptr_t)data % tk_dtype_size(tk_tensor_dtype(output)), 0);
    size_t bytes = tk_tensor_bytes(output);
    struct tensor copy = {.dtype = (enum dtype)tk_tensor_dtype(output),
                          .shape.rank = tk_tensor_rank(output),
                          .data = memcpy(test_alloc(bytes, 1), data, bytes)};
    memcpy(copy.shape.dims, tk_tensor_shape(output), (size_t)copy.shape.rank * sizeof(int64_t));
    return copy;
}

void assert_gives(tk_reply *reply, struct tensor expected, const char *file, int line)
{
    ck_assert_msg(tk_wait(reply, -1) == TK_OK, "%s:%d: %s", file, line, tk_reply_error(reply));
    const char *difference = tensor_difference(output_of(reply, 0), expected, 0, 0);
    ck_assert_msg(!difference, "%s:%d: %s", file, line, difference);
    tk_reply_free(reply);
}

void assert_ends(tk_reply *reply, tk_status status, const char *part, const char *file, int line)
{
    ck_assert_msg(tk_wait(reply, -1) == status, "%s:%d: expected %s, got %s: %s", file, line,
                  tk_status_name(status), tk_status_name(tk_reply_status(reply)),
                  tk_reply_error(reply));
    assert_contains(tk_reply_error(reply), part, file, line);
    tk_reply_free(reply);
}

int open_descriptor_count(void)
{
    DIR *folder = opendir("/proc/self/fd");
    ck_assert_ptr_nonnull(folder);
    int count = 0;
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}
