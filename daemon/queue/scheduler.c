#include "queue/scheduler.h"

#include <stdlib.h>
#include <string.h>

#include "proto/util/macros.h"

enum {
    MAX_UNUSED_GROUPS = 1024 /* Kept for the costs that they have measured. */
};

/* How long the GPU may stand idle for a connection's next request. */
#define LONGEST_ANTICIPATION_NS (2 * NS_PER_MS)
#define SHORTEST_ANTICIPATION_NS (NS_PER_MS / 10)

/* Each priority gets 16 times the time of the one below it, and so none starves. */
static const uint64_t prices[PRIORITY_COUNT] = {1, 16, 256};

/* The tickets of one key and priority. */
struct group {
    struct hash key;
    UT_hash_handle hh;
    size_t members, waiting_count;
    struct scheduler_ticket *waiting;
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

static void start_waiting(struct scheduler_ticket *ticket)
{
    DL_APPEND2(ticket->group->waiting, ticket, group_prev, group_next);
    ticket->group->waiting_count++;
}

static void stop_waiting(struct scheduler_ticket *ticket)
{
    DL_DELETE2(ticket->group->waiting, ticket, group_prev, group_next);
    ticket->group->waiting_count--;
}

/* Moves a delayed ticket into its connection's line. Without memory it stays where it is. */
static bool admit(struct scheduler *scheduler, struct scheduler_ticket *ticket)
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
    struct scheduler_ticket *ticket;
    DL_FOREACH2(group->waiting, ticket, group_next)
        if (!ticket->share)
            admit(scheduler, ticket);
}

bool scheduler_add(struct scheduler *scheduler, struct scheduler_ticket *ticket, struct hash key,
                   uint64_t now)
{
    const struct scheduler_options *options = &scheduler->options;
    ticket->gang = NULL;
    ticket->share = NULL;
    ticket->charged_ns = 0;
    ticket->blocked = NOT_BLOCKED;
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

bool scheduler_rekey(struct scheduler *scheduler, struct scheduler_ticket *ticket, struct hash key)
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
static void leave_share(struct scheduler *scheduler, struct scheduler_ticket *ticket)
{
    struct share *share = ticket->share;
    DL_DELETE(share->tickets, ticket);
    if (scheduler->awaited == share)
        stop_awaiting(scheduler);
    uint64_t anticipation_ns = MIN(ticket->charged_ns, LONGEST_ANTICIPATION_NS);
    if (share->tickets || scheduler->root.work == 1 || anticipation_ns < SHORTEST_ANTICIPATION_NS) {
        share_remove_work(share);
        return;
    }
    stop_awaiting(scheduler);
    scheduler->awaited = share;
    scheduler->anticipation_ns = anticipation_ns;
    scheduler->awaited_until = 0;
}

void scheduler_remove(struct scheduler *scheduler, struct scheduler_ticket *ticket)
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
        struct scheduler_ticket *due = scheduler->delayed;
        if (!admit(scheduler, due))
            break;
        admit_group(scheduler, due->group);
    }
    if (scheduler->awaited_until == 0)
        scheduler->awaited_until = now + scheduler->anticipation_ns;
    if (scheduler->awaited_until <= now)
        stop_awaiting(scheduler);
}

/* A user with too many long batches under way spends its turn on the oldest of them. */
static struct scheduler_ticket *ticket_or_oldest(const struct scheduler *scheduler,
                                                 struct scheduler_ticket *ticket)
{
    struct scheduler_ticket *oldest = NULL;
    int under_way = 0;
    const struct gang *gang;
    DL_FOREACH(scheduler->gangs[ticket->priority], gang)
        if (gang->tickets->user == ticket->user && !gang->tickets->blocked && under_way++ == 0)
            oldest = gang->tickets;
    return under_way < MAX_LONG_GANGS ? ticket : oldest;
}

static struct scheduler_ticket *first_in_line(const struct share *leaf)
{
    struct scheduler_ticket *ticket = leaf->tickets;
    while (ticket && ticket->blocked == BLOCKED_IN_FLIGHT)
        ticket = ticket->next;
    return ticket;
}

