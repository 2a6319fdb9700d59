#include "queue/scheduler.h"

#include <stdlib.h>
#include <string.h>

#include "proto/util/macros.h"

enum {
    MAX_UNUSED_GROUPS = 1024 /* Kept for the costs that they have measured. */
};

/* How long the GPU may stand idle for a connection's next request. */
#define LONGEST_PATIENCE_NS (2 * NS_PER_MS)
#define SHORTEST_PATIENCE_NS (NS_PER_MS / 10)

/* Each priority gets 16 times the time of the one below it, and so none starves. */
static const uint64_t prices[PRIORITY_COUNT] = {1, 16, 256};

/* The tickets of one key and priority. */
struct group {
    struct hash key;
    UT_hash_handle hh;
    size_t members, waiting_count;
    struct ticket *waiting;
    struct cost cost;
    struct group *prev, *next; /* Among the unused. */
};

static void free_oldest_unused_group(struct scheduler *scheduler)
{
    struct group *group = scheduler->unused_groups;
    DL_DELETE(scheduler->unused_groups, group);
    scheduler->unused_group_count--;
    HASH_DEL(scheduler->groups, group);
    free(group);
}

void scheduler_free(struct scheduler *scheduler)
{
    while (scheduler->groups && scheduler->unused_groups)
        free_oldest_unused_group(scheduler);
    share_free_children(&scheduler->root);
}

static struct group *retain_group(struct scheduler *scheduler, struct hash key,
                                  enum priority priority)
{
    key.low += priority;
    struct group *group;
    HASH_FIND(hh, scheduler->groups, &key, sizeof key, group);
    if (group && group->members++ == 0) {
        DL_DELETE(scheduler->unused_groups, group);
        scheduler->unused_group_count--;
    }
    if (group)
        return group;
    group = malloc(sizeof *group);
    if (!group)
        return NULL;
    *group = (struct group){.key = key, .members = 1};
    HASH_ADD(hh, scheduler->groups, key, sizeof key, group);
    if (HASH_ADDED(group))
        return group;
    free(group);
    return NULL;
}

static void release_group(struct scheduler *scheduler, struct group *group)
{
    if (--group->members > 0)
        return;
    DL_APPEND(scheduler->unused_groups, group);
    if (++scheduler->unused_group_count > MAX_UNUSED_GROUPS)
        free_oldest_unused_group(scheduler);
}

static void start_waiting(struct ticket *ticket)
{
    DL_APPEND2(ticket->group->waiting, ticket, group_prev, group_next);
    ticket->group->waiting_count++;
}

static void stop_waiting(struct ticket *ticket)
{
    DL_DELETE2(ticket->group->waiting, ticket, group_prev, group_next);
    ticket->group->waiting_count--;
}

/* Moves a delayed ticket into its connection's line. Without memory it stays where it is. */
static bool admit(struct scheduler *scheduler, struct ticket *ticket)
{
    struct share *level = share_child(&scheduler->root, ticket->priority, prices[ticket->priority]);
    struct share *user = level ? share_child(level, ticket->user, 1) : NULL;
    ticket->share = user ? share_child(user, ticket->connection, 1) : NULL;
    if (!ticket->share)
        return false;
    DL_DELETE(scheduler->delayed, ticket);
    DL_APPEND(ticket->share->tickets, ticket);
    share_add_work(ticket->share);
    return true;
}

static void admit_group(struct scheduler *scheduler, const struct group *group)
{
    struct ticket *ticket;
    DL_FOREACH2(group->waiting, ticket, group_next)
        if (!ticket->share)
            admit(scheduler, ticket);
}

bool scheduler_add(struct scheduler *scheduler, struct ticket *ticket, struct hash key,
                   uint64_t now)
{
    const struct scheduler_options *options = &scheduler->options;
    ticket->team = NULL;
    ticket->share = NULL;
    ticket->charged_ns = 0;
    ticket->due_ns = now + options->delay_ns;
    ticket->group = retain_group(scheduler, key, ticket->priority);
    if (!ticket->group)
        return false;
    start_waiting(ticket);
    DL_APPEND(scheduler->delayed, ticket);

    size_t waiting = ticket->group->waiting_count;
    bool delayable = options->delay_ns > 0 && ticket->priority != PRIORITY_HIGH;
    if (delayable && waiting == options->max_batch)
        admit_group(scheduler, ticket->group);
    if ((delayable && waiting <= options->max_batch) || admit(scheduler, ticket))
        return true;
    scheduler_remove(scheduler, ticket);
    return false;
}

bool scheduler_rekey(struct scheduler *scheduler, struct ticket *ticket, struct hash key)
{
    struct group *group = retain_group(scheduler, key, ticket->priority);
    if (!group)
        return false;
    stop_waiting(ticket);
    release_group(scheduler, ticket->group);
    ticket->group = group;
    start_waiting(ticket);
    return true;
}

