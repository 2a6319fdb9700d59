#include "server/accounts/user.h"

#include <stdlib.h>

struct user *user_retain(struct server *server, uid_t uid)
{
    struct user *user;
    HASH_FIND(hh, server->users, &uid, sizeof uid, user);
    if (user) {
        user->references++;
        return user;
    }
    user = malloc(sizeof *user);
    if (!user)
        return NULL;
    *user = (struct user){.uid = uid, .references = 1};
    account_open(&user->account, &server->account);
    HASH_ADD(hh, server->users, uid, sizeof uid, user);
    if (HASH_ADDED(user))
        return user;
    free(user);
    return NULL;
}

void user_release(struct server *server, struct user *user)
{
    if (!user || --user->references > 0)
        return;
    HASH_DEL(server->users, user);
    free(user);
}
