/* Shared memory, resident tensors, budgets and back-pressure. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "proto/util/size.h"
#include "support/daemon/serving.h"

enum {
    SHM_BYTES = 8192
};

#define SHARED_INPUT "{op: Neg, inputs: [{dtype: float32, shape: [3], shm: 1, offset: 101}]"

static int make_memfd(size_t size, int seals)
{
    int fd = memfd_create("test", MFD_ALLOW_SEALING | MFD_CLOEXEC);
    ck_assert_int_eq(ftruncate(fd, (off_t)size), 0);
    ck_assert_int_eq(fcntl(fd, F_ADD_SEALS, seals), 0);
    return fd;
}

static struct reply call_with_descriptor(struct wire *wire, const char *method, int id, int fd)
{
    struct bytes request = value_pack(value_parse("[0, 999, %s, [{shm: %d}]]", method, id));
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof fd)] = {0};
    struct msghdr message = {.msg_iov = &(struct iovec){(void *)request.data, request.size},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    *CMSG_FIRSTHDR(&message) = (struct cmsghdr){CMSG_LEN(sizeof fd), SOL_SOCKET, SCM_RIGHTS};
    memcpy(CMSG_DATA(CMSG_FIRSTHDR(&message)), &fd, sizeof fd);
    ck_assert_int_eq(sendmsg(wire_fd(wire), &message, MSG_NOSIGNAL), request.size);
    return wire_wait(wire, 999);
}

static struct reply register_shm(struct wire *wire, int id, int fd)
{
    return call_with_descriptor(wire, "shm.register", id, fd);
}

/* Registers memory as 1, with [1, 2, 3] where SHARED_INPUT says. */
static int share_input(struct wire *wire)
{
    int fd = make_memfd(SHM_BYTES, F_SEAL_SHRINK);
    ck_assert_int_eq(pwrite(fd, (float[]){1, 2, 3}, 12, 101), 12);
    ASSERT_VALUE(reply_result(register_shm(wire, 1, fd)), "size", "%d", SHM_BYTES);
    return fd;
}

static void assert_negated_at(int fd, off_t offset)
{
    struct tensor found = tensor_filled(DTYPE_FLOAT32, SHAPE(4), 9);
    ck_assert_int_eq(pread(fd, (void *)found.data, 16, offset), 16);
    ASSERT_TENSOR_EQ(found, tensor_literal("[-1, -2, -3, 0]"));
}

START_TEST(outputs_go_to_the_room_if_they_fit)
{
    int fd = share_input(shared_wire);
    struct reply reply =
        wire_call(shared_wire, "op", SHARED_INPUT ", room: {shm: 1, offset: 4096, size: 12}}");
    ASSERT_VALUE(reply_result(reply), "outputs",
                 "[{dtype: float32, shape: [3], shm: 1, offset: 4096}]");
    assert_negated_at(fd, 4096);
    assert_tiny_result(wire_call(shared_wire, "op", SHARED_INPUT ", room: {shm: 1, size: 11}}"));
    close(fd);
}
END_TEST

static const char *const bad_ranges[][3] = {
    {"{op: Neg, inputs: [{dtype: int8, shape: [1], shm: 2}]}", "not_found", "shared memory 2"},
    {"{op: Neg, inputs: [{dtype: int8, shape: [8193], shm: 1}]}", "invalid_argument", "has 8192"},
    {"{op: Neg, inputs: [{dtype: int8, shape: [2], shm: 1, offset: 8191}]}", "invalid_argument",
     "offset 8191"},
    {"{op: Neg, inputs: [{dtype: int8, shape: [2], shm: 1, offset: 9223372036854775807}]}",
     "invalid_argument", "do not fit"},
    {SHARED_INPUT ", room: {shm: 1, offset: 8000, size: 193}}", "invalid_argument", "do not fit"},
    {SHARED_INPUT ", room: {shm: 1, size: 102}}", "invalid_argument", "overlaps"},
    {SHARED_INPUT ", room: {shm: 1}}", "invalid_argument", "size is missing"},
};

START_TEST(a_range_must_lie_in_registered_memory)
{
    close(share_input(shared_wire));
    ASSERT_ERROR(wire_call(shared_wire, "op", bad_ranges[_i][0]), bad_ranges[_i][1],
                 bad_ranges[_i][2]);
}
END_TEST

