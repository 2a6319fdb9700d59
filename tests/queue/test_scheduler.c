/* The scheduler's policy, on a pretend GPU with a pretend clock. */
#include "queue/scheduler.h"
#include "support/suite.h"

#define MS NS_PER_MS
#define US (NS_PER_MS / 1000)

/* Keeps `depth` requests in flight, each of `steps` slices that take `slice_ns` a request. */
struct client {
    enum priority priority;
    uint64_t user, key;
    int depth, steps;
    uint64_t slice_ns;
    bool reconnects;   /* For every request. */
    uint64_t pause_ns; /* From a reply to the next request. */

    uint64_t connection;
    int in_flight, done;
    uint64_t gpu_ns, longest_ns, ready_ns;
};

struct pretend_job {
    struct scheduler_ticket ticket;
    struct client *client;
    uint64_t sent_ns;
};

struct pretend_batch {
    struct gang gang;
    int steps_left;
    uint64_t running_ns;
};

static struct scheduler scheduler;
static uint64_t now, last_connection;

static void set_up(void)
{
    scheduler = (struct scheduler){.options = {.max_batch = 256}};
    now = 0;
}

static struct pretend_job *job_of(struct scheduler_ticket *ticket)
{
    return CONTAINER_OF(ticket, struct pretend_job, ticket);
}

static struct scheduler_ticket *submit(struct client *client)
{
    if (!client->connection || client->reconnects)
        client->connection = ++last_connection;
    struct pretend_job *job = test_alloc(1, sizeof *job);
    *job = (struct pretend_job){{client->priority, client->user, client->connection}, client, now};
    ck_assert(scheduler_add(&scheduler, &job->ticket, (struct hash){0, client->key}, now));
    client->in_flight++;
    return &job->ticket;
}

static void finish(struct pretend_batch *batch)
{
    struct scheduler_ticket *tickets[256], *ticket;
    size_t count = 0;
    GANG_FOREACH(&batch->gang, ticket)
        tickets[count++] = ticket;
    scheduler_disband(&scheduler, &batch->gang, batch->running_ns);
    for (size_t i = 0; i < count; i++) {
        struct client *client = job_of(tickets[i])->client;
        client->longest_ns = MAX(client->longest_ns, now - job_of(tickets[i])->sent_ns);
        client->in_flight--;
        client->done++;
        client->ready_ns = now + client->pause_ns;
        scheduler_remove(&scheduler, tickets[i]);
    }
}

/* Runs one slice, and returns the size of its batch: 0 if there was nothing to do. */
static size_t step(void)
{
    struct scheduler_ticket *ticket = scheduler_next(&scheduler, now);
    if (!ticket && scheduler.awaited)
        now += 10 * US;
    if (!ticket)
        return 0;
    const struct client *leader = job_of(ticket)->client;
    if (!ticket->gang) {
        struct pretend_batch *begun = test_alloc(1, sizeof *begun);
        begun->steps_left = leader->steps;
        scheduler_form(&scheduler, &begun->gang, ticket, SIZE_MAX);
    }
    struct pretend_batch *batch = CONTAINER_OF(ticket->gang, struct pretend_batch, gang);
    uint64_t ns = leader->slice_ns * batch->gang.size;
    now += ns;
    batch->running_ns += ns;
    scheduler_charge(&batch->gang, ns);
    GANG_FOREACH(&batch->gang, ticket)
        job_of(ticket)->client->gpu_ns += leader->slice_ns;
    if (--batch->steps_left == 0)
        finish(batch);
    return batch->gang.size;
}

static void tear_down(void)
{
    while (step() || scheduler.root.work > 0)
        continue;
    scheduler_free(&scheduler);
}

static void simulate(struct client *clients, size_t count, uint64_t duration_ns)
{
    for (uint64_t end = now + duration_ns; now < end; step())
        for (size_t i = 0; i < count; i++)
            while (clients[i].in_flight < clients[i].depth && clients[i].ready_ns <= now)
                submit(&clients[i]);
}

