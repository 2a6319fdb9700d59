#include "client/cli/measure/traffic.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>

#include "client/cli/core/progress.h"
#include "client/cli/core/text.h"
#include "client/cli/output/outputs.h"
#include "proto/util/clock.h"

volatile sig_atomic_t traffic_stopped;

/* What is remembered of a request in flight. Spare ones are linked. */
struct sent_request {
    struct sent_request *next;
    uint64_t due;
};

struct traffic_state {
    const struct traffic *traffic;
    struct measurement *measurement;
    struct sent_request *spare;
    struct pollfd *descriptors; /* In step with the senders. */
    size_t in_flight, next_sender;
    uint64_t sent;
    uint64_t start, end, next_progress;
    double next_due; /* In ns from the start. */
    unsigned short random[3];
};

static bool is_sending(const struct traffic_state *run, uint64_t now)
{
    return !traffic_stopped && run->sent < run->traffic->requests &&
           (now < run->end || run->sent == 0);
}

static uint64_t due_time(const struct traffic_state *run)
{
    return run->start + (uint64_t)run->next_due;
}

/* Lanes take turns, and none gets more than its share of the concurrency. */
static struct sender *take_sender(struct traffic_state *run)
{
    const struct traffic *traffic = run->traffic;
    for (;;) {
        size_t index = run->next_sender++ % traffic->sender_count;
        size_t share =
            (traffic->concurrency + traffic->sender_count - 1 - index) / traffic->sender_count;
        if (traffic->senders[index].in_flight < share)
            return &traffic->senders[index];
    }
}

static void send_due(struct traffic_state *run)
{
    const struct traffic *traffic = run->traffic;
    for (uint64_t now; run->spare && is_sending(run, now = clock_ns()) && due_time(run) <= now;) {
        struct sent_request *sent = run->spare;
        run->spare = sent->next;
        sent->due = traffic->rate > 0 ? due_time(run) : now;
        struct sender *sender = take_sender(run);
        or_exit(tk_submit(sender->client, sender->request, sent));
        sender->in_flight++;
        run->in_flight++;
        run->sent++;
        if (traffic->rate > 0)
            run->next_due += (traffic->poisson ? -log1p(-erand48(run->random)) : 1) *
                             (double)NS_PER_SECOND / traffic->rate;
    }
}

static bool same_outputs(const tk_reply *reply, const tk_reply *reference)
{
    if (tk_output_count(reply) != tk_output_count(reference))
        return false;
    for (size_t i = 0; i < tk_output_count(reply); i++) {
        struct array got = array_of_output(tk_output(reply, i));
        struct array expected = array_of_output(tk_output(reference, i));
        if (!array_same_type(&got, &expected) ||
            memcmp(got.data, expected.data, array_bytes(&got)) != 0)
            return false;
    }
    return true;
}

static void record(struct traffic_state *run, const tk_reply *reply, uint64_t latency)
{
    struct measurement *measurement = run->measurement;
    tk_status status = tk_reply_status(reply);
    if (status != TK_OK) {
        if (measurement->errors++ == 0)
            error_set(&measurement->first_error, (enum status)status, "%s", tk_reply_error(reply));
        if (status == TK_UNAVAILABLE)
            traffic_stopped = true;
        return;
    }
    const tk_value *result = tk_result(reply);
    histogram_add(&measurement->latency, latency);
    histogram_add(&measurement->queue, (uint64_t)tk_int(tk_get(result, "queue_ns")));
    histogram_add(&measurement->compute, (uint64_t)tk_int(tk_get(result, "compute_ns")));
    measurement->batch_sizes += number_at(result, "batch_size");
    if (run->traffic->reference && !same_outputs(reply, run->traffic->reference))
        measurement->wrong++;
}

static bool collect_one(struct traffic_state *run, struct sender *sender, int timeout_ms)
{
    tk_reply *reply = tk_collect(sender->client, timeout_ms);
    if (!reply)
        return false;
    struct sent_request *sent = tk_reply_context(reply);
    record(run, reply, clock_ns() - sent->due);
    tk_reply_free(reply);
    sent->next = run->spare;
    run->spare = sent;
    sender->in_flight--;
    run->in_flight--;
    return true;
}

