/* Counts what clients hold: a connection's account is part of its user's, and that of the total. */
#ifndef TKD_SERVER_ACCOUNTS_BUDGET_H
#define TKD_SERVER_ACCOUNTS_BUDGET_H

#include <stdint.h>

#include "proto/util/error.h"
#include "proto/util/reservation.h"

enum budget {
    BUDGET_REQUESTS, /* Bytes of half-received and queued requests, and of unread replies. */
    BUDGET_MODELS,
    BUDGET_SHM,
    BUDGET_RESIDENTS,
    BUDGET_REGIONS, /* Each is a mapping, of which the kernel allows some 65,000. */
    BUDGET_FILES,   /* Each is a descriptor. */
    BUDGET_CONNECTIONS,
};

enum {
    BUDGET_COUNT = BUDGET_CONNECTIONS + 1
};

struct account {
    struct account *parent; /* NULL for the total. */
    uint64_t used[BUDGET_COUNT], limit[BUDGET_COUNT];
    struct host_pool *pools[BUDGET_COUNT]; /* For the budgets that share one. */
};

/* A user may take three quarters of the total and a connection half, so neither can take it all. */
void account_open(struct account *account, struct account *parent);

/* Whether `amount` more would fit. The error is `too_large` if it never could. */
bool budget_check(const struct account *account, enum budget budget, uint64_t amount,
                  struct error *error);
/* For work that a pool refused: has the error name the budget, unless that has room by now. */
void budget_explain(const struct account *account, enum budget budget,
                    const struct reservation *reservation, struct error *error);
/* Whether any level has been charged past its limit. */
bool budget_exceeded(const struct account *account, enum budget budget);
/* Charges whether or not it fits. */
void budget_charge(struct account *account, enum budget budget, uint64_t amount);
/* Charges only if it fits. */
bool budget_take(struct account *account, enum budget budget, uint64_t amount, struct error *error);
void budget_refund(struct account *account, enum budget budget, uint64_t amount);

#endif