#define SIMULATE(clients, ms) simulate(clients, COUNT_OF(clients), (ms)*MS)
#define ASSERT_RATIO(a, b, ratio) \
    ck_assert_double_eq_tol((double)(a).gpu_ns / (double)(b).gpu_ns, ratio, 0.05 * (ratio))

START_TEST(flooding_the_queue_earns_no_more_time)
{
    static struct client clients[] = {{PRIORITY_NORMAL, 1, 1, 1, 10, 4 * MS},
                                      {PRIORITY_NORMAL, 1, 1, 200, 10, 4 * MS}};
    SIMULATE(clients, 10000);
    ASSERT_RATIO(clients[0], clients[1], 1);
}
END_TEST

static const struct {
    int steps;
    uint64_t slice_ns, pause_ns;
} lone_requests[] = {
    {1, 200 * US, 100 * US}, {1, MS, 300 * US}, {1, 3 * MS, MS}, {4, 5 * MS, 4 * MS}};

START_TEST(a_client_that_waits_for_each_reply_gets_as_much_as_a_flood)
{
    static struct client clients[2];
    clients[0] = (struct client){PRIORITY_NORMAL,           1, 1, 200, lone_requests[_i].steps,
                                 lone_requests[_i].slice_ns};
    clients[1] = clients[0];
    clients[1].depth = 1;
    clients[1].pause_ns = lone_requests[_i].pause_ns;
    SIMULATE(clients, 3000);
    ASSERT_RATIO(clients[1], clients[0], 1);
}
END_TEST

START_TEST(a_client_that_is_sometimes_late_catches_up)
{
    static struct client clients[] = {{PRIORITY_NORMAL, 1, 1, 200, 1, MS},
                                      {PRIORITY_NORMAL, 1, 2, 1, 1, MS}};
    for (int i = 0; i < 100; i++) {
        clients[1].pause_ns = 6 * MS;
        SIMULATE(clients, 10);
        clients[1].pause_ns = 100 * US;
        SIMULATE(clients, 30);
    }
    ASSERT_RATIO(clients[1], clients[0], 1);
}
END_TEST

START_TEST(a_client_that_is_slow_to_return_is_waited_for_only_briefly)
{
    static struct client clients[] = {{PRIORITY_NORMAL, 1, 1, 2, 1, 5 * MS},
                                      {PRIORITY_HIGH, 1, 2, 1, 1, 3 * MS, .pause_ns = 100 * MS}};
    SIMULATE(clients, 3000);
    ck_assert_uint_le(now - clients[0].gpu_ns - clients[1].gpu_ns, 2 * MS * clients[1].done);
}
END_TEST

START_TEST(time_is_shared_whatever_a_slice_takes)
{
    static struct client clients[] = {{PRIORITY_NORMAL, 1, 1, 1, 1, 20 * MS},
                                      {PRIORITY_NORMAL, 1, 2, 50, 1, 300 * US}};
    SIMULATE(clients, 5000);
    ASSERT_RATIO(clients[0], clients[1], 1);
}
END_TEST

START_TEST(users_share_before_their_connections_do)
{
    static struct client clients[] = {{PRIORITY_NORMAL, 1, 1, 2, 5, 2 * MS},
                                      {PRIORITY_NORMAL, 2, 2, 2, 5, 2 * MS},
                                      {PRIORITY_NORMAL, 2, 3, 2, 5, 2 * MS},
                                      {PRIORITY_NORMAL, 2, 4, 2, 5, 2 * MS}};
    SIMULATE(clients, 5000);
    ASSERT_RATIO(clients[0], clients[1], 3);
    ASSERT_RATIO(clients[1], clients[3], 1);
}
END_TEST

START_TEST(a_flood_cannot_ride_in_another_clients_batches)
{
    static struct client clients[] = {{PRIORITY_NORMAL, 1, 1, 1, 1, 100 * US},
                                      {PRIORITY_NORMAL, 1, 1, 200, 1, 100 * US},
                                      {PRIORITY_NORMAL, 1, 2, 2, 5, 2 * MS}};
    SIMULATE(clients, 2000);
    ASSERT_RATIO(clients[1], clients[2], 1);
}
END_TEST