START_TEST(only_a_sealed_memfd_can_be_registered)
{
    const char *path = test_format("%s/plain", temporary_folder());
    write_file(path, "data", 4);
    const struct {
        int fd;
        const char *part;
    } files[] = {
        {open(path, O_RDWR | O_CLOEXEC), "F_SEAL_SHRINK"},
        {make_memfd(SHM_BYTES, F_SEAL_GROW), "F_SEAL_SHRINK"},
        {make_memfd(0, F_SEAL_SHRINK), "empty"},
        {make_memfd(SHM_BYTES, F_SEAL_SHRINK | F_SEAL_WRITE), "writing"},
    };
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        ASSERT_ERROR(register_shm(shared_wire, 1, files[i].fd), "invalid_argument", files[i].part);
        close(files[i].fd);
    }
    ASSERT_ERROR(wire_call(shared_wire, "shm.register", "{shm: 1}"), "invalid_argument",
                 "no descriptor");
    int fd = share_input(shared_wire), huge = make_memfd((size_t)1 << 50U, F_SEAL_SHRINK);
    ASSERT_ERROR(register_shm(shared_wire, 1, fd), "invalid_argument", "already");
    ASSERT_ERROR(register_shm(shared_wire, 2, huge), "too_large", "--shm-memory");
    close(fd);
    close(huge);
}
END_TEST

static long count_descriptors(struct tkd tkd)
{
    return strtol(run_command("ls /proc/%d/fd | wc -l", tkd.process.pid).out, NULL, 10);
}

START_TEST(unclaimed_descriptors_do_not_pile_up)
{
    await_stat(shared_wire, "connections", 1, 1);
    long before = count_descriptors(shared_tkd);
    struct wire *wire = wire_connect(shared_tkd.socket);
    int fd = make_memfd(SHM_BYTES, F_SEAL_SHRINK);
    for (int i = 0; i < 100; i++)
        ASSERT_ERROR(call_with_descriptor(wire, "shm.unregister", 1, fd), "not_found", "1");
    ck_assert_int_eq(count_descriptors(shared_tkd), before + 1);
    wire_close(wire);
    close(fd);
    await_stat(shared_wire, "connections", 1, 1);
    ck_assert_int_eq(count_descriptors(shared_tkd), before);
}
END_TEST

START_TEST(a_stray_descriptor_is_not_taken_for_the_next_requests)
{
    int stray = make_memfd(1, F_SEAL_SHRINK);
    ASSERT_ERROR(call_with_descriptor(shared_wire, "shm.regster", 1, stray), "not_found", "method");
    close(share_input(shared_wire));
    assert_tiny_result(wire_call(shared_wire, "op", SHARED_INPUT "}"));
    close(stray);
}
END_TEST

START_TEST(detaching_or_shrinking_mid_request_harms_nothing)
{
    struct tkd tkd = tkd_start(HOLDING " --max-batch 2");
    struct wire *wire = wire_connect(tkd.socket);
    int fd = share_input(wire);
    uint32_t held = wire_send(wire, "op", SHARED_INPUT ", room: {shm: 1, offset: 4096, size: 64}}");
    reply_result(wire_call(wire, "shm.unregister", "{shm: 1}"));
    ASSERT_ERROR(wire_call(wire, "op", SHARED_INPUT "}"), "not_found", "shared memory 1");
    ck_assert(ftruncate(fd, 0) != 0 && errno == EPERM);
    ck_assert_int_eq(fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 4096, 4096), 0);
    ck_assert_int_eq(read_stat(wire, "shm_bytes"), SHM_BYTES);
    assert_tiny_result(wire_wait(wire, send_tiny_op(wire, ""))); /* It fills the batch. */
    reply_result(wire_wait(wire, held));
    assert_negated_at(fd, 4096);
    ck_assert_int_eq(read_stat(wire, "shm_bytes"), 0);
    close(fd);
    wire_close(wire);
    tkd_stop(tkd);
}
END_TEST

static msgpack_object keep(struct wire *wire, msgpack_object input)
{
    struct reply reply = wire_call(wire, "op", "{op: Neg, inputs: [%v], keep: true}", input);
    return value_at(reply_result(reply), "outputs.0");
}

START_TEST(resident_tensors_chain_and_belong_to_their_connection)
{
    struct wire *wire = wire_connect(shared_tkd.socket);
    msgpack_object first = keep(wire, value_from_tensor(tensor_literal("[1, 2, 3]")));
    ASSERT_VALUE(first, "", "{dtype: float32, shape: [3], resident: 1}");
    keep(wire, first);
    const char *model = wire_load(wire, adder_model("[3]", tensor_literal("[10]")));
    reply_result(
        wire_call(wire, "infer", "{model: %s, inputs: {x: {resident: 2}}, keep: [y]}", model));
    ASSERT_ERROR(wire_call(shared_wire, "op", "{op: Neg, inputs: [%v]}", first), "not_found",
                 "resident tensor 1");
    ASSERT_ERROR(
        wire_call(wire, "op", "{op: Neg, inputs: [{dtype: int32, shape: [3], resident: 1}]}"),
        "invalid_argument", "is float32 [3], not int32 [3]");
    ASSERT_ERROR(wire_call(wire, "tensor.free", "{resident: [3, 4]}"), "not_found", "4");

    uint32_t fetch = wire_send(wire, "op", "{op: Identity, inputs: [{resident: 3}]}");
    reply_result(wire_call(wire, "tensor.free", "{resident: [2, 3]}"));
    ASSERT_TENSOR_EQ(reply_output(wire_wait(wire, fetch), "0"), tensor_literal("[11, 12, 13]"));
    ASSERT_ERROR(wire_call(wire, "tensor.free", "{resident: 3}"), "not_found", "3");
    ck_assert_int_gt(read_stat(shared_wire, "resident_bytes"), 0);
    wire_close(wire);
    await_stat(shared_wire, "resident_bytes", 0, 0);
}
END_TEST

