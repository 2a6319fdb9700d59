#include "server/accounts/user.h"

#include <stdlib.h>

struct user *user_retain(struct accounts *accounts, uid_t uid)
{
    struct user *user;
    HASH_FIND(hh, accounts->users, &uid, sizeof uid, user);
    if (user) {
        user->references++;
        return user;
    }
    user = malloc(sizeof *user);
    if (!user)
        return NULL;
    *user = (struct user){.accounts = accounts, .uid = uid, .references = 1};
    account_open(&user->account, &accounts->total);
    HASH_ADD(hh, accounts->users, uid, sizeof uid, user);
    if (HASH_ADDED(user))
        return user;
    free(user);
    return NULL;
}

void user_release(struct user *user)
{
    if (!user || --user->references > 0)
        return;
    HASH_DEL(user->accounts->users, user);
    free(user);
}