/* A pipelined device is not left idle for a connection that is awaited. */
static bool is_ready(const struct share *leaf, const void *context)
{
    const struct scheduler *scheduler = context;
    const struct scheduler_ticket *ticket = first_in_line(leaf);
    return ticket ? !ticket->blocked : !scheduler->pipelined && leaf == scheduler->awaited;
}

static bool is_ready_or_soon(const struct share *leaf, const void *context)
{
    (void)context;
    const struct scheduler_ticket *ticket = first_in_line(leaf);
    return !ticket || !ticket->blocked;
}

/*
 * A priority whose work is all in flight keeps its turn against lower ones. Otherwise each of its
 * requests, and each pause of one, would find the device full of their slices.
 */
static struct share *pick_priority(struct scheduler *scheduler)
{
    struct share *due = share_pick_child(&scheduler->root, is_ready_or_soon, scheduler);
    if (!due || share_can_run(due, is_ready, scheduler))
        return due;
    struct share *highest = NULL;
    for (struct share *level = scheduler->root.children; level; level = level->hh.next)
        if (level->id < (highest ? highest : due)->id && share_can_run(level, is_ready, scheduler))
            highest = level;
    return highest;
}

struct scheduler_ticket *scheduler_next(struct scheduler *scheduler, uint64_t now)
{
    end_waits(scheduler, now);
    struct share *share = pick_priority(scheduler);
    while (share && share->children)
        share = share_pick_child(share, is_ready, scheduler);
    struct scheduler_ticket *ticket = share ? first_in_line(share) : NULL;
    if (!ticket || ticket->gang || cost_is_short(&ticket->group->cost))
        return ticket;
    return ticket_or_oldest(scheduler, ticket);
}

uint64_t scheduler_wake_time(const struct scheduler *scheduler)
{
    return MIN(delay_end(scheduler), scheduler->awaited ? scheduler->awaited_until : NEVER);
}

static void join(struct gang *gang, struct scheduler_ticket *ticket)
{
    stop_waiting(ticket);
    DL_APPEND2(gang->tickets, ticket, group_prev, group_next);
    ticket->gang = gang;
    gang->size++;
}

void scheduler_form(struct scheduler *scheduler, struct gang *gang, struct scheduler_ticket *first,
                    size_t room)
{
    const struct scheduler_options *options = &scheduler->options;
    size_t limit = MIN(room, options->max_batch);
    if (!options->fill_batches)
        limit = MIN(limit, cost_batch_size(&first->group->cost));
    *gang = (struct gang){.priority = first->priority};
    DL_APPEND(scheduler->gangs[gang->priority], gang);
    join(gang, first);

    for (struct scheduler_ticket *ticket = first->group->waiting, *next;
         ticket && gang->size < limit; ticket = next) {
        next = ticket->group_next;
        /* A connection that has had more than its share may not ride on another's turn. */
        if ((ticket->share || admit(scheduler, ticket)) &&
            (options->fill_batches ||
             share_lead(ticket->share, first->share) <= (int64_t)SHORT_BATCH_NS))
            join(gang, ticket);
    }
}

void scheduler_charge(const struct gang *gang, uint64_t ns)
{
    struct scheduler_ticket *ticket;
    GANG_FOREACH(gang, ticket) {
        ticket->charged_ns += ns / gang->size;
        share_charge(ticket->share, ns / gang->size);
    }
}

void scheduler_disband(struct scheduler *scheduler, struct gang *gang, uint64_t running_ns)
{
    if (running_ns > 0)
        cost_record(&gang->tickets->group->cost, gang->size, running_ns);
    DL_DELETE(scheduler->gangs[gang->priority], gang);
    for (struct scheduler_ticket *ticket = gang->tickets, *next; ticket; ticket = next) {
        next = ticket->group_next;
        ticket->gang = NULL;
        start_waiting(ticket);
    }
}
