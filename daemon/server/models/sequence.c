#include "server/models/sequence.h"

#include <stdlib.h>

#include "proto/util/table.h"

struct sequence {
    struct client_sequences *client;
    struct model_sequences *model;
    uint64_t runs;
    UT_hash_handle hh;            /* The model's, by client. */
    struct sequence *prev, *next; /* The client's. */
};

static struct sequence *find(const struct client_sequences *client,
                             const struct model_sequences *model)
{
    struct sequence *sequence;
    HASH_FIND_PTR(model->table, &client, sequence);
    return sequence;
}

static struct sequence *begin(struct client_sequences *client, struct model_sequences *model,
                              struct error *error)
{
    if (!budget_check(client->account, BUDGET_MODELS, sizeof(struct sequence), error))
        return NULL;
    struct sequence *sequence = malloc(sizeof *sequence);
    if (sequence) {
        *sequence = (struct sequence){client, model};
        HASH_ADD_PTR(model->table, client, sequence);
    }
    if (!sequence || !HASH_ADDED(sequence)) {
        free(sequence);
        error_no_memory(error);
        return NULL;
    }
    DL_APPEND(client->list, sequence);
    budget_charge(client->account, BUDGET_MODELS, sizeof *sequence);
    return sequence;
}

bool sequence_take(struct client_sequences *client, struct model_sequences *model, uint64_t *number,
                   struct error *error)
{
    struct sequence *sequence = find(client, model);
    if (!sequence && !(sequence = begin(client, model, error)))
        return false;
    *number = sequence->runs++;
    return true;
}

void sequence_give_back(const struct client_sequences *client, const struct model_sequences *model,
                        uint64_t number)
{
    struct sequence *sequence = find(client, model);
    if (sequence && sequence->runs == number + 1)
        sequence->runs = number;
}

static void free_sequence(struct sequence *sequence)
{
    DL_DELETE(sequence->client->list, sequence);
    budget_refund(sequence->client->account, BUDGET_MODELS, sizeof *sequence);
    free(sequence);
}

void sequences_end_for_client(struct client_sequences *client)
{
    struct sequence *sequence, *next;
    DL_FOREACH_SAFE(client->list, sequence, next) {
        HASH_DEL(sequence->model->table, sequence);
        free_sequence(sequence);
    }
}

void sequences_end_for_model(struct model_sequences *model)
{
    HASH_RELEASE_ALL(model->table, free_sequence);
}
