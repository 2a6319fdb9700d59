/*
 * libtkclient: runs ops and ONNX models on tkd, the inference daemon.
 *
 *     tk_client *client = tk_open(NULL);
 *     tk_request *request = tk_op("cumsum");
 *     tk_input(request, NULL, TK_FLOAT32, 2, (int64_t[]){2, 2}, (float[]){1, 2, 3, 4});
 *     tk_attr_int(request, "axis", 1);
 *
 *     tk_reply *reply = tk_call(client, request);
 *     if (tk_reply_status(reply) == TK_OK)
 *         use(tk_tensor_data(tk_output(reply, 0)));
 *     else
 *         complain(tk_reply_error(reply));
 *
 *     tk_reply_free(reply);
 *     tk_request_free(request);
 *     tk_close(client);
 *
 * Errors. Every failure, from a bad argument to a lost connection, comes out in one place: the
 * reply. A constructor that runs out of memory returns NULL, and every function accepts a NULL
 * client, request, reply, tensor or value, so nothing before the reply needs checking. The library
 * never prints, exits, starts a thread or raises a signal.
 *
 * Threads. A client and its replies are for one thread at a time; open a client for each thread,
 * and another in a child after fork(). A finished request may be sent by many threads at once.
 *
 * Compatibility. All types are opaque and enumerations only grow, so a program keeps working with
 * every later library of the same soname.
 */
#ifndef TKCLIENT_H
#define TKCLIENT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct tk_client tk_client;
typedef struct tk_request tk_request;
typedef struct tk_reply tk_reply;
typedef struct tk_tensor tk_tensor;
typedef struct tk_value tk_value;

typedef enum {
    TK_OK = 0,
    /* The protocol's codes. The library uses them too, for the like causes on its own side. */
    TK_INVALID_ARGUMENT = 1,
    TK_NOT_FOUND = 2,
    TK_UNSUPPORTED = 3,
    TK_TOO_LARGE = 4,
    TK_OVERLOADED = 5,
    TK_DEADLINE_EXCEEDED = 6,
    TK_CANCELLED = 7,
    TK_PERMISSION_DENIED = 8,
    TK_UNAVAILABLE = 9, /* Also: no daemon listens, or the connection broke. */
    TK_INTERNAL = 10,   /* Also: a code that this library does not know. */
    /* The library's own. */
    TK_PENDING = 100,   /* The reply has not come yet. */
    TK_NO_MEMORY = 101, /* In this process. */
    TK_BAD_REPLY = 102, /* What came back does not follow the protocol. */
} tk_status;

typedef enum {
    TK_FLOAT32 = 0,
    TK_FLOAT16 = 1,
    TK_FLOAT64 = 2,
    TK_INT8 = 3,
    TK_INT16 = 4,
    TK_INT32 = 5,
    TK_INT64 = 6,
    TK_UINT8 = 7,
    TK_UINT16 = 8,
    TK_UINT32 = 9,
    TK_UINT64 = 10,
    TK_BOOL = 11, /* One byte, 0 or 1. */
    TK_BFLOAT16 = 12,
    TK_FLOAT8E4M3FN = 13,
    TK_FLOAT8E4M3FNUZ = 14,
    TK_FLOAT8E5M2 = 15,
    TK_FLOAT8E5M2FNUZ = 16,
    TK_FLOAT8E8M0 = 17,
    /* These are packed as in ONNX, from the low bits of each byte up, without gaps between rows. */
    TK_FLOAT4E2M1 = 18,
    TK_INT4 = 19,
    TK_UINT4 = 20,
    TK_INT2 = 21,
    TK_UINT2 = 22,
} tk_dtype;

typedef enum {
    TK_PRIORITY_DEFAULT = 0, /* $TKD_PRIORITY (high, normal or low), or else normal. */
    TK_PRIORITY_HIGH = 1,
    TK_PRIORITY_NORMAL = 2,
    TK_PRIORITY_LOW = 3,
} tk_priority;

/* These return static strings: "0.1.0", "invalid_argument", "float32". */
const char *tk_version(void);
const char *tk_status_name(tk_status status);
const char *tk_dtype_name(tk_dtype dtype);
/* The bytes in one element, rounded up, or 0 if `dtype` is none of the above. */
size_t tk_dtype_size(tk_dtype dtype);

/* ---- Clients ---------------------------------------------------------------------------- */

/*
 * Makes a client for the daemon at `socket_path`. With NULL it looks at $TKD_SOCKET, then for a
 * user's daemon under $XDG_RUNTIME_DIR, then for the system's.
 *
 * The first call connects. If the connection breaks, the calls in flight end with TK_UNAVAILABLE
 * and are never sent again; the next call connects anew. Private models and resident tensors go
 * with the connection.
 */
tk_client *tk_open(const char *socket_path);
/* Ends pending replies with TK_CANCELLED. Replies stay readable, and must still be freed. */
void tk_close(tk_client *client);

