/* uthash, set up so that running out of memory fails one insertion and not the process. */
#ifndef TKD_PROTO_UTIL_TABLE_H
#define TKD_PROTO_UTIL_TABLE_H

#define HASH_NONFATAL_OOM 1
#include <uthash.h>
#include <utlist.h>

/* Whether the HASH_ADD just made on `item` succeeded. */
#define HASH_ADDED(item) ((item)->hh.tbl != NULL)

/* Empties the table, and then calls `release` on each item that was in it. */
#define HASH_RELEASE_ALL(table, release)                      \
    do {                                                      \
        __typeof__(table) item_ = (table);                    \
        HASH_CLEAR(hh, table);                                \
        for (__typeof__(table) next_; item_; item_ = next_) { \
            next_ = item_->hh.next;                           \
            release(item_);                                   \
        }                                                     \
    } while (0)

#endif