static void collect(struct traffic_state *run)
{
    const struct traffic *traffic = run->traffic;
    if (!run->descriptors) {
        collect_one(run, traffic->senders, PROGRESS_MS);
        return;
    }
    uint64_t now = clock_ns();
    uint64_t wait = PROGRESS_MS * NS_PER_MS;
    if (run->spare && is_sending(run, now))
        wait = MIN(wait, MAX(MIN(due_time(run), run->end), now) - now);
    if (ppoll(run->descriptors, traffic->sender_count, &(struct timespec){0, (long)wait}, NULL) <=
        0)
        return;
    for (size_t i = 0; i < traffic->sender_count; i++) {
        while (run->descriptors[i].revents && collect_one(run, &traffic->senders[i], 0))
            ;
    }
}

/* One sender without a schedule can simply block in the library, which costs less than polling. */
static bool watch_senders(struct cli *cli, struct traffic_state *run)
{
    const struct traffic *traffic = run->traffic;
    if (traffic->sender_count == 1 && traffic->rate == 0)
        return true;
    prctl(PR_SET_TIMERSLACK, 1); /* Waking late would count as the daemon's latency. */
    run->descriptors = CLI_NEW(cli, struct pollfd, traffic->sender_count);
    for (size_t i = 0; i < traffic->sender_count; i++) {
        run->descriptors[i] = (struct pollfd){tk_fd(traffic->senders[i].client), POLLIN};
        if (run->descriptors[i].fd < 0)
            return error_set(&cli->error, STATUS_OVERLOADED, "cannot watch connection %zu: %s",
                             i + 1, strerror(errno));
    }
    return true;
}

static void show_progress(struct traffic_state *run)
{
    uint64_t now = clock_ns();
    if (now < run->next_progress)
        return;
    run->next_progress = now + PROGRESS_MS * NS_PER_MS;
    const struct duration_histogram *latency = &run->measurement->latency;
    double seconds = (double)(now - run->start) / 1e9;
    fprintf(stderr, CLEAR_LINE "%s: %.1f s, %" PRIu64 " done, %.0f/s, p50 %s, %" PRIu64 " errors",
            run->traffic->label, seconds, latency->count, (double)latency->count / seconds,
            duration_text((double)histogram_quantile(latency, 0.5)).text, run->measurement->errors);
}

bool traffic_run(struct cli *cli, const struct traffic *traffic, struct measurement *measurement)
{
    memset(measurement, 0, sizeof *measurement);
    measurement->concurrency = traffic->concurrency;
    measurement->rate = traffic->rate;
    struct traffic_state run = {
        .traffic = traffic, .measurement = measurement, .random = {1, 2, 3}};
    if (!watch_senders(cli, &run))
        return false;
    run.spare = CLI_NEW(cli, struct sent_request, traffic->concurrency);
    for (size_t i = 1; i < traffic->concurrency; i++)
        run.spare[i - 1].next = &run.spare[i];

    bool shows_progress = progress_is_shown();
    run.start = clock_ns();
    run.end = isinf(traffic->seconds) ? UINT64_MAX : run.start + (uint64_t)(traffic->seconds * 1e9);
    run.next_progress = shows_progress ? run.start + PROGRESS_MS * NS_PER_MS : UINT64_MAX;
    for (send_due(&run); run.in_flight > 0 || is_sending(&run, clock_ns()); send_due(&run)) {
        collect(&run);
        show_progress(&run);
    }
    measurement->seconds = (double)(clock_ns() - run.start) / 1e9;
    if (!traffic_stopped && run.sent < traffic->requests && due_time(&run) < run.end)
        measurement->unsent = (uint64_t)((double)(run.end - due_time(&run)) / 1e9 * traffic->rate);
    fputs(shows_progress ? CLEAR_LINE : "", stderr);
    return true;
}