/* The socket last connected to, or to be tried; valid until tk_close(). */
const char *tk_socket_path(const tk_client *client);
/*
 * A number for the present connection that no other in the process has had, or 0 if there is none.
 * It tells whether private models are still loaded, as far as the last call has seen.
 */
uint64_t tk_connection(const tk_client *client);
/* The timeout of requests that have none of their own. At first 0: none. */
void tk_set_timeout(tk_client *client, uint32_t milliseconds);
/* Large tensors travel in shared memory unless this turns it off. */
void tk_set_shared_memory(tk_client *client, bool enabled);

/*
 * Memory that the daemon reads in place, so that an input within it is not copied. (tk_submit()
 * does not wait for the daemon to map new memory, and uses the socket until it has.) Leave such an
 * input unchanged until its reply has come. The memory is aligned to 64 bytes, is not zeroed,
 * survives reconnection, and lasts until tk_free() or tk_close(). NULL if there is none to be had.
 */
void *tk_alloc(tk_client *client, size_t bytes);
/* Safe while a call still reads the memory: it is reused only afterwards. */
void tk_free(tk_client *client, void *memory);

/* ---- Requests --------------------------------------------------------------------------- */

/*
 * A request describes a call, and can be sent any number of times, on any client. It copies
 * names, shapes and attributes, but only points to the data of tensors and files, which are read
 * each time that it is sent. A mistake in building it is reported by the reply.
 */

/* One op: "cumsum", or an ONNX name such as "MatMul". */
tk_request *tk_op(const char *op);
/* One run of a loaded model. */
tk_request *tk_infer(const char *model);
/*
 * Loads the bytes of an ONNX file. Without a `name` the model is private to the connection, and
 * tk_string(tk_get(tk_result(reply), "model")) is the name that it was given.
 */
tk_request *tk_load(const char *name, const void *onnx, size_t bytes);
tk_request *tk_unload(const char *model);
/* Any method of the protocol, such as "ping", "info", "model.list" or "stats". */
tk_request *tk_method(const char *method);
void tk_request_free(tk_request *request);

/*
 * Adds an input, in row-major order. A model's inputs have a `name`; an op's have NULL, and count
 * in the order added.
 */
void tk_input(tk_request *request, const char *name, tk_dtype dtype, int rank, const int64_t *shape,
              const void *data);
/*
 * Adds an earlier reply's output as an input. If it is resident or in the same client's shared
 * memory, no data moves. Its reply must live for as long as this request is being sent.
 */
void tk_input_from(tk_request *request, const char *name, const tk_tensor *output);
/*
 * The same, but gives a resident tensor up, so that a key-value cache can be updated in place. It
 * is gone once the daemon has accepted the request, even if that then fails.
 */
void tk_input_donate(tk_request *request, const char *name, const tk_tensor *output);
/* Skips an optional input of an op. */
void tk_input_omitted(tk_request *request);

/* Asks for one output of a model. A request that names none gets them all. */
void tk_want(tk_request *request, const char *output);
/*
 * Leaves a model's output on the device, as a resident tensor; with NULL, every output of the op
 * or model. Such a tensor has no data here, is for tk_input_from() on the same client, and is
 * released with its reply. To read one, pass it through the op "Identity".
 */
void tk_keep(tk_request *request, const char *output);

/* An op's attributes. */
void tk_attr_bool(tk_request *request, const char *name, bool value);
void tk_attr_int(tk_request *request, const char *name, int64_t value);
void tk_attr_float(tk_request *request, const char *name, double value);
void tk_attr_string(tk_request *request, const char *name, const char *value);
void tk_attr_ints(tk_request *request, const char *name, const int64_t *values, size_t count);
void tk_attr_floats(tk_request *request, const char *name, const double *values, size_t count);
void tk_attr_strings(tk_request *request, const char *name, const char *const *values,
                     size_t count);
/* An array of arrays, such as pad's `paddings`, from rows × columns values. */
void tk_attr_int_rows(tk_request *request, const char *name, const int64_t *values, size_t rows,
                      size_t columns);
/* Unlike an input's, this tensor's data is copied. */
void tk_attr_tensor(tk_request *request, const char *name, tk_dtype dtype, int rank,
                    const int64_t *shape, const void *data);

/* Adds a file of external data to tk_load(), under the location that the model gives for it. */
void tk_file(tk_request *request, const char *location, const void *data, size_t bytes);
/*
 * The same for a regular file of any size that is open for reading, which the daemon copies for
 * itself. Keep it open for as long as the request is sent. If the daemon will not take the
 * descriptor, as on FUSE or past its budget of them, the reply is TK_NOT_FOUND.
 */
void tk_file_descriptor(tk_request *request, const char *location, int descriptor);

/* Any further argument of the method, such as an op's "opset" and "num_outputs". */
void tk_arg_bool(tk_request *request, const char *name, bool value);
void tk_arg_int(tk_request *request, const char *name, int64_t value);
void tk_arg_string(tk_request *request, const char *name, const char *value);

