/* The uids that have connections or own named models, and the total that they draw on. */
#ifndef TKD_SERVER_ACCOUNTS_USER_H
#define TKD_SERVER_ACCOUNTS_USER_H

#include <sys/types.h>

#include "proto/util/table.h"
#include "server/accounts/budget.h"

struct accounts {
    struct host_pool pool;
    struct account total;
    struct user *users;
};

struct user {
    struct accounts *accounts;
    uid_t uid;
    UT_hash_handle hh;
    size_t references;
    struct account account;
};

/* Finds or makes the user, and adds a reference. NULL without memory. */
struct user *user_retain(struct accounts *accounts, uid_t uid);
void user_release(struct user *user);

/* Whether the user may see and change what `owner` owns. */
static inline bool user_controls(const struct user *user, uid_t owner)
{
    return user->uid == 0 || user->uid == owner;
}

#endif
