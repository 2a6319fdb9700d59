/* Starting and stopping. */
#include <signal.h>
#include <unistd.h>

#include "support/daemon/serving.h"

static struct outcome run_tkd(const char *socket_path, const char *flags)
{
    return run_command("exec '%s' --socket '%s' %s", built_path("tkd"), socket_path, flags);
}

static const char *new_path(const char *name)
{
    return test_format("%s/%s", temporary_folder(), name);
}

static const char *const bad_flags[][2] = {
    {"--nope", "--nope is not an option"},
    {"stray", "stray is not an option"},
    {"--models", "--models needs a value"},
    {"--max-batch 0", "a whole number above 0"},
    {"--max-batch 1.5", "a whole number above 0"},
    {"--max-batch 5000", "at most 4096"},
    {"--max-message 12Q", "not \"12Q\""},
    {"--device-memory -1G", "a size above 0"},
    {"--batch-delay 5", "such as 500us"},
    {"--models /dev/null/models", "cannot read the models folder"},
    {"--device 'no such card'", "no such card"},
};

START_TEST(a_bad_flag_is_named)
{
    const char *path = new_path("tkd.sock");
    struct outcome outcome = run_tkd(path, bad_flags[_i][0]);
    ck_assert(outcome.status == 1 || outcome.status == 2);
    ASSERT_CONTAINS(outcome.err, bad_flags[_i][1]);
    ck_assert_int_ne(access(path, F_OK), 0);
}
END_TEST

START_TEST(help_and_version_go_to_standard_output)
{
    ASSERT_CONTAINS(run_tkd(new_path("tkd.sock"), "--help").out, "--max-batch N");
    ck_assert_str_eq(run_tkd(new_path("tkd.sock"), "--version").out, "tkd " TKD_VERSION "\n");
}
END_TEST

START_TEST(a_live_socket_is_refused_and_a_stale_one_replaced)
{
    struct tkd first = tkd_start_at(new_path("new-folder/tkd.sock"), "");
    struct outcome second = run_tkd(first.socket, "");
    ck_assert_int_eq(second.status, 1);
    ASSERT_CONTAINS(second.err, "already listening");
    assert_serving(first);

    kill(first.process.pid, SIGKILL);
    process_wait(first.process);
    ck_assert_int_eq(access(first.socket, F_OK), 0);
    struct tkd third = tkd_start_at(first.socket, "");
    assert_serving(third);
    tkd_stop(third);
    ck_assert_int_ne(access(first.socket, F_OK), 0);
}
END_TEST

START_TEST(another_kind_of_file_is_left_alone)
{
    const char *path = new_path("notes");
    write_file(path, "mine", 4);
    ASSERT_CONTAINS(run_tkd(path, "").err, "not a socket");
    ck_assert_str_eq(read_file(path, NULL), "mine");
    ASSERT_CONTAINS(run_tkd(new_path(test_format("%0108d", 0)), "").err, "too long");
}
END_TEST

START_TEST(sigterm_finishes_what_was_accepted)
{
    struct tkd tkd = tkd_start("--batch-delay 300ms --drain-timeout 200s");
    struct wire *busy = wire_connect(tkd.socket), *idle = wire_connect(tkd.socket);
    for (int i = 0; i < 20; i++)
        send_tiny_op(busy, "");
    tkd_stop(tkd);
    for (int i = 0; i < 20; i++)
        assert_tiny_result(wire_receive(busy));
    ck_assert(wire_ended(busy) && wire_ended(idle));
    wire_close(busy);
    wire_close(idle);
}
END_TEST

START_TEST(a_stopping_daemon_takes_no_more_and_a_second_signal_ends_it)
{
    struct tkd tkd = tkd_start(HOLDING " --drain-timeout 1000s");
    struct wire *busy = wire_connect(tkd.socket), *idle = wire_connect(tkd.socket);
    uint32_t held = send_tiny_op(busy, "");
    kill(tkd.process.pid, SIGTERM);
    ck_assert(wire_ended(idle));
    ck_assert_int_lt(connect_socket(tkd.socket), 0);
    ASSERT_ERROR(wire_wait(busy, send_tiny_op(busy, "")), "unavailable", "stopping");
    tkd_stop(tkd);
    ASSERT_ERROR(wire_wait(busy, held), "unavailable", "stopped");
    wire_close(busy);
    wire_close(idle);
}
END_TEST

START_TEST(neither_long_work_nor_a_deaf_client_holds_up_the_exit)
{
    struct tkd tkd = tkd_start("--drain-timeout 100ms");
    struct wire *busy = wire_connect(tkd.socket), *deaf = wire_connect(tkd.socket);
    wire_send(deaf, "op", "{op: Neg, inputs: [%t]}",
              tensor_filled(DTYPE_FLOAT32, SHAPE(1 << 22), 1));
    await_stat(busy, "requests", 1, 1);
    int64_t dispatches = read_stat(busy, "dispatches");
    uint32_t endless = send_endless_work(busy, "");
    await_stat(busy, "dispatches", dispatches + 4, INT64_MAX);
    tkd_stop(tkd);
    ASSERT_ERROR(wire_wait(busy, endless), "unavailable", "stopped");
    wire_close(busy);
    wire_close(deaf);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("server_life");
    TCase *starting = suite_add_case(suite, "starting");
    ADD_TABLE_TEST(starting, a_bad_flag_is_named, bad_flags);
    tcase_add_test(starting, help_and_version_go_to_standard_output);
    tcase_add_test(starting, a_live_socket_is_refused_and_a_stale_one_replaced);
    tcase_add_test(starting, another_kind_of_file_is_left_alone);
    TCase *stopping = suite_add_case(suite, "stopping");
    tcase_add_test(stopping, sigterm_finishes_what_was_accepted);
    tcase_add_test(stopping, a_stopping_daemon_takes_no_more_and_a_second_signal_ends_it);
    tcase_add_test(stopping, neither_long_work_nor_a_deaf_client_holds_up_the_exit);
    return suite;
}