/* For ops and inferences. */
void tk_request_priority(tk_request *request, tk_priority priority);
/*
 * Ends the call with TK_DEADLINE_EXCEEDED this long after it is sent, even if the daemon is frozen,
 * and stops its work. 0 leaves it to tk_set_timeout().
 */
void tk_request_timeout(tk_request *request, uint32_t milliseconds);

/* ---- Calls ------------------------------------------------------------------------------ */

/* Sends a request and waits for its reply, which the caller frees. Other calls may be pending. */
tk_reply *tk_call(tk_client *client, const tk_request *request);

/*
 * Sends a request without waiting, and returns its reply, still pending, which the caller frees.
 * Replies finish in any order. The request and its data may be changed or freed at once, except for
 * data in tk_alloc() memory. `context` is for tk_reply_context().
 */
tk_reply *tk_submit(tk_client *client, const tk_request *request, void *context);

/*
 * Returns each reply of tk_submit() once, when it has finished, well or badly. Returns NULL if none
 * finishes within `timeout_ms` (0: do not wait; -1: no limit), and at once if none is left.
 */
tk_reply *tk_collect(tk_client *client, int timeout_ms);
/*
 * Waits likewise for one reply, and returns its status: TK_PENDING if the time ran out. Once this
 * has seen a reply finish, tk_collect() does not return it.
 */
tk_status tk_wait(tk_reply *reply, int timeout_ms);

/*
 * A descriptor for the caller's own poll(), epoll or event loop. Whenever it is readable, call
 * tk_collect(client, 0) until that returns NULL. It covers writing and timeouts too, stays the same
 * across reconnections, and belongs to the client. Returns -1, with errno set, on failure.
 */
int tk_fd(tk_client *client);

/* Asks the daemon to stop a call. The reply still finishes: with TK_CANCELLED, unless too late. */
void tk_cancel(tk_reply *reply);

/* ---- Replies ---------------------------------------------------------------------------- */

/* Frees a reply, with its tensors, values and strings. A pending one is cancelled. */
void tk_reply_free(tk_reply *reply);

/* TK_NO_MEMORY for a NULL reply. */
tk_status tk_reply_status(const tk_reply *reply);
/* A sentence that says what went wrong; empty if nothing did. */
const char *tk_reply_error(const tk_reply *reply);
void *tk_reply_context(const tk_reply *reply);
/*
 * If a tk_load() failed for want of external data, an array of the locations to add with tk_file();
 * else NULL. They are the model's words: check where each leads before you open it.
 */
const tk_value *tk_missing_files(const tk_reply *reply);

/* The outputs of an op or inference. The lookups return NULL for one that is not there. */
size_t tk_output_count(const tk_reply *reply);
const tk_tensor *tk_output(const tk_reply *reply, size_t index);
const tk_tensor *tk_output_named(const tk_reply *reply, const char *name);

/* Empty for an op's output. */
const char *tk_tensor_name(const tk_tensor *tensor);
tk_dtype tk_tensor_dtype(const tk_tensor *tensor);
int tk_tensor_rank(const tk_tensor *tensor);
const int64_t *tk_tensor_shape(const tk_tensor *tensor);
size_t tk_tensor_count(const tk_tensor *tensor); /* Of elements. */
size_t tk_tensor_bytes(const tk_tensor *tensor);
/* Row-major, and aligned for its dtype. NULL for a resident tensor. */
const void *tk_tensor_data(const tk_tensor *tensor);

/* ---- Results ---------------------------------------------------------------------------- */

/*
 * A reply's whole result, as the protocol describes it; NULL if the call failed. A missing value is
 * NULL and reads as nil, so lookups chain:
 *
 *     tk_string(tk_get(tk_get(tk_result(reply), "device"), "renderer"))
 */
const tk_value *tk_result(const tk_reply *reply);

typedef enum {
    TK_KIND_NIL = 0,
    TK_KIND_BOOL = 1,
    TK_KIND_INT = 2,
    TK_KIND_FLOAT = 3,
    TK_KIND_STRING = 4,
    TK_KIND_BYTES = 5,
    TK_KIND_ARRAY = 6,
    TK_KIND_MAP = 7,
} tk_kind;

tk_kind tk_kind_of(const tk_value *value);
/* The items in an array or map, or the bytes in a string or bytes; else 0. */
size_t tk_length(const tk_value *value);
const tk_value *tk_get(const tk_value *map, const char *key);
/* An array's item or a map's value, by position. */
const tk_value *tk_at(const tk_value *container, size_t index);
const char *tk_key_at(const tk_value *map, size_t index);

/* For a value of another kind these give false, 0 or NULL. */
bool tk_bool(const tk_value *value);
int64_t tk_int(const tk_value *value);  /* At most INT64_MAX. */
double tk_float(const tk_value *value); /* Of an integer too. */
const char *tk_string(const tk_value *value);
const void *tk_bytes(const tk_value *value);

#ifdef __cplusplus
}
#endif

#endif