START_TEST(each_priority_gets_sixteen_times_the_next)
{
    static struct client clients[] = {{PRIORITY_HIGH, 1, 1, 2, 5, MS},
                                      {PRIORITY_NORMAL, 1, 2, 2, 5, MS},
                                      {PRIORITY_LOW, 1, 3, 2, 5, MS}};
    SIMULATE(clients, 20000);
    ASSERT_RATIO(clients[0], clients[1], 16);
    ASSERT_RATIO(clients[1], clients[2], 16);
}
END_TEST

static const enum priority arrivals[] = {PRIORITY_HIGH, PRIORITY_NORMAL};

START_TEST(a_short_request_goes_ahead_of_long_ones_under_way)
{
    static struct client clients[] = {{PRIORITY_NORMAL, 1, 1, 4, 100, 5 * MS},
                                      {PRIORITY_LOW, 2, 2, 4, 100, 5 * MS}};
    struct client urgent = {arrivals[_i], 1, 3, 0, 1, 50 * US};
    for (int i = 0; i < 50; i++) {
        SIMULATE(clients, 37);
        submit(&urgent);
        while (urgent.in_flight)
            step();
    }
    ck_assert_uint_le(urgent.longest_ns, urgent.slice_ns + (_i ? 2 * clients[0].slice_ns : 0));
}
END_TEST

START_TEST(idleness_earns_no_credit)
{
    static struct client clients[] = {{PRIORITY_NORMAL, 1, 1, 2, 5, MS},
                                      {PRIORITY_NORMAL, 1, 2, 2, 5, MS}};
    simulate(clients, 1, 5000 * MS);
    clients[0].gpu_ns = 0;
    SIMULATE(clients, 500);
    ASSERT_RATIO(clients[0], clients[1], 1);
}
END_TEST

START_TEST(a_stream_of_new_connections_starves_nobody)
{
    static struct client clients[] = {{PRIORITY_NORMAL, 1, 1, 1, 5, 2 * MS},
                                      {PRIORITY_NORMAL, 1, 2, 3, 1, 5 * MS, .reconnects = true}};
    SIMULATE(clients, 5000);
    ck_assert_uint_lt(clients[0].longest_ns, 200 * MS);
    ck_assert_int_gt(clients[0].done, 25);
    ck_assert_uint_lt(HASH_COUNT(scheduler.root.children->children->children), 20);
}
END_TEST

START_TEST(only_a_few_long_batches_hold_memory_at_once)
{
    static struct client clients[3 * MAX_LONG_GANGS];
    for (size_t i = 0; i < COUNT_OF(clients); i++)
        clients[i] = (struct client){PRIORITY_NORMAL, 1, i, 1, 20, 3 * MS};
    for (int i = 0; i < 3000; i++) {
        SIMULATE(clients, 1);
        struct gang *gang;
        int under_way;
        DL_COUNT(scheduler.gangs[PRIORITY_NORMAL], gang, under_way);
        ck_assert_int_le(under_way, MAX_LONG_GANGS);
    }
    for (size_t i = 0; i < COUNT_OF(clients); i++)
        ck_assert_int_ge(clients[i].done, 4);
}
END_TEST

START_TEST(one_users_long_batches_do_not_keep_another_from_starting)
{
    static struct client clients[MAX_LONG_GANGS], newcomer = {PRIORITY_NORMAL, 2, 99, 1, 1, MS};
    for (size_t i = 0; i < COUNT_OF(clients); i++)
        clients[i] = (struct client){PRIORITY_NORMAL, 1, i, 1, 1000, 5 * MS};
    SIMULATE(clients, 100);
    simulate(&newcomer, 1, 20 * MS);
    ck_assert_int_gt(newcomer.done, 0);
}
END_TEST

