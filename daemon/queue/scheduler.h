/*
 * Decides whose work the GPU does next, and which requests go together. It is pure policy: it
 * does no I/O and is told the time. docs/scheduling.md gives the rules.
 */
#ifndef TKD_QUEUE_SCHEDULER_H
#define TKD_QUEUE_SCHEDULER_H

#include "base/hash.h"
#include "queue/cost.h"
#include "queue/share.h"

#define NEVER UINT64_MAX

enum priority {
    PRIORITY_HIGH,
    PRIORITY_NORMAL,
    PRIORITY_LOW,
};

enum {
    PRIORITY_COUNT = PRIORITY_LOW + 1,
    MAX_LONG_GANGS = 8, /* Under way for one user at one priority. Each holds device memory. */
};

/* Why a ticket cannot use a turn. */
enum blocking {
    NOT_BLOCKED,
    BLOCKED_IN_FLIGHT, /* The device has all its work. Its connection's next may start. */
    BLOCKED_IN_LINE,   /* Its connection's later ones wait with it. */
};

/* A request, from scheduler_add() to scheduler_remove(). Its owner sets the first three fields. */
struct scheduler_ticket {
    enum priority priority;
    uint64_t user, connection;
    enum blocking blocked; /* The owner may change this at any time. */

    struct gang *gang;                    /* NULL while it waits. */
    struct group *group;                  /* The tickets with its key. */
    struct share *share;                  /* NULL during the batching delay. */
    uint64_t due_ns;                      /* When that delay ends. */
    uint64_t charged_ns;                  /* Its part of the time that its gangs have had. */
    struct scheduler_ticket *prev, *next; /* In its share, or among the delayed. */
    struct scheduler_ticket *group_prev,
        *group_next; /* Among the waiting of its group, or in its gang. */
};

/* Tickets that run as one batch. */
struct gang {
    struct scheduler_ticket *tickets; /* Linked by `group_next`, the one whose turn it was first. */
    size_t size;
    enum priority priority;
    struct gang *prev, *next;
};

#define GANG_FOREACH(gang, ticket) DL_FOREACH2((gang)->tickets, ticket, group_next)

struct scheduler_options {
    size_t max_batch;
    bool fill_batches; /* Up to `max_batch`, whatever they cost. */
    uint64_t delay_ns; /* How long a new request may wait for others to join it. */
};

/* All zeros but for the first two fields is an empty scheduler. */
struct scheduler {
    struct scheduler_options options;
    bool pipelined; /* The device goes on working between steps. */
    struct share root;
    struct group *groups, *unused_groups;
    size_t unused_group_count;
    struct scheduler_ticket *delayed;
    struct gang *gangs[PRIORITY_COUNT]; /* Oldest first. */

    /* A connection that keeps its turn for a moment after its last ticket has gone. */
    struct share *awaited;
    uint64_t anticipation_ns;
    uint64_t awaited_until; /* 0 until scheduler_next() has been told the time. */
};

/* Every ticket must be gone. */
void scheduler_free(struct scheduler *scheduler);

/* Returns false without memory. */
bool scheduler_add(struct scheduler *scheduler, struct scheduler_ticket *ticket, struct hash key,
                   uint64_t now);
/* Gives a waiting ticket another key, and keeps its place. Returns false without memory. */
bool scheduler_rekey(struct scheduler *scheduler, struct scheduler_ticket *ticket, struct hash key);
/* The ticket must be waiting. */
void scheduler_remove(struct scheduler *scheduler, struct scheduler_ticket *ticket);

/* The ticket whose turn it is: step its gang, or form one. NULL if there is nothing to do yet. */
struct scheduler_ticket *scheduler_next(struct scheduler *scheduler, uint64_t now);
/* When a batching delay or the wait for a connection next ends, or NEVER. */
uint64_t scheduler_wake_time(const struct scheduler *scheduler);

/* Makes a gang of `first` and waiting tickets with its key, at most `room` in all. */
void scheduler_form(struct scheduler *scheduler, struct gang *gang, struct scheduler_ticket *first,
                    size_t room);
/* Splits time that the GPU thread has spent among the gang. */
void scheduler_charge(const struct gang *gang, uint64_t ns);
/* Its tickets wait again. `running_ns` is what the whole batch took, or 0 if it was cut short. */
void scheduler_disband(struct scheduler *scheduler, struct gang *gang, uint64_t running_ns);

#endif
