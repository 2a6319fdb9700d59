#include "support/daemon/tkd.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    POLL_MICROSECONDS = 5000,
    LONGEST_QUOTED_LOG = 16000,
};

struct tkd shared_tkd;
struct wire *shared_wire;

static bool has_exited(struct process process)
{
    siginfo_t info = {0};
    waitid(P_PID, (id_t)process.pid, &info, WEXITED | WNOHANG | WNOWAIT);
    return info.si_pid != 0;
}

/* Both settings are shell text. A test's own flags come later, and so prevail. */
static const char *daemon_command(void)
{
    const char *daemon = getenv("TKD_TEST_DAEMON"), *flags = getenv("TKD_TEST_FLAGS");
    return test_format("%s %s", daemon && *daemon ? daemon : test_format("'%s'", built_path("tkd")),
                       flags ? flags : "");
}

const char *shader_cache(void)
{
    const char *folder = getenv("TKD_TEST_SHADER_CACHE");
    return folder && *folder ? folder : built_path("shader-cache");
}

struct tkd tkd_start_at(const char *socket_path, const char *flags)
{
    const char *command = test_format("MESA_SHADER_CACHE_DIR='%s' exec %s --socket '%s' %s",
                                      shader_cache(), daemon_command(), socket_path, flags);
    struct tkd tkd = {process_start(command), socket_path};
    int probe;
    while ((probe = connect_socket(socket_path)) < 0) {
        if (has_exited(tkd.process))
            ck_abort_msg("tkd did not start: %.*s", LONGEST_QUOTED_LOG, tkd_log(tkd));
        usleep(POLL_MICROSECONDS);
    }
    close(probe);
    struct wire *wire = wire_connect(socket_path);
    wire_send(wire, "info", NULL);
    ck_assert_msg(!wire_ended(wire), "tkd did not start: %.*s", LONGEST_QUOTED_LOG, tkd_log(tkd));
    wire_close(wire);
    return tkd;
}

struct tkd tkd_start(const char *flags)
{
    return tkd_start_at(test_format("%s/tkd.sock", temporary_folder()), flags);
}

void tkd_freeze(struct tkd tkd)
{
    kill(tkd.process.pid, SIGSTOP);
    ck_assert_int_eq(waitpid(tkd.process.pid, NULL, WUNTRACED), tkd.process.pid);
}

const char *tkd_log(struct tkd tkd)
{
    return read_file(tkd.process.err_path, NULL);
}

/* Returns what went wrong in the daemon's life, or NULL. */
static const char *terminate(struct tkd tkd)
{
    kill(tkd.process.pid, SIGTERM);
    struct outcome outcome = process_wait(tkd.process);
    if (outcome.status == 0 && !strstr(outcome.err, "Sanitizer"))
        return NULL;
    return test_format("tkd ended with status %d:\n%.*s", outcome.status, LONGEST_QUOTED_LOG,
                       outcome.err);
}

void tkd_stop(struct tkd tkd)
{
    const char *trouble = terminate(tkd);
    ck_assert_msg(!trouble, "%s", trouble);
}

static void start_shared(void)
{
    shared_tkd = tkd_start("");
}

static void start_shared_baseline(void)
{
    shared_tkd = tkd_start("--baseline");
}

static void stop_shared(void)
{
    const char *trouble = terminate(shared_tkd);
    if (trouble)
        suite_fail(trouble);
}

static void connect_shared(void)
{
    shared_wire = wire_connect(shared_tkd.socket);
}

static void close_shared(void)
{
    wire_close(shared_wire);
}

TCase *suite_add_daemon_case(Suite *suite, const char *name, bool baseline)
{
    TCase *tcase = suite_add_case(suite, name);
    tcase_add_unchecked_fixture(tcase, baseline ? start_shared_baseline : start_shared,
                                stop_shared);
    tcase_add_checked_fixture(tcase, connect_shared, close_shared);
    return tcase;
}

void suite_add_both_ways(Suite *suite, void (*add_tests)(TCase *))
{
    add_tests(suite_add_daemon_case(suite, "full", false));
    add_tests(suite_add_daemon_case(suite, "baseline", true));
}