START_TEST(only_a_ticket_in_flight_lets_its_connections_next_pass)
{
    static struct client client = {PRIORITY_NORMAL, .steps = 1},
                         other = {PRIORITY_NORMAL, .steps = 1};
    struct scheduler_ticket *first = submit(&client), *second = submit(&client);
    first->blocked = BLOCKED_IN_FLIGHT;
    ck_assert_ptr_eq(scheduler_next(&scheduler, now), second);
    first->blocked = BLOCKED_IN_LINE;
    ck_assert_ptr_null(scheduler_next(&scheduler, now));
    struct scheduler_ticket *third = submit(&other);
    ck_assert_ptr_eq(scheduler_next(&scheduler, now), third);
    first->blocked = NOT_BLOCKED;
}
END_TEST

START_TEST(a_priority_in_flight_keeps_its_turn_against_lower_ones_alone)
{
    static struct client normal = {PRIORITY_NORMAL, .steps = 1}, low = {PRIORITY_LOW, .steps = 1};
    struct scheduler_ticket *sent = submit(&normal), *lower = submit(&low);
    sent->blocked = BLOCKED_IN_FLIGHT;
    ck_assert_ptr_null(scheduler_next(&scheduler, now));
    sent->blocked = BLOCKED_IN_LINE;
    ck_assert_ptr_eq(scheduler_next(&scheduler, now), lower);
    sent->blocked = NOT_BLOCKED;
    share_charge(sent->share, MS);
    lower->blocked = BLOCKED_IN_FLIGHT;
    ck_assert_ptr_eq(scheduler_next(&scheduler, now), sent);
    lower->blocked = NOT_BLOCKED;
}
END_TEST

START_TEST(being_blocked_earns_no_more_than_being_idle)
{
    static struct client clients[] = {
        {PRIORITY_NORMAL, .key = 1, .depth = 4, .steps = 1, .slice_ns = MS},
        {PRIORITY_NORMAL, .key = 2, .depth = 4, .steps = 1, .slice_ns = MS}};
    struct scheduler_ticket *compiling = submit(&clients[1]);
    compiling->blocked = BLOCKED_IN_LINE;
    simulate(clients, 1, 1000 * MS);
    compiling->blocked = NOT_BLOCKED;
    clients[0].gpu_ns = 0;
    simulate(clients, 2, 200 * MS);
    ck_assert_uint_ge(clients[0].gpu_ns, 85 * MS);
}
END_TEST

START_TEST(a_pipelined_device_is_not_left_idle_for_an_equal)
{
    scheduler.pipelined = true;
    static struct client clients[] = {
        {PRIORITY_NORMAL, .key = 1, .depth = 1, .steps = 1, .slice_ns = MS, .pause_ns = MS / 2},
        {PRIORITY_NORMAL, .key = 2, .depth = 4, .steps = 1, .slice_ns = MS}};
    simulate(clients, 2, 1000 * MS);
    ck_assert_uint_eq(clients[0].gpu_ns + clients[1].gpu_ns, now);
}
END_TEST

START_TEST(a_batch_has_one_key_and_one_priority)
{
    static struct client clients[] = {{PRIORITY_NORMAL, 1, 1, 0, 1, US},
                                      {PRIORITY_NORMAL, 2, 1, 0, 1, US},
                                      {PRIORITY_NORMAL, 1, 2, 0, 1, US},
                                      {PRIORITY_HIGH, 1, 1, 0, 1, US}};
    scheduler.options = (struct scheduler_options){.max_batch = 4, .fill_batches = true};
    for (size_t i = 0; i < 3 * COUNT_OF(clients); i++)
        submit(&clients[i % COUNT_OF(clients)]);
    ck_assert_uint_eq(step(), 3);
    ck_assert_int_eq(clients[3].done, 3);
    ck_assert_uint_eq(step(), 4);
    ck_assert(clients[0].done == 2 && clients[1].done == 2);
}
END_TEST