static struct tensor mebibytes(int64_t count)
{
    return tensor_random(DTYPE_FLOAT32, SHAPE(count * (int64_t)MIB / 4), -1, 1);
}

START_TEST(residents_and_models_have_budgets)
{
    struct tkd tkd = tkd_start("--resident-memory 7M --model-memory 7M");
    struct wire *wire = wire_connect(tkd.socket);
    msgpack_object input = value_from_tensor(mebibytes(2));
    keep(wire, input);
    ASSERT_ERROR(wire_call(wire, "op", "{op: Neg, inputs: [%v], keep: true}", input), "overloaded",
                 "--resident-memory");
    reply_result(wire_call(wire, "tensor.free", "{resident: 1}"));
    keep(wire, input);
    wire_load(wire, adder_model("[n]", mebibytes(2)));
    ASSERT_ERROR(wire_call(wire, "model.load", "{data: %b}", adder_model("[n]", mebibytes(2))),
                 "overloaded", "--model-memory");
    wire_close(wire);
    tkd_stop(tkd);
}
END_TEST

static uint32_t send_identity(struct wire *wire, struct tensor x)
{
    return wire_send(wire, "op", "{op: Identity, inputs: [%t]}", x);
}

START_TEST(a_message_past_the_budget_is_refused_and_the_connection_lives)
{
    struct tkd tkd = tkd_start(HOLDING " --request-memory 16M");
    struct wire *hog = wire_connect(tkd.socket), *wire = wire_connect(tkd.socket);
    ASSERT_ERROR(wire_wait(wire, send_identity(wire, mebibytes(9))), "too_large", "a connection");
    send_identity(hog, mebibytes(7));
    await_stat(wire, "in_flight", 1, 1);
    ASSERT_ERROR(wire_wait(wire, send_identity(wire, mebibytes(6))), "overloaded", "a user");
    assert_tiny_result(wire_wait(wire, send_tiny_op(wire, "priority: high")));
    wire_close(hog);
    wire_close(wire);
    tkd_stop(tkd);
}
END_TEST

START_TEST(a_connection_with_many_requests_is_slowed_not_refused)
{
    struct tkd tkd = tkd_start("--max-in-flight 4");
    struct wire *wire = wire_connect(tkd.socket);
    for (int i = 0; i < 500; i++)
        send_tiny_op(wire, "");
    for (int i = 0; i < 500; i++)
        assert_tiny_result(wire_receive(wire));
    ck_assert_int_le(read_stat(wire, "batch_size.max"), 4);
    wire_close(wire);
    tkd_stop(tkd);
}
END_TEST

START_TEST(a_client_that_never_reads_stalls_only_itself)
{
    struct tkd tkd = tkd_start("--max-backlog 2M --max-batch 1");
    struct wire *deaf = wire_connect(tkd.socket), *wire = wire_connect(tkd.socket);
    struct tensor weight = mebibytes(1);
    const char *model = wire_load(deaf, adder_model("[n]", weight));
    msgpack_object arguments[200];
    for (size_t i = 0; i < COUNT_OF(arguments); i++)
        arguments[i] = value_parse("{model: %s, inputs: {x: %t}}", model, tensor_literal("[0]"));
    send_together(deaf, 100, "infer", arguments, COUNT_OF(arguments));
    /* The requests take under 1 MiB. The second reply stalls them, so a third may not come. */
    await_stat(wire, "request_bytes", 5 * MIB / 2, INT64_MAX);
    for (int i = 0; i < 200; i++)
        assert_tiny_result(wire_wait(wire, send_tiny_op(wire, "priority: low")));
    ck_assert_int_lt(read_stat(wire, "request_bytes"), 100 * MIB);
    for (size_t i = 0; i < COUNT_OF(arguments); i++)
        ck_assert_mem_eq(reply_output(wire_receive(deaf), "y").data, weight.data, 64);
    wire_close(deaf);
    wire_close(wire);
    tkd_stop(tkd);
}
END_TEST

