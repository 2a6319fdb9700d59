/* Answers libtkclient's pending calls with arbitrary bytes, and reads all that it makes of them. */
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "fuzz/fuzz.h"
#include "proto/dtype.h"
#include "tkclient.h"

enum {
    SHARED_INPUT = 32768, /* Bytes from which the library offers a room for the outputs. */
};

static struct sockaddr_un address = {AF_UNIX};
static int listener;

/* NOLINTNEXTLINE(readability-non-const-parameter): the signature is libFuzzer's. */
int LLVMFuzzerInitialize(int *count, char ***arguments)
{
    (void)count, (void)arguments;
    snprintf(address.sun_path, sizeof address.sun_path, "%s", fuzz_socket_path());
    listener = socket(AF_UNIX, SOCK_STREAM, 0);
    ENSURE(bind(listener, (struct sockaddr *)&address, sizeof address) == 0);
    ENSURE(listen(listener, 1) == 0);
    return 0;
}

static void read_text(const char *text)
{
    if (text)
        fuzz_touch(text, strlen(text));
}

static void read_value(const tk_value *value)
{
    tk_kind kind = tk_kind_of(value);
    read_text(tk_string(value));
    if (kind == TK_KIND_BYTES)
        fuzz_touch(tk_bytes(value), tk_length(value));
    for (size_t i = 0; (kind == TK_KIND_ARRAY || kind == TK_KIND_MAP) && i < tk_length(value);
         i++) {
        read_text(tk_key_at(value, i));
        read_value(tk_at(value, i));
    }
}

static void read_output(const tk_tensor *output)
{
    size_t count = 1, item = tk_dtype_size(tk_tensor_dtype(output));
    for (int axis = 0; axis < tk_tensor_rank(output); axis++) {
        ENSURE(tk_tensor_shape(output)[axis] >= 0);
        count *= (size_t)tk_tensor_shape(output)[axis];
    }
    ENSURE(item > 0 && count == tk_tensor_count(output) &&
           dtype_bytes((enum dtype)tk_tensor_dtype(output), count) == tk_tensor_bytes(output));
    ENSURE((uintptr_t)tk_tensor_data(output) % item == 0);
    read_text(tk_tensor_name(output));
    if (tk_tensor_data(output))
        fuzz_touch(tk_tensor_data(output), tk_tensor_bytes(output));
}

static void submit(tk_client *client, tk_request *request)
{
    ENSURE(tk_reply_status(tk_submit(client, request, NULL)) == TK_PENDING);
    tk_request_free(request);
}

static tk_request *with_input(tk_request *request, const char *name, const void *data)
{
    tk_input(request, name, TK_UINT8, 1, (int64_t[]){SHARED_INPUT}, data);
    return request;
}

/* Returns the daemon's end of the connection. Request 0 offers shared memory, and is granted. */
static int start_calls(tk_client *client)
{
    static const char granted[] = "\x94\x01\x00\xc0\x80";
    const void *data = tk_alloc(client, SHARED_INPUT);
    submit(client, with_input(tk_op("Neg"), NULL, data));
    int peer = accept(listener, NULL, NULL);
    ENSURE(write(peer, granted, sizeof granted - 1) > 0 && !tk_collect(client, 0));
    submit(client, with_input(tk_op("Neg"), NULL, data));
    submit(client, with_input(tk_infer("model"), "x", data));
    submit(client, tk_method("info"));
    tk_request *abandoned = tk_op("Neg");
    tk_reply_free(tk_submit(client, abandoned, NULL));
    tk_request_free(abandoned);
    return peer;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    tk_client *client = tk_open(address.sun_path);
    int peer = start_calls(client);
    ENSURE(write(peer, data, size) == (ssize_t)size && shutdown(peer, SHUT_WR) == 0);
    int finished = 0;
    for (tk_reply *reply; (reply = tk_collect(client, -1)); finished++) {
        read_text(tk_reply_error(reply));
        read_value(tk_result(reply));
        for (size_t i = 0; i < tk_output_count(reply); i++)
            read_output(tk_output(reply, i));
        tk_reply_free(reply);
    }
    ENSURE(finished == 4);
    tk_close(client);
    close(peer);
    return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed)
{
    return mutate_msgpack(data, size, most, seed);
}