static void stop_awaiting(struct scheduler *scheduler)
{
    if (scheduler->awaited)
        share_remove_work(scheduler->awaited);
    scheduler->awaited = NULL;
}

/*
 * A client that sends one request at a time has none just when the next step is chosen, so a flood
 * would get a whole step for each of them, however short they are. Its share therefore goes on
 * counting as busy for a moment. That costs the others nothing unless it is that share's turn.
 */
static void leave_share(struct scheduler *scheduler, struct ticket *ticket)
{
    struct share *share = ticket->share;
    DL_DELETE(share->tickets, ticket);
    if (scheduler->awaited == share)
        stop_awaiting(scheduler);
    uint64_t patience_ns = MIN(ticket->charged_ns, LONGEST_PATIENCE_NS);
    if (share->tickets || scheduler->root.work == 1 || patience_ns < SHORTEST_PATIENCE_NS) {
        share_remove_work(share);
        return;
    }
    stop_awaiting(scheduler);
    scheduler->awaited = share;
    scheduler->patience_ns = patience_ns;
    scheduler->awaited_until = 0;
}

void scheduler_remove(struct scheduler *scheduler, struct ticket *ticket)
{
    stop_waiting(ticket);
    release_group(scheduler, ticket->group);
    if (ticket->share)
        leave_share(scheduler, ticket);
    else
        DL_DELETE(scheduler->delayed, ticket);
}

static uint64_t delay_end(const struct scheduler *scheduler)
{
    return scheduler->delayed ? scheduler->delayed->due_ns : NEVER;
}

static void end_waits(struct scheduler *scheduler, uint64_t now)
{
    while (delay_end(scheduler) <= now) {
        struct ticket *due = scheduler->delayed;
        if (!admit(scheduler, due))
            break;
        admit_group(scheduler, due->group);
    }
    if (scheduler->awaited_until == 0)
        scheduler->awaited_until = now + scheduler->patience_ns;
    if (scheduler->awaited_until <= now)
        stop_awaiting(scheduler);
}

/* A user with too many long batches under way spends its turn on the oldest of them. */
static struct ticket *ticket_or_elder(const struct scheduler *scheduler, struct ticket *ticket)
{
    struct ticket *oldest = NULL;
    int under_way = 0;
    const struct team *team;
    DL_FOREACH(scheduler->teams[ticket->priority], team)
        if (team->tickets->user == ticket->user && under_way++ == 0)
            oldest = team->tickets;
    return under_way < MAX_LONG_TEAMS ? ticket : oldest;
}

struct ticket *scheduler_next(struct scheduler *scheduler, uint64_t now)
{
    end_waits(scheduler, now);
    struct share *share = share_pick(&scheduler->root);
    struct ticket *ticket = share ? share->tickets : NULL;
    if (!ticket || ticket->team || cost_is_short(&ticket->group->cost))
        return ticket;
    return ticket_or_elder(scheduler, ticket);
}

uint64_t scheduler_wake_time(const struct scheduler *scheduler)
{
    return MIN(delay_end(scheduler), scheduler->awaited ? scheduler->awaited_until : NEVER);
}

static void join(struct team *team, struct ticket *ticket)
{
    stop_waiting(ticket);
    DL_APPEND2(team->tickets, ticket, group_prev, group_next);
    ticket->team = team;
    team->size++;
}

void scheduler_form(struct scheduler *scheduler, struct team *team, struct ticket *first,
                    size_t room)
{
    const struct scheduler_options *options = &scheduler->options;
    size_t limit = MIN(room, options->max_batch);
    if (!options->fill_batches)
        limit = MIN(limit, cost_batch_size(&first->group->cost));
    *team = (struct team){.priority = first->priority};
    DL_APPEND(scheduler->teams[team->priority], team);
    join(team, first);

    for (struct ticket *ticket = first->group->waiting, *next; ticket && team->size < limit;
         ticket = next) {
        next = ticket->group_next;
        /* A connection that has had more than its share may not ride on another's turn. */
        if ((ticket->share || admit(scheduler, ticket)) &&
            (options->fill_batches ||
             share_lead(ticket->share, first->share) <= (int64_t)SHORT_BATCH_NS))
            join(team, ticket);
    }
}

void scheduler_charge(const struct team *team, uint64_t ns)
{
    struct ticket *ticket;
    TEAM_FOREACH(team, ticket) {
        ticket->charged_ns += ns / team->size;
        share_charge(ticket->share, ns / team->size);
    }
}

void scheduler_disband(struct scheduler *scheduler, struct team *team, uint64_t running_ns)
{
    if (running_ns > 0)
        cost_record(&team->tickets->group->cost, team->size, running_ns);
    DL_DELETE(scheduler->teams[team->priority], team);
    for (struct ticket *ticket = team->tickets, *next; ticket; ticket = next) {
        next = ticket->group_next;
        ticket->team = NULL;
        start_waiting(ticket);
    }
}
