#include "server/models/sequence.h"

#include <stdlib.h>

struct sequence {
    struct connection *connection;
    struct model *model;
    uint64_t runs;
    UT_hash_handle hh;            /* The model's, by connection. */
    struct sequence *prev, *next; /* The connection's. */
};

static struct sequence *find(const struct connection *connection, const struct model *model)
{
    struct sequence *sequence;
    HASH_FIND_PTR(model->sequences, &connection, sequence);
    return sequence;
}

static struct sequence *begin(struct connection *connection, struct model *model,
                              struct error *error)
{
    if (!budget_check(&connection->account, BUDGET_MODELS, sizeof(struct sequence), error))
        return NULL;
    struct sequence *sequence = malloc(sizeof *sequence);
    if (sequence) {
        *sequence = (struct sequence){connection, model};
        HASH_ADD_PTR(model->sequences, connection, sequence);
    }
    if (!sequence || !HASH_ADDED(sequence)) {
        free(sequence);
        error_no_memory(error);
        return NULL;
    }
    DL_APPEND(connection->sequences, sequence);
    budget_charge(&connection->account, BUDGET_MODELS, sizeof *sequence);
    return sequence;
}

bool sequence_take(struct connection *connection, struct model *model, uint64_t *number,
                   struct error *error)
{
    *number = 0;
    if (!model->seeded)
        return true;
    struct sequence *sequence = find(connection, model);
    if (!sequence && !(sequence = begin(connection, model, error)))
        return false;
    *number = sequence->runs++;
    return true;
}

void sequence_give_back(struct connection *connection, const struct model *model, uint64_t number)
{
    struct sequence *sequence = find(connection, model);
    if (sequence && sequence->runs == number + 1)
        sequence->runs = number;
}

static void free_sequence(struct sequence *sequence)
{
    DL_DELETE(sequence->connection->sequences, sequence);
    budget_refund(&sequence->connection->account, BUDGET_MODELS, sizeof *sequence);
    free(sequence);
}

void sequences_end_for_connection(struct connection *connection)
{
    struct sequence *sequence, *next;
    DL_FOREACH_SAFE(connection->sequences, sequence, next) {
        HASH_DEL(sequence->model->sequences, sequence);
        free_sequence(sequence);
    }
}

void sequences_end_for_model(struct model *model)
{
    HASH_RELEASE_ALL(model->sequences, free_sequence);
}
