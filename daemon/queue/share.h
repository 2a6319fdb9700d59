/*
 * A tree that divides time fairly among whichever of its leaves have work. Each share counts the
 * time that it has had, and at every level the one that has had least goes next.
 */
#ifndef TKD_QUEUE_SHARE_H
#define TKD_QUEUE_SHARE_H

#include <stdbool.h>
#include <stdint.h>

#include "proto/util/table.h"

/* All zeros is a root. */
struct share {
    uint64_t id; /* Among its siblings. */
    struct share *parent, *children;
    UT_hash_handle hh;
    uint64_t price; /* What a nanosecond adds to `spent`: the inverse of a weight. */
    uint64_t spent; /* Wraps, so only differences mean anything. */
    uint64_t floor; /* Where a child starts that is new or has long been idle. */
    size_t work;    /* Tickets at or below this share. */
    struct scheduler_ticket *tickets; /* Of a leaf; the scheduler keeps this list. */
};

/* Finds or makes a child; NULL without memory. An idle one lasts until the next pick. */
struct share *share_child(struct share *parent, uint64_t id, uint64_t price);
void share_free_children(struct share *share);

void share_add_work(struct share *leaf);
void share_remove_work(struct share *leaf);
void share_charge(struct share *leaf, uint64_t ns);

/* Whether a leaf that has work can use a turn now. */
typedef bool share_test(const struct share *leaf, const void *context);
/* Whether any leaf at or below it has work and passes the test. */
bool share_can_run(const struct share *share, share_test *test, const void *context);
/* Of the children that can run, the one whose turn it is; or NULL. */
struct share *share_pick_child(struct share *parent, share_test *test, const void *context);
/* How far one leaf is ahead of another of the same depth, at the level where they part. */
int64_t share_lead(const struct share *leaf, const struct share *other);

#endif
