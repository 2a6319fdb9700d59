/* A uid that has connections or owns named models. */
#ifndef TKD_SERVER_ACCOUNTS_USER_H
#define TKD_SERVER_ACCOUNTS_USER_H

#include "server/process/server.h"

struct user {
    uid_t uid;
    UT_hash_handle hh;
    size_t references;
    struct account account;
};

/* Finds or makes the user, and adds a reference. NULL without memory. */
struct user *user_retain(struct server *server, uid_t uid);
void user_release(struct server *server, struct user *user);

/* Whether the user may see and change what `owner` owns. */
static inline bool user_controls(const struct user *user, uid_t owner)
{
    return user->uid == 0 || user->uid == owner;
}

#endif
