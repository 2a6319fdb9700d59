/* The daemon as a service, with the test in systemd's place. `make test-systemd` has a real one. */
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <tkclient.h>
#include <unistd.h>

#include "queue/progress.h"
#include "server/setup/fallback.h"
#include "server/wire/listener.h"
#include "support/daemon/serving.h"

enum {
    SPARE_FD = 9, /* The highest that sh can name. */
    LONGEST_NOTICE = 1024,
    UNPRIVILEGED_UID = 65534,
};

struct manager {
    struct listener listener;
    const char *notify_path;
    int notices;
};

/* The child ends with the test. */
static pid_t fork_child(void)
{
    pid_t child = fork();
    if (child == 0)
        prctl(PR_SET_PDEATHSIG, SIGKILL);
    else
        ck_assert_int_gt(child, 0);
    return child;
}

/* A datagram socket may hold as few as ten messages, and the daemon would wait at the eleventh. */
static int buffered(int socket)
{
    int ends[2];
    ck_assert_int_eq(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends), 0);
    if (fork_child() == 0) {
        char notice[LONGEST_NOTICE];
        for (ssize_t size; (size = recv(socket, notice, sizeof notice, 0)) > 0;)
            send(ends[1], notice, (size_t)size, 0);
        _exit(1);
    }
    return ends[0];
}

static struct manager manager_open(void)
{
    const char *folder = temporary_folder();
    struct manager manager = {.notify_path = test_format("%s/notify", folder)};
    struct error error;
    ck_assert(listener_open(&manager.listener, test_format("%s/tkd.sock", folder), &error));
    ck_assert_int_eq(dup2(manager.listener.fd, SPARE_FD), SPARE_FD);

