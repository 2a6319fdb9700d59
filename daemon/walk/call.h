/*
 * What an op's lowering function sees of its node. To add an op, write the function and a row in
 * the file of its family; lower/value.h has what the function builds with.
 */
#ifndef TKD_WALK_CALL_H
#define TKD_WALK_CALL_H

#include <inttypes.h>

#include "lower/value.h"

struct call {
    struct lowering *lowering;
    const struct node *node;
    int opset;
    int variant; /* From the row. */
    int input_count, output_count;
    struct value **inputs;  /* NULL where omitted. Those that the row requires are there. */
    struct value **outputs; /* Set through call_output(). */
    struct walk_frame *frame;
    bool takes_containers; /* From the row. */
    enum status off_spec;  /* What REQUIRE_BY_SPEC() fails with. */
};

enum {
    OLDEST_OPSET = 6,
    MANY = INT32_MAX,
};

struct op {
    const char *name; /* "com.microsoft.Gelu" outside ONNX's domain. */
    int since;        /* The first opset that has it. */
    int min_inputs, max_inputs, max_outputs;
    /*
     * Names with spaces between. "axes<13" is gone from opset 13 on, and "allowzero>=14" new.
     * "qk_output=0" is supported only with that value, an integer or a string.
     */
    const char *attributes;
    /* Returns the first output. */
    struct value *(*lower)(struct call *call);
    int variant; /* For a function that serves several rows. */
    /* Inputs, and the outputs of its blocks, may be other than tensors. The function checks. */
    bool takes_containers;
};

/* Gives the row for a node, or NULL. */
typedef const struct op *op_finder(const struct node *node);

/* How messages name a node. */
struct node_text {
    char text[200];
};
struct node_text node_text(const struct graph *graph, const struct block *block, int index);

/* Fails with `invalid_argument` unless the condition holds. The node's name is put in front. */
#define REQUIRE(call, condition, ...) \
    ((condition) ? (void)0 : lower_fail((call)->lowering, STATUS_INVALID_ARGUMENT, __VA_ARGS__))
/*
 * For a rule that ONNX Runtime does not enforce. A model that breaks it is `unsupported`, so that
 * its caller can fall back; a single op is `invalid_argument`.
 */
#define REQUIRE_BY_SPEC(call, condition, ...) \
    ((condition) ? (void)0 : lower_fail((call)->lowering, (call)->off_spec, __VA_ARGS__))
enum status off_spec_status(const struct graph *graph);
#define UNSUPPORTED(call, ...) lower_fail((call)->lowering, STATUS_UNSUPPORTED, __VA_ARGS__)

/* NULL if it is omitted or past the last. */
struct value *call_input(const struct call *call, int index);
/* Does nothing past the node's last output. What nobody reads is never computed. */
void call_output(struct call *call, int index, struct value *value);
/* An axis of a tensor of `rank`, counted from the end if negative. */
int call_axis(const struct call *call, int64_t axis, int rank);

/* ---- Attributes (attribute.c). One of the wrong kind fails. ---- */

struct ints {
    int count;
    const int64_t *items;
};

struct floats {
    int count;
    const double *items;
};

bool attr_given(const struct call *call, const char *name);
/* Fails if it is missing. */
const struct attribute *attr_required(const struct call *call, const char *name);
int64_t attr_int(const struct call *call, const char *name, int64_t otherwise);
/* 0 or 1. */
bool attr_flag(const struct call *call, const char *name, bool otherwise);
double attr_float(const struct call *call, const char *name, double otherwise);
const char *attr_string(const struct call *call, const char *name, const char *otherwise);
/* The position of a string among `choices`, which have spaces between; 0 if it is missing. */
int attr_choice(const struct call *call, const char *name, const char *choices);
/* Empty if missing. */
struct ints attr_ints(const struct call *call, const char *name);
struct floats attr_floats(const struct call *call, const char *name);
/* NULL if missing. */
struct value *attr_tensor(const struct call *call, const char *name);
const struct block *attr_block(const struct call *call, const char *name);

/*
 * ---- Values that decide what is lowered (walk.c) ----
 *
 * If the host does not know the value, planning pauses: the segment so far runs, and the op's
 * function is called again from its top, where the same read then returns at once. So a function
 * must make its reads in the same order each time, and should read before it builds much.
 */

enum {
    MAX_READS = 16,            /* In one call. */
    MAX_READ_ELEMENTS = 65536, /* In one read. */
};

/* The same value, now known. */
struct value *call_read(struct call *call, struct value *value);
/* Of any shape, flattened; empty for NULL. The first takes integers and bools only. */
struct ints call_read_ints(struct call *call, struct value *value);
struct floats call_read_floats(struct call *call, struct value *value);
/* Of one element, at any rank. */
int64_t call_read_int(struct call *call, struct value *value);
double call_read_float(struct call *call, struct value *value);

/*
 * Lowers a branch or a body, with `inputs` in step with the block's, and returns its outputs.
 * Planning may pause inside, so a function calls this once at most, and reads nothing after it.
 */
struct value **call_block(struct call *call, const struct block *block,
                          struct value *const *inputs);

/*
 * Makes a loop: ends the segment, and has the op's function called again with call_resumed()
 * giving `carried` and the value of the integer scalar `signal`. Carried values are hidden from
 * the host, so while their shapes and the signal stay the same, each turn replays one segment.
 * A sequence's items are not hidden. Keep counters among them, on the device.
 */
noreturn void call_repeat(struct call *call, struct value *const *carried, int count,
                          struct value *signal);

struct resumed {
    struct value **carried; /* NULL before the first call_repeat(). */
    int count;
    int64_t signal;
};

struct resumed call_resumed(const struct call *call);
/* Whether the node is in a branch or a body, and so may run more than once in a request. */
bool call_is_nested(const struct call *call);

#endif
