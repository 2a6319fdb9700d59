#include "client/provider/eligible.h"

#include <stdio.h>

#include "client/provider/onnx/export.h"

static bool has_seed(const struct outline_node *node)
{
    const OrtOpAttr *seed = NULL;
    ort->ReleaseStatus(ort->Node_GetAttributeByName(node->handle, "seed", &seed));
    return seed;
}

static bool is_random(const struct outline_node *node)
{
    return strncmp(node->op, "Random", strlen("Random")) == 0 ||
           strcmp(node->op, "Bernoulli") == 0 || strcmp(node->op, "Multinomial") == 0;
}

/* Seeds, and set_seed(), promise the numbers of ONNX Runtime's generator. tkd has another. */
static bool needs_own_generator(const struct outline_node *node, bool random)
{
    bool may_train = strcmp(node->op, "Dropout") == 0 && node->inputs.count > 2;
    if (may_train || (is_random(node) && (!random || has_seed(node))))
        return true;
    for (size_t i = 0; i < node->subgraph_count; i++)
        for (size_t j = 0; j < node->subgraphs[i].node_count; j++)
            if (needs_own_generator(&node->subgraphs[i].nodes[j], random))
                return true;
    return false;
}

static bool have_dtypes(struct node_args list)
{
    tk_dtype dtype;
    for (size_t i = 0; i < list.count; i++)
        if (list.items[i].info && !dtype_of_element(list.items[i].element, &dtype))
            return false;
    return true;
}

/* A reason not to ask the daemon, or NULL. */
static const char *objection(const struct outline_node *node, const struct settings *settings)
{
    if (!have_dtypes(node->inputs) || !have_dtypes(node->captures) || !have_dtypes(node->outputs))
        return "it has a type that tkd lacks";
    if (needs_own_generator(node, settings->random))
        return "it draws random numbers";
    return NULL;
}

static void decline(struct offer *offer, size_t index, const char *reason)
{
    const struct outline_node *node = &offer->outline.nodes[index];
    offer->eligible[index] = false;
    ort_note(offer->logger, "%s \"%s\" stays with ONNX Runtime: %s", node->op, node->name, reason);
}

struct question_name {
    char text[24];
};

static struct question_name question_name(size_t index)
{
    struct question_name name;
    (void)snprintf(name.text, sizeof name.text, "%zu", index);
    return name;
}

static void add_question(struct offer *offer, size_t index, struct protobuf *onnx,
                         tk_request *request)
{
    const struct outline_node *node = &offer->outline.nodes[index];
    const char *reason = objection(node, &offer->link->settings);
    if (reason) {
        decline(offer, index, reason);
        return;
    }
    /* This fails for an attribute that the interface cannot read, such as a sparse tensor. */
    OrtStatus *status =
        export_model(&(struct export_job){offer->graph, node, 1, node->outputs}, onnx);
    offer->eligible[index] = true;
    if (status)
        decline(offer, index, ort->GetErrorMessage(status));
    else
        tk_file(request, question_name(index).text, onnx->bytes, onnx->size);
    ort->ReleaseStatus(status);
}

static bool has_questions(const struct offer *offer)
{
    return memchr(offer->eligible, true, offer->outline.node_count);
}

static OrtStatus *ask(struct offer *offer, tk_request *request)
{
    link_lock(offer->link);
    tk_reply *reply = link_call(offer->link, request);
    const tk_value *refused = tk_get(tk_result(reply), "refused");
    for (size_t i = 0; i < offer->outline.node_count; i++) {
        const char *reason = tk_string(tk_get(refused, question_name(i).text));
        if (reason)
            decline(offer, i, reason);
    }
    OrtStatus *status = link_status(offer->link, reply);
    tk_reply_free(reply);
    link_unlock(offer->link);
    return status;
}

OrtStatus *find_eligible(struct offer *offer)
{
    size_t count = offer->outline.node_count;
    struct protobuf *questions = ARENA_NEW(&offer->arena, struct protobuf, count);
    offer->eligible = ARENA_NEW(&offer->arena, bool, count);
    if (!questions || !offer->eligible)
        return ort_no_memory();
    tk_request *request = tk_method("model.check");
    for (size_t i = 0; i < count; i++)
        if (!offer->outline.nodes[i].taken)
            add_question(offer, i, &questions[i], request);
    OrtStatus *status = NULL;
    if (has_questions(offer))
        status = ask(offer, request);
    else
        tk_request_free(request);
    for (size_t i = 0; i < count; i++)
        free(questions[i].bytes);
    return status;
}