START_TEST(a_flood_of_unread_calls_is_no_longer_read)
{
    struct tkd tkd = tkd_start("--max-backlog 1M");
    struct wire *deaf = wire_connect(tkd.socket), *wire = wire_connect(tkd.socket);
    struct bytes call = value_pack(value_parse("[0, 1, info, []]"));
    /* The socket fills twice only if the daemon, which answers in between, has stopped reading. */
    for (int refusals = 0; refusals < 2;) {
        refusals = send(wire_fd(deaf), call.data, call.size, MSG_DONTWAIT) < 0 ? refusals + 1 : 0;
        if (refusals)
            ck_assert_int_lt(read_stat(wire, "request_bytes"), 2 * MIB);
    }
    assert_serving(tkd);
    wire_close(deaf);
    await_stat(wire, "request_bytes", 0, 8 * KIB);
    wire_close(wire);
    tkd_stop(tkd);
}
END_TEST

START_TEST(a_dripping_client_is_cut_off_and_its_claim_not_believed)
{
    struct tkd tkd = tkd_start("--receive-timeout 200ms");
    struct wire *dripper = wire_connect(tkd.socket), *wire = wire_connect(tkd.socket);
    static const char start[100000] = "\x94\x00\x07\xa2op\xc6\x10\x00\x00\x00";
    ck_assert(wire_write(dripper, start, sizeof start));
    assert_serving(tkd);
    ck_assert_int_lt(read_stat(wire, "request_bytes"), MIB);
    ASSERT_ERROR(wire_wait(dripper, 7), "deadline_exceeded", "--receive-timeout");
    ck_assert(wire_ended(dripper));
    wire_close(dripper);
    wire_close(wire);
    tkd_stop(tkd);
}
END_TEST

START_TEST(one_user_cannot_take_every_connection)
{
    struct tkd tkd = tkd_start("--max-connections 4");
    struct wire *wires[4] = {wire_connect(tkd.socket)};
    await_stat(wires[0], "connections", 1, 1);
    for (int i = 1; i < 4; i++)
        wires[i] = wire_connect(tkd.socket);
    ck_assert(wire_ended(wires[3]));
    ck_assert_int_eq(read_stat(wires[2], "connections"), 3);
    for (int i = 0; i < 4; i++)
        wire_close(wires[i]);
    tkd_stop(tkd);
}
END_TEST

START_TEST(connections_leave_descriptors_for_other_uses)
{
    struct tkd tkd = {.socket = test_format("%s/tkd.sock", temporary_folder())};
    tkd.process = process_start(
        test_format("ulimit -n 128; exec '%s' --socket '%s'", built_path("tkd"), tkd.socket));
    int crowd[150];
    while ((crowd[0] = connect_socket(tkd.socket)) < 0)
        usleep(5000);
    struct wire *first = wire_connect(tkd.socket);
    for (size_t i = 1; i < COUNT_OF(crowd); i++)
        crowd[i] = connect_socket(tkd.socket);
    struct wire *last = wire_connect(tkd.socket);
    ck_assert(wire_ended(last));
    ASSERT_VALUE(reply_result(wire_call(first, "info", NULL)), "limits.max_connections", "64");
    close(share_input(first));
    assert_tiny_result(wire_call(first, "op", SHARED_INPUT "}"));
    for (size_t i = 0; i < COUNT_OF(crowd); i++)
        close(crowd[i]);
    wire_close(first);
    wire_close(last);
    tkd_stop(tkd);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("server_memory");
    TCase *places = suite_add_daemon_case(suite, "places", false);
    tcase_add_test(places, outputs_go_to_the_room_if_they_fit);
    ADD_TABLE_TEST(places, a_range_must_lie_in_registered_memory, bad_ranges);
    tcase_add_test(places, only_a_sealed_memfd_can_be_registered);
    tcase_add_test(places, unclaimed_descriptors_do_not_pile_up);
    tcase_add_test(places, a_stray_descriptor_is_not_taken_for_the_next_requests);
    tcase_add_test(places, resident_tensors_chain_and_belong_to_their_connection);
    TCase *budgets = suite_add_case(suite, "budgets");
    tcase_add_test(budgets, detaching_or_shrinking_mid_request_harms_nothing);
    tcase_add_test(budgets, residents_and_models_have_budgets);
    tcase_add_test(budgets, a_message_past_the_budget_is_refused_and_the_connection_lives);
    tcase_add_test(budgets, a_connection_with_many_requests_is_slowed_not_refused);
    tcase_add_test(budgets, a_client_that_never_reads_stalls_only_itself);
    tcase_add_test(budgets, a_flood_of_unread_calls_is_no_longer_read);
    tcase_add_test(budgets, a_dripping_client_is_cut_off_and_its_claim_not_believed);
    tcase_add_test(budgets, one_user_cannot_take_every_connection);
    tcase_add_test(budgets, connections_leave_descriptors_for_other_uses);
    return suite;
}
