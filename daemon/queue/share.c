#include "queue/share.h"

#include <stdlib.h>

#include "proto/util/clock.h"
#include "proto/util/macros.h"

/*
 * A share that leaves raises the floor by up to this much of what it spent. Otherwise a stream of
 * short connections, each starting at the floor, would keep a long one waiting for ever.
 */
#define LARGEST_FLOOR_STEP ((int64_t)NS_PER_MS)
/* An idle share keeps its place until it is this far behind, so a short pause costs it nothing. */
#define LONGEST_LAG ((int64_t)(12 * NS_PER_MS))

static int64_t difference(uint64_t a, uint64_t b)
{
    return (int64_t)(a - b);
}

struct share *share_child(struct share *parent, uint64_t id, uint64_t price)
{
    struct share *child;
    HASH_FIND(hh, parent->children, &id, sizeof id, child);
    if (child)
        return child;
    child = malloc(sizeof *child);
    if (!child)
        return NULL;
    *child = (struct share){.id = id, .parent = parent, .price = price, .spent = parent->floor};
    HASH_ADD(hh, parent->children, id, sizeof id, child);
    if (HASH_ADDED(child))
        return child;
    free(child);
    return NULL;
}

static void free_share(struct share *share)
{
    share_free_children(share);
    free(share);
}

void share_free_children(struct share *share)
{
    HASH_RELEASE_ALL(share->children, free_share);
}

static bool has_lapsed(const struct share *share)
{
    return difference(share->parent->floor, share->spent) > LONGEST_LAG;
}

void share_add_work(struct share *leaf)
{
    for (struct share *share = leaf; share; share = share->parent)
        if (share->work++ == 0 && share->parent && has_lapsed(share))
            share->spent = share->parent->floor;
}

void share_remove_work(struct share *leaf)
{
    for (struct share *share = leaf; share; share = share->parent) {
        struct share *parent = share->parent;
        if (--share->work > 0 || !parent)
            continue;
        int64_t debt = MAX(difference(share->spent, parent->floor), 0);
        bool others_wait = parent->work > 1;
        parent->floor += (uint64_t)(others_wait ? MIN(debt, LARGEST_FLOOR_STEP) : debt);
    }
}

void share_charge(struct share *leaf, uint64_t ns)
{
    for (struct share *share = leaf; share; share = share->parent)
        share->spent += ns * share->price;
}

static bool goes_before(const struct share *a, const struct share *b)
{
    return a->spent == b->spent ? a->price < b->price : difference(a->spent, b->spent) < 0;
}

bool share_can_run(const struct share *share, share_test *test, const void *context)
{
    if (share->work == 0)
        return false;
    for (const struct share *child = share->children; child; child = child->hh.next)
        if (share_can_run(child, test, context))
            return true;
    return !share->children && test(share, context);
}

/* Also forgets the children that have been idle for long. One that cannot run earns no more than
 * one that is idle. */
struct share *share_pick_child(struct share *parent, share_test *test, const void *context)
{
    struct share *best = NULL, *child, *next;
    HASH_ITER(hh, parent->children, child, next) {
        if (child->work == 0 && has_lapsed(child)) {
            /* NOLINTNEXTLINE(clang-analyzer-*): it cannot follow uthash's links through a loop. */
            HASH_DEL(parent->children, child);
            free_share(child);
            continue;
        }
        if (has_lapsed(child))
            child->spent = parent->floor - (uint64_t)LONGEST_LAG;
        if ((!best || goes_before(child, best)) && share_can_run(child, test, context))
            best = child;
    }
    if (best && difference(best->spent, parent->floor) > 0)
        parent->floor = best->spent;
    return best;
}

int64_t share_lead(const struct share *leaf, const struct share *other)
{
    while (leaf->parent != other->parent) {
        leaf = leaf->parent;
        other = other->parent;
    }
    return difference(leaf->spent, other->spent);
}
