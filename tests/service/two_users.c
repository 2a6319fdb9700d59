/* Two users of the system's daemon. Runs as root, in the sandbox of `make test-systemd`. */
#include <pwd.h>
#include <unistd.h>

#include <grp.h>

#include "support/daemon/serving.h"

#define SECRET 1234.5

static struct wire *owner, *other;

static struct wire *connect_as(const char *name)
{
    const struct passwd *user = getpwnam(name);
    ck_assert(user && initgroups(name, user->pw_gid) == 0 && seteuid(user->pw_uid) == 0);
    struct wire *wire = wire_connect("/run/tkd/tkd.sock");
    ck_assert_int_eq(seteuid(0), 0);
    return wire;
}

static void connect_both(void)
{
    owner = connect_as("member1");
    other = connect_as("member2");
}

static void close_both(void)
{
    wire_close(owner);
    wire_close(other);
}

static struct bytes adding(const char *addend)
{
    return adder_model("[1]", tensor_literal(addend));
}

static struct reply infer(struct wire *wire, const char *model)
{
    return wire_call(wire, "infer", "{model: %s, inputs: {x: %t}}", model, tensor_literal("[1.0]"));
}

static void assert_adds_one(const char *model)
{
    ASSERT_TENSOR_EQ(reply_output(infer(owner, model), "y"), tensor_literal("[2.0]"));
}

START_TEST(a_named_model_is_its_owners_to_change)
{
    reply_result(wire_call(owner, "model.load", "{name: mine, data: %b}", adding("[1.0]")));
    ASSERT_ERROR(wire_call(other, "model.load", "{name: mine, data: %b}", adding("[5.0]")),
                 "permission_denied", "mine");
    ASSERT_ERROR(wire_call(other, "model.unload", "{model: mine}"), "permission_denied", "mine");
    ASSERT_ERROR(wire_call(other, "reload", NULL), "permission_denied", "reload");
    ASSERT_ERROR(wire_call(other, "tune", "{scan: shared, remember: true}"), "permission_denied",
                 "tune");
    assert_adds_one("mine");
    reply_result(wire_call(owner, "model.unload", "{model: mine}"));
}
END_TEST

START_TEST(a_private_model_is_not_there_for_the_other)
{
    const char *model = wire_load(owner, adding("[1.0]"));
    ASSERT_ERROR(infer(other, model), "not_found", "");
    ASSERT_ERROR(wire_call(other, "model.unload", "{model: %s}", model), "not_found", "");
    ASSERT_ERROR(wire_call(other, "model.load", "{name: %s, data: %b}", model, adding("[5.0]")),
                 "invalid_argument", "");
    static const char *const listings[] = {"model.list", "stats"};
    for (size_t i = 0; i < COUNT_OF(listings); i++) {
        ASSERT_CONTAINS(value_printed(reply_result(wire_call(owner, listings[i], NULL))), model);
        ck_assert(!strstr(value_printed(reply_result(wire_call(other, listings[i], NULL))), model));
    }
    assert_adds_one(model);
}
END_TEST

START_TEST(nor_is_a_resident_tensor)
{
    struct tensor secret = tensor_filled(DTYPE_FLOAT32, SHAPE(4), SECRET);
    struct reply kept = wire_call(owner, "op", "{op: Abs, inputs: [%t], keep: true}", secret);
    int64_t id = value_integer(reply_result(kept), "outputs.0.resident");
    const char *fetch = "{op: Identity, inputs: [{resident: %l}]}";
    ASSERT_ERROR(wire_call(other, "op", fetch, id), "not_found", "");
    ASSERT_ERROR(wire_call(other, "tensor.free", "{resident: %l}", id), "not_found", "");
    ASSERT_TENSOR_EQ(reply_output(wire_call(owner, "op", fetch, id), "0"), secret);
}
END_TEST

START_TEST(a_request_is_its_senders_to_cancel)
{
    uint32_t id = send_endless_work(owner, "");
    await_stat(other, "in_flight", 1, 1);
    reply_result(wire_call(other, "cancel", "{id: %l}", (int64_t)id));
    ck_assert_int_eq(read_stat(other, "in_flight"), 1);
    reply_result(wire_call(owner, "cancel", "{id: %l}", (int64_t)id));
    ASSERT_ERROR(wire_wait(owner, id), "cancelled", "");
}
END_TEST

static struct tensor zeros(int64_t rows, int64_t columns)
{
    return tensor_filled(DTYPE_FLOAT32, SHAPE(rows, columns), 0);
}

static void leave_secrets(int64_t side)
{
    struct tensor secret = tensor_filled(DTYPE_FLOAT32, SHAPE(side, side), SECRET);
    ASSERT_TENSOR_EQ(reply_output(WIRE_OP(owner, "Max", NULL, secret, secret), "0"), secret);
}

static const int64_t sides[] = {3, 64, 700};

/* No input reaches these outputs, so a kernel could be tempted to leave them as it found them. */
START_TEST(reused_memory_shows_nothing)
{
    int64_t side = sides[_i];
    struct tensor no_ids = tensor_filled(DTYPE_INT32, SHAPE(0), 0);
    struct tensor dropped_id = tensor_filled(DTYPE_INT32, SHAPE(1), -1);
    const char *segments = test_format("{num_segments: %d}", (int)side);
    const struct {
        const char *op, *attrs;
        size_t count;
        struct tensor inputs[2];
    } probes[] = {
        {"MatMul", NULL, 2, {zeros(side, 0), zeros(0, side)}},
        {"pad", test_format("{paddings: [[0, %d], [0, 0]]}", (int)side), 1, {zeros(0, side)}},
        {"unsorted_segment_sum", segments, 2, {zeros(0, side), no_ids}},
        {"unsorted_segment_sum", segments, 2, {zeros(1, side), dropped_id}},
        {"cumsum", "{exclusive: true}", 1, {zeros(side, side)}},
        {"Trilu", NULL, 1, {zeros(side, side)}},
    };
    for (size_t i = 0; i < COUNT_OF(probes); i++) {
        leave_secrets(side);
        struct reply reply =
            wire_op(other, probes[i].op, probes[i].attrs, probes[i].inputs, probes[i].count);
        ASSERT_TENSOR_EQ(reply_output(reply, "0"), zeros(side, side));
    }
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("two_users");
    TCase *all = suite_add_case(suite, "all");
    tcase_add_checked_fixture(all, connect_both, close_both);
    tcase_add_test(all, a_named_model_is_its_owners_to_change);
    tcase_add_test(all, a_private_model_is_not_there_for_the_other);
    tcase_add_test(all, nor_is_a_resident_tensor);
    tcase_add_test(all, a_request_is_its_senders_to_cancel);
    ADD_TABLE_TEST(all, reused_memory_shows_nothing, sides);
    return suite;
}