START_TEST(the_delay_ends_when_time_is_up_or_the_batch_is_full)
{
    static struct client client = {PRIORITY_NORMAL, 1, 1, 0, 1, US};
    static struct client urgent = {PRIORITY_HIGH, 1, 1, 0, 1, US};
    scheduler.options = (struct scheduler_options){3, true, 10 * MS};
    submit(&client);
    now = 9 * MS;
    submit(&client);
    scheduler_remove(&scheduler, submit(&(struct client){PRIORITY_LOW}));
    ck_assert_uint_eq(step(), 0);
    ck_assert_uint_eq(scheduler_wake_time(&scheduler), 10 * MS);
    submit(&urgent);
    ck_assert_uint_eq(step(), 1);
    now = 10 * MS;
    ck_assert_uint_eq(step(), 2);
    for (int i = 0; i < 3; i++)
        submit(&client);
    ck_assert_uint_eq(step(), 3);
    ck_assert_uint_eq(scheduler_wake_time(&scheduler), NEVER);
}
END_TEST

/* A batch takes `fixed_ns`, and `each_ns` for every request in it. */
static const struct {
    uint64_t fixed_ns, each_ns;
    size_t size;
} devices[] = {
    {30 * US, 10 * US, 256}, /* As many as stay short. */
    {0, MS, 4},
    {0, 10 * MS, 1},   /* Batching gains nothing. */
    {10 * MS, MS, 16}, /* It gains, up to a point. */
    {300 * MS, 0, 1},  /* It would gain, but takes too long as it is. */
};

START_TEST(batch_size_settles_by_measured_cost)
{
    struct cost cost = {0};
    ck_assert_uint_eq(cost_batch_size(&cost), 1);
    cost_record(&cost, 1, 3 * (devices[_i].fixed_ns + devices[_i].each_ns)); /* A cold start. */
    cost_record(&cost, 1, devices[_i].fixed_ns + devices[_i].each_ns);
    for (int i = 0; i < 30; i++) {
        size_t size = cost_batch_size(&cost);
        cost_record(&cost, size, devices[_i].fixed_ns + size * devices[_i].each_ns);
    }
    ck_assert_uint_eq(cost_batch_size(&cost), devices[_i].size);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("scheduler");
    TCase *policy = suite_add_case(suite, "policy");
    tcase_add_checked_fixture(policy, set_up, tear_down);
    tcase_add_test(policy, flooding_the_queue_earns_no_more_time);
    ADD_TABLE_TEST(policy, a_client_that_waits_for_each_reply_gets_as_much_as_a_flood,
                   lone_requests);
    tcase_add_test(policy, a_client_that_is_sometimes_late_catches_up);
    tcase_add_test(policy, a_client_that_is_slow_to_return_is_waited_for_only_briefly);
    tcase_add_test(policy, time_is_shared_whatever_a_slice_takes);
    tcase_add_test(policy, users_share_before_their_connections_do);
    tcase_add_test(policy, a_flood_cannot_ride_in_another_clients_batches);
    tcase_add_test(policy, each_priority_gets_sixteen_times_the_next);
    ADD_TABLE_TEST(policy, a_short_request_goes_ahead_of_long_ones_under_way, arrivals);
    tcase_add_test(policy, idleness_earns_no_credit);
    tcase_add_test(policy, a_stream_of_new_connections_starves_nobody);
    tcase_add_test(policy, only_a_few_long_batches_hold_memory_at_once);
    tcase_add_test(policy, one_users_long_batches_do_not_keep_another_from_starting);
    tcase_add_test(policy, only_a_ticket_in_flight_lets_its_connections_next_pass);
    tcase_add_test(policy, a_priority_in_flight_keeps_its_turn_against_lower_ones_alone);
    tcase_add_test(policy, being_blocked_earns_no_more_than_being_idle);
    tcase_add_test(policy, a_pipelined_device_is_not_left_idle_for_an_equal);
    tcase_add_test(policy, a_batch_has_one_key_and_one_priority);
    tcase_add_test(policy, the_delay_ends_when_time_is_up_or_the_batch_is_full);
    ADD_TABLE_TEST(policy, batch_size_settles_by_measured_cost, devices);
    return suite;
}