    struct sockaddr_un address = {AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", manager.notify_path);
    int notices = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    ck_assert_int_eq(bind(notices, (struct sockaddr *)&address, sizeof address), 0);
    manager.notices = buffered(notices);
    return manager;
}

/* `fault` is for tests/drivers/faulty, or NULL. */
static struct tkd activate(const struct manager *manager, const char *fault, const char *flags)
{
    const char *command = test_format(
        "LISTEN_PID=$$ LISTEN_FDS=1 NOTIFY_SOCKET='%s' MESA_SHADER_CACHE_DIR='%s' %s "
        "exec '%s' --socket /dev/null/unused %s 3<&%d",
        manager->notify_path, shader_cache(), fault ? test_format("DRIVER_FAULT=%s", fault) : "",
        built_path(fault ? "tests/tkd-faulty" : "tkd"), flags, SPARE_FD);
    return (struct tkd){process_start(command), manager->listener.path};
}

static const char *next_notice(const struct manager *manager)
{
    char notice[LONGEST_NOTICE];
    ssize_t size = recv(manager->notices, notice, sizeof notice, 0);
    ck_assert_int_gt(size, 0);
    return test_format("%.*s", (int)size, notice);
}

static const char *await_notice(const struct manager *manager, const char *part)
{
    for (;;) {
        const char *notice = next_notice(manager);
        if (strstr(notice, part))
            return notice;
    }
}

START_TEST(the_manager_hears_of_each_stage)
{
    struct manager manager = manager_open();
    struct tkd tkd = activate(&manager, NULL, "");
    ASSERT_CONTAINS(await_notice(&manager, "READY=1"), "\nSTATUS=Serving on ");
    assert_serving(tkd);
    ASSERT_CONTAINS(await_notice(&manager, "results: 1"), "WATCHDOG=1\n");
    ASSERT_CONTAINS(tkd_log(tkd), test_format("listening on %s\n", tkd.socket));
    kill(tkd.process.pid, SIGTERM);
    await_notice(&manager, "STOPPING=1");
    ck_assert_int_eq(process_wait(tkd.process).status, 0);
}
END_TEST

START_TEST(calls_wait_in_the_socket_for_the_next_daemon)
{
    struct manager manager = manager_open();
    for (int turn = 0; turn < 2; turn++) {
        struct wire *wire = wire_connect(manager.listener.path);
        uint32_t id = send_tiny_op(wire, "");
        struct tkd tkd = activate(&manager, NULL, "");
        assert_tiny_result(wire_wait(wire, id));
        wire_close(wire);
        tkd_stop(tkd);
    }
}
END_TEST

static bool negates(tk_client *client, int32_t number)
{
    tk_request *request = tk_op("Neg");
    tk_input(request, NULL, TK_INT32, 0, NULL, &number);
    tk_reply *reply = tk_call(client, request);
    bool right = tk_reply_status(reply) == TK_OK &&
                 *(const int32_t *)tk_tensor_data(tk_output(reply, 0)) == -number;
    if (!right)
        fprintf(stderr, "call %d: %s\n", number, tk_reply_error(reply));
    tk_reply_free(reply);
    tk_request_free(request);
    return right;
}

/* Each reply wakes this client to send again at the very moment that the daemon lets it go. */
START_TEST(a_client_that_never_pauses_loses_no_call_to_restarts)
{
    enum {
        RESTARTS = 8
    };
    struct manager manager = manager_open();
    pid_t caller = fork_child();
    if (caller == 0) {
        tk_client *client = tk_open(manager.listener.path);
        for (int32_t number = 0; negates(client, number); number++)
            continue;
        _exit(1);
    }
    for (int turn = 0; turn <= RESTARTS; turn++) {
        struct tkd tkd = activate(&manager, NULL, "");
        await_notice(&manager, "READY=1");
        struct wire *wire = wire_connect(tkd.socket);
        while (read_stat(wire, "requests") < 2)
            ck_assert_msg(waitpid(caller, NULL, WNOHANG) == 0, "restart %d lost a call", turn);
        wire_close(wire);
        tkd_stop(tkd);
    }
    kill(caller, SIGKILL);
    ck_assert_int_eq(waitpid(caller, NULL, 0), caller);
}
END_TEST

START_TEST(a_descriptor_that_does_not_listen_is_refused)
{
    struct outcome outcome =
        run_command("LISTEN_PID=$$ LISTEN_FDS=1 exec '%s' --socket /dev/null/unused 3</dev/null",
                    built_path("tkd"));
    ck_assert_int_eq(outcome.status, 1);
    ASSERT_CONTAINS(outcome.err, "one ListenStream= path");
}
END_TEST

static const char *const journal_cases[][2] = {
    {"$(stat -L -c %d:%i /proc/$$/fd/2)", "<3>--nope is not an option"},
    {"1:1", "tkd: error: --nope is not an option"},
};

START_TEST(only_the_journal_gets_priorities)
{
    const char *start = journal_cases[_i][1];
    struct outcome outcome =
        run_command("JOURNAL_STREAM=%s exec '%s' --nope", journal_cases[_i][0], built_path("tkd"));
    ck_assert_msg(strncmp(outcome.err, start, strlen(start)) == 0, "%s", outcome.err);
}
END_TEST

static const char *const faults[][3] = {
    {"hang", "--hang-timeout 10s", "the GPU has hung"},
    {"reset", "", "the GPU was lost"},
};

START_TEST(a_failed_gpu_ends_every_request_and_the_daemon)
{
    struct manager manager = manager_open();
    struct tkd tkd = activate(&manager, faults[_i][0], test_format(HOLDING " %s", faults[_i][1]));
    struct wire *running = wire_connect(tkd.socket), *waiting = wire_connect(tkd.socket);
    uint32_t held = send_tiny_op(waiting, "");
    await_stat(running, "in_flight", 1, 1);
    uint32_t fatal = send_tiny_op(running, "priority: high");
    ASSERT_CONTAINS(await_notice(&manager, "STOPPING=1"), faults[_i][2]);
    ASSERT_ERROR(wire_wait(running, fatal), "unavailable", "");
    ASSERT_ERROR(wire_wait(waiting, held), "unavailable", faults[_i][2]);
    struct outcome outcome = process_wait(tkd.process);
    ck_assert_int_eq(outcome.status, 1);
    ASSERT_CONTAINS(outcome.err, faults[_i][2]);
    wire_close(running);
    wire_close(waiting);
}
END_TEST

START_TEST(a_hung_gpu_starves_the_watchdog_while_pings_are_answered)
{
    enum {
        SILENCE_MS = 3000 /* Several feeds. */
    };
    struct manager manager = manager_open();
    struct tkd tkd = activate(&manager, "hang", "--hang-timeout 0");
    struct wire *wire = wire_connect(tkd.socket);
    send_tiny_op(wire, "");
    await_stat(wire, "in_flight", 1, 1);
    while (poll(&(struct pollfd){manager.notices, POLLIN}, 1, SILENCE_MS) > 0)
        next_notice(&manager);
    reply_result(wire_call(wire, "ping", NULL));
    kill(tkd.process.pid, SIGKILL);
    ck_assert_int_eq(process_wait(tkd.process).status, 128 + SIGKILL);
    wire_close(wire);
}
END_TEST

START_TEST(long_work_feeds_the_watchdog)
{
    struct manager manager = manager_open();
    struct tkd tkd = activate(&manager, NULL, "--drain-timeout 0");
    struct wire *wire = wire_connect(tkd.socket);
    send_endless_work(wire, "");
    await_stat(wire, "dispatches", 1, INT64_MAX);
    char notice[LONGEST_NOTICE];
    while (recv(manager.notices, notice, sizeof notice, MSG_DONTWAIT) > 0)
        continue;
    for (int feed = 0; feed < 3; feed++)
        ASSERT_CONTAINS(next_notice(&manager), "WATCHDOG=1");
    ck_assert_int_eq(read_stat(wire, "in_flight"), 1);
    tkd_stop(tkd);
    wire_close(wire);
}
END_TEST

START_TEST(only_one_and_the_same_step_counts_as_stuck)
{
    static const uint64_t looks[][2] = {{0, 0}, {0, 0},  {1, 0}, {2, 0},
                                        {2, 5}, {2, 10}, {3, 0}, {0, 0}};
    struct progress progress = {0};
    for (size_t i = 0; i < COUNT_OF(looks); i++)
        ck_assert_uint_eq(progress_look(&progress, looks[i][0], 5), looks[i][1]);
}
END_TEST

START_TEST(the_cause_of_a_fallback_follows_the_render_nodes)
{
    const char *folder = temporary_folder();
    ASSERT_CONTAINS(fallback_cause(folder).message, "no render node");
    const char *node = test_format("%s/renderD129", folder);
    write_file(node, "", 0);
    ASSERT_CONTAINS(fallback_cause(folder).message, "no driver");

    ck_assert(chdir(folder) == 0 && chmod(".", 0755) == 0 && chmod(node, 0666) == 0);
    write_file("renderD128", "", 0);
    ck_assert_int_eq(chmod("renderD128", 0), 0);
    uid_t user = geteuid();
    ck_assert(user != 0 || seteuid(UNPRIVILEGED_UID) == 0);
    struct error cause = fallback_cause(".");
    ck_assert_int_eq(seteuid(user), 0);
    ASSERT_CONTAINS(cause.message, "no permission to open ./renderD128");
}
END_TEST

START_TEST(software_is_announced_and_can_be_forbidden)
{
    struct manager manager = manager_open();
    struct tkd usual = activate(&manager, NULL, "");
    bool software = strstr(await_notice(&manager, "READY=1"), "SOFTWARE");
    ck_assert_int_eq(strstr(tkd_log(usual), "warning: NO GPU IS IN USE") != NULL, software);
    tkd_stop(usual);

    const char *flags = software ? "--require-gpu" : "--require-gpu --device llvmpipe";
    struct outcome outcome = process_wait(activate(&manager, NULL, flags).process);
    ck_assert_int_eq(outcome.status, 1);
    ASSERT_CONTAINS(outcome.err, "--require-gpu forbids the software renderer");
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("service");
    TCase *manager = suite_add_case(suite, "manager");
    tcase_add_test(manager, the_manager_hears_of_each_stage);
    tcase_add_test(manager, calls_wait_in_the_socket_for_the_next_daemon);
    tcase_add_test(manager, a_client_that_never_pauses_loses_no_call_to_restarts);
    tcase_add_test(manager, a_descriptor_that_does_not_listen_is_refused);
    ADD_TABLE_TEST(manager, only_the_journal_gets_priorities, journal_cases);
    TCase *health = suite_add_case(suite, "health");
    ADD_TABLE_TEST(health, a_failed_gpu_ends_every_request_and_the_daemon, faults);
    tcase_add_test(health, a_hung_gpu_starves_the_watchdog_while_pings_are_answered);
    tcase_add_test(health, long_work_feeds_the_watchdog);
    tcase_add_test(health, only_one_and_the_same_step_counts_as_stuck);
    TCase *software = suite_add_case(suite, "software");
    tcase_add_test(software, the_cause_of_a_fallback_follows_the_render_nodes);
    tcase_add_test(software, software_is_announced_and_can_be_forbidden);
    return suite;
}
