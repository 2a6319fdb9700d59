/*
 * Keeps a daemon busy from many client processes, which are killed at random and replaced, and
 * compares its memory and descriptors afterwards with those that it had once it was warm.
 */
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "bench/measure.h"
#include "proto/util/clock.h"
#include "proto/util/size.h"
#include "soak/traffic.h"
#include "support/daemon/serving.h"
#include "support/random.h"

enum {
    PROCESS_CONNECTIONS = 20,
    REQUESTS_PER_KILL = 1000,
    PARTS = 10,
    POLL_MICROSECONDS = 5000,
    SETTLING_SECONDS = 5, /* An idle daemon gives back its spare memory within this. */
    LONGEST_SILENCE_SECONDS = 120,
};

struct crowd {
    struct tkd tkd;
    atomic_long *answered; /* In memory that the processes share. */
    pid_t *processes;
    long count, started, kills;
};

static _Noreturn void keep_calling(const struct crowd *crowd)
{
    struct caller callers[PROCESS_CONNECTIONS];
    struct pollfd waits[PROCESS_CONNECTIONS];
    for (int i = 0; i < PROCESS_CONNECTIONS; i++) {
        callers[i] = (struct caller){tk_open(crowd->tkd.socket)};
        waits[i] = (struct pollfd){tk_fd(callers[i].client), POLLIN};
        traffic_send(&callers[i]);
    }
    for (;;) {
        poll(waits, PROCESS_CONNECTIONS, -1);
        for (int i = 0; i < PROCESS_CONNECTIONS; i++) {
            tk_reply *reply = waits[i].revents ? tk_collect(callers[i].client, 0) : NULL;
            if (!reply)
                continue;
            traffic_check(&callers[i], reply);
            ++*crowd->answered;
            traffic_send(&callers[i]);
        }
    }
}

static void start_process(struct crowd *crowd, long index)
{
    crowd->started++;
    crowd->processes[index] = fork();
    if (crowd->processes[index] == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        random_branch((int)crowd->started);
        keep_calling(crowd);
    }
    ck_assert_int_gt(crowd->processes[index], 0);
}

static void kill_process(struct crowd *crowd, long index)
{
    int status = 0;
    kill(crowd->processes[index], SIGKILL);
    waitpid(crowd->processes[index], &status, 0);
    ck_assert_msg(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL, "a client has failed:\n%s",
                  tkd_log(crowd->tkd));
}

/* Returns the requests a second. */
static double await_answers(struct crowd *crowd, long count)
{
    long first = *crowd->answered, seen = first;
    uint64_t start = clock_ns(), progress = start;
    while (seen < first + count) {
        usleep(POLL_MICROSECONDS);
        if (*crowd->answered > seen)
            progress = clock_ns();
        seen = *crowd->answered;
        if (clock_ns() - progress > LONGEST_SILENCE_SECONDS * NS_PER_SECOND)
            ck_abort_msg("the answers have stopped:\n%s", tkd_log(crowd->tkd));
        for (; crowd->kills < seen / REQUESTS_PER_KILL; crowd->kills++) {
            long victim = random_int(0, crowd->count - 1);
            kill_process(crowd, victim);
            start_process(crowd, victim);
        }
    }
    return (double)(seen - first) * 1000 / ms_since(start);
}

static void gather_crowd(struct crowd *crowd)
{
    for (long i = 0; i < crowd->count; i++)
        start_process(crowd, i);
}

struct level {
    double mib, descriptors;
};

/* Sends the clients away, and measures the daemon at rest. */
static struct level disperse_crowd(struct crowd *crowd, const char *when)
{
    for (long i = 0; i < crowd->count; i++)
        kill_process(crowd, i);
    struct wire *wire = wire_connect(crowd->tkd.socket);
    await_stat(wire, "connections", 1, 1);
    tk_client *client = tk_open(crowd->tkd.socket);
    traffic_clean_up(client);
    tk_close(client);
    sleep(SETTLING_SECONDS);
    static const char *const holdings[] = {"in_flight", "model_bytes", "shm_bytes",
                                           "resident_bytes"};
    for (size_t i = 0; i < COUNT_OF(holdings); i++)
        await_stat(wire, holdings[i], 0, 0);
    pid_t pid = crowd->tkd.process.pid;
    struct level level = {(double)process_memory(pid, "VmRSS") / MIB,
                          strtod(run_command("ls /proc/%d/fd | wc -l", pid).out, NULL)};
    printf("%s: %.1f MiB resident, %.0f descriptors, %ld plans and %ld programs cached\n", when,
           level.mib, level.descriptors, (long)read_stat(wire, "plans_cached"),
           (long)read_stat(wire, "programs_cached"));
    wire_close(wire);
    return level;
}

static long setting(const char *name)
{
    const char *text = getenv(name);
    char *rest = NULL;
    long value = text ? strtol(text, &rest, 10) : 0;
    ck_assert_msg(value > 0 && !*rest, "%s must be a whole number above 0", name);
    return value;
}

static void report_trend(const char *what, double *rates)
{
    double early = percentile(rates, PARTS / 2, 50);
    report_at_least(what, percentile(rates + PARTS / 2, PARTS / 2, 50) / early, 0.9, "x");
}

START_TEST(soak)
{
    long part = (setting("SOAK_REQUESTS") + PARTS - 1) / PARTS;
    struct crowd crowd = {tkd_start("")};
    crowd.answered = mmap(NULL, sizeof *crowd.answered, PROT_READ | PROT_WRITE,
                          MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    crowd.count = (setting("SOAK_CONNECTIONS") + PROCESS_CONNECTIONS - 1) / PROCESS_CONNECTIONS;
    crowd.processes = test_alloc((size_t)crowd.count, sizeof *crowd.processes);
    traffic_prepare();

    printf("%ld connections in %ld processes. Warming up with %ld requests.\n",
           crowd.count * PROCESS_CONNECTIONS, crowd.count, part);
    gather_crowd(&crowd);
    await_answers(&crowd, part);
    struct level warm = disperse_crowd(&crowd, "Warm");

    double rates[PARTS], cpu_rates[PARTS];
    gather_crowd(&crowd);
    for (int i = 0; i < PARTS; i++) {
        double cpu_ms = process_cpu_ms(crowd.tkd.process.pid);
        rates[i] = await_answers(&crowd, part);
        cpu_rates[i] = (double)part * 1000 / (process_cpu_ms(crowd.tkd.process.pid) - cpu_ms);
        printf("%3d%%: %6.0f requests a second, %6.0f a second of the daemon's CPU time\n",
               (i + 1) * 100 / PARTS, rates[i], cpu_rates[i]);
    }
    struct level end = disperse_crowd(&crowd, "End");
    tkd_stop(crowd.tkd);

    printf("%ld answers, all right; %ld processes killed on the way\n", (long)*crowd.answered,
           crowd.kills);
    report_trend("Throughput, the second half's median against the first's", rates);
    report_trend("The same by the daemon's CPU time", cpu_rates);
    report_at_most("Resident memory against the warm level", end.mib / warm.mib, 1.05, "x");
    report_at_most("Descriptors against the warm level", end.descriptors / warm.descriptors, 1.05,
                   "x");
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("soak");
    tcase_add_test(suite_add_case(suite, "soak"), soak);
    return suite;
}
