#include "server/accounts/budget.h"

#include <inttypes.h>

static const char *const units[BUDGET_COUNT] = {
    [BUDGET_REQUESTS] = "bytes of requests and replies (--request-memory)",
    [BUDGET_MODELS] = "bytes of models (--model-memory)",
    [BUDGET_SHM] = "bytes of shared memory (--shm-memory)",
    [BUDGET_RESIDENTS] = "bytes of resident tensors (--resident-memory)",
    [BUDGET_REGIONS] = "regions of shared memory",
    [BUDGET_FILES] = "registered files",
    [BUDGET_CONNECTIONS] = "connections (--max-connections)",
};

static uint64_t three_quarters(uint64_t amount)
{
    return amount - amount / 4;
}

void account_open(struct account *account, struct account *parent)
{
    *account = (struct account){parent};
    for (int i = 0; i < BUDGET_COUNT; i++) {
        account->pools[i] = parent->pools[i];
        if (parent->parent)
            account->limit[i] = (parent->parent->limit[i] + 1) / 2;
        else
            account->limit[i] = three_quarters(parent->limit[i]);
    }
}

static const char *holder(const struct account *account)
{
    if (!account->parent)
        return "the daemon";
    return account->parent->parent ? "a connection" : "a user";
}

static bool check_amount(const struct account *account, const char *unit, uint64_t used,
                         uint64_t limit, uint64_t amount, struct error *error)
{
    if (amount > limit)
        return error_set(error, STATUS_TOO_LARGE,
                         "%s may hold %" PRIu64 " %s, and this needs %" PRIu64, holder(account),
                         limit, unit, amount);
    return used <= limit - amount || error_set(error, STATUS_OVERLOADED,
                                               "%s may hold %" PRIu64 " %s; %" PRIu64
                                               " are in use, and this needs %" PRIu64 " more",
                                               holder(account), limit, unit, used, amount);
}

static uint64_t pooled(const struct account *account, enum budget budget)
{
    return account->pools[budget] ? account->used[budget] : 0;
}

/* Models and shared memory last, so they must leave room for the requests that use them. */
static bool check_pool(const struct account *account, enum budget budget, uint64_t amount,
                       struct error *error)
{
    const struct host_pool *pool = account->pools[budget];
    if (!pool || (account->parent && account->parent->parent))
        return true;
    uint64_t limit = account->parent ? three_quarters(pool->limit) : pool->limit;
    uint64_t lasting = pooled(account, BUDGET_MODELS) + pooled(account, BUDGET_SHM);
    uint64_t used = account->parent ? lasting + pooled(account, BUDGET_REQUESTS) : pool->used;
    return (budget == BUDGET_REQUESTS ||
            check_amount(account, "bytes of models and shared memory (--memory)", lasting,
                         three_quarters(limit), amount, error)) &&
           check_amount(account, "bytes of requests, models and shared memory (--memory)", used,
                        limit, amount, error);
}

bool budget_check(const struct account *account, enum budget budget, uint64_t amount,
                  struct error *error)
{
    for (; account; account = account->parent)
        if (!check_amount(account, units[budget], account->used[budget], account->limit[budget],
                          amount, error) ||
            !check_pool(account, budget, amount, error))
            return false;
    return true;
}

void budget_explain(const struct account *account, enum budget budget,
                    const struct reservation *reservation, struct error *error)
{
    if (reservation->wanted > 0 && error->code == STATUS_OVERLOADED)
        budget_check(account, budget, reservation->wanted, error);
}

bool budget_exceeded(const struct account *account, enum budget budget)
{
    const struct host_pool *pool = account->pools[budget];
    while (account && account->used[budget] <= account->limit[budget])
        account = account->parent;
    return account || (pool && pool->used > pool->limit);
}

void budget_charge(struct account *account, enum budget budget, uint64_t amount)
{
    if (account->pools[budget])
        account->pools[budget]->used += amount;
    for (; account; account = account->parent)
        account->used[budget] += amount;
}

bool budget_take(struct account *account, enum budget budget, uint64_t amount, struct error *error)
{
    if (!budget_check(account, budget, amount, error))
        return false;
    budget_charge(account, budget, amount);
    return true;
}

void budget_refund(struct account *account, enum budget budget, uint64_t amount)
{
    if (account->pools[budget])
        account->pools[budget]->used -= amount;
    for (; account; account = account->parent)
        account->used[budget] -= amount;
}
