#include "client/provider/claim.h"

#include "client/provider/eligible.h"

#define TYPICAL_FREE_DIM 16

static OrtStatus *wait_for(const size_t *stages, size_t id_count, struct node_args reads,
                           size_t *stage)
{
    for (size_t i = 0; i < reads.count; i++) {
        const OrtNode *producer = NULL;
        size_t id;
        bool outer = false;
        if (reads.items[i].info)
            TRY(ort->ValueInfo_IsFromOuterScope(reads.items[i].info, &outer));
        if (reads.items[i].info && !outer)
            TRY(ort->ValueInfo_GetValueProducer(reads.items[i].info, &producer, NULL));
        if (!producer)
            continue;
        TRY(ort->Node_GetId(producer, &id));
        if (id < id_count)
            *stage = MAX(*stage, stages[id]);
    }
    return NULL;
}

/*
 * Stages alternate: even ones are ONNX Runtime's and odd ones tkd's. Each node goes to the first
 * of its kind that is no earlier than what it reads. So no path leaves a stage and comes back, and
 * the odd stages are as few parts as there can be.
 */
static OrtStatus *find_stages(const struct offer *offer, size_t *stages, size_t id_count)
{
    for (size_t i = 0; i < offer->outline.node_count; i++) {
        const struct outline_node *node = &offer->outline.nodes[i];
        size_t stage = 0;
        TRY(wait_for(stages, id_count, node->inputs, &stage));
        TRY(wait_for(stages, id_count, node->captures, &stage));
        stages[node->id] = stage + (stage % 2 != offer->eligible[i]);
    }
    return NULL;
}

static double count_elements(struct node_args list)
{
    double count = 0;
    for (size_t i = 0; i < list.count; i++)
        count += arg_elements(&list.items[i], TYPICAL_FREE_DIM);
    return count;
}

/* A measure of work that knows no op: what the node reads and writes. */
static double elements_moved(const struct outline_node *node)
{
    double count = count_elements(node->inputs) + count_elements(node->outputs);
    for (size_t i = 0; i < node->subgraph_count; i++)
        for (size_t j = 0; j < node->subgraphs[i].node_count; j++)
            count += elements_moved(&node->subgraphs[i].nodes[j]);
    return count;
}

static OrtStatus *claim_stage(const struct offer *offer, const size_t *stages, size_t stage,
                              const OrtNode **members, OrtEpGraphSupportInfo *claims)
{
    size_t count = 0;
    double elements = 0;
    for (size_t i = 0; i < offer->outline.node_count; i++) {
        const struct outline_node *node = &offer->outline.nodes[i];
        if (stages[node->id] == stage) {
            members[count++] = node->handle;
            elements += elements_moved(node);
        }
    }
    if (count == 0)
        return NULL;
    if (elements < offer->link->settings.min_elements) {
        ort_note(offer->logger, "%zu nodes stay with ONNX Runtime: they move only %.0f elements",
                 count, elements);
        return NULL;
    }
    OrtNodeFusionOptions options = {OLDEST_API, .drop_constant_initializers = true};
    return ort_ep->EpGraphSupportInfo_AddNodesToFuse(claims, members, count, &options);
}

static OrtStatus *claim_stages(struct offer *offer, OrtEpGraphSupportInfo *claims)
{
    size_t id_count = 0, last = 0;
    for (size_t i = 0; i < offer->outline.node_count; i++)
        id_count = MAX(id_count, offer->outline.nodes[i].id + 1);
    size_t *stages = ARENA_NEW(&offer->arena, size_t, id_count);
    const OrtNode **members = ARENA_NEW(&offer->arena, const OrtNode *, offer->outline.node_count);
    if (!stages || !members)
        return ort_no_memory();
    TRY(find_stages(offer, stages, id_count));
    for (size_t id = 0; id < id_count; id++)
        last = MAX(last, stages[id]);
    for (size_t stage = 1; stage <= last; stage += 2)
        TRY(claim_stage(offer, stages, stage, members, claims));
    return NULL;
}

/* Any other op with a subgraph is a function, as SequenceMap is. */
static bool runs_its_subgraphs(const struct outline_node *node)
{
    return strcmp(node->op, "If") == 0 || strcmp(node->op, "Loop") == 0 ||
           strcmp(node->op, "Scan") == 0 || strcmp(node->domain, "com.microsoft") == 0;
}

/*
 * A subgraph is offered before its parent. Only if it is untouched can the parent be taken whole,
 * or be inlined if it is a function, after which ONNX Runtime offers the subgraph again.
 */
static OrtStatus *must_stay_whole(const struct offer *within, const OrtNode *parent, bool *whole)
{
    struct outline_node outline = {0};
    struct offer offer = {within->link, within->logger, within->graph,
                          .outline = {.nodes = &outline, .node_count = 1}};
    OrtStatus *status = outline_read_node(&offer.arena, parent, &outline);
    *whole = true;
    if (!status && runs_its_subgraphs(&outline)) {
        status = find_eligible(&offer);
        *whole = !status && offer.eligible[0];
    }
    arena_free(&offer.arena);
    return status;
}

static OrtStatus *consider(struct offer *offer, OrtEpGraphSupportInfo *claims)
{
    const OrtNode *parent;
    TRY(ort->Graph_GetParentNode(offer->graph, &parent));
    bool whole = false;
    if (parent)
        TRY(must_stay_whole(offer, parent, &whole));
    if (whole)
        return NULL;
    TRY(outline_read(&offer->arena, offer->graph, &offer->outline));
    TRY(find_eligible(offer));
    return claim_stages(offer, claims);
}

OrtStatus *claim_parts(struct link *link, const OrtLogger *logger, const OrtGraph *graph,
                       OrtEpGraphSupportInfo *claims)
{
    struct offer offer = {link, logger, graph};
    OrtStatus *status = consider(&offer, claims);
    arena_free(&offer.arena);
    return status;
}

OrtStatus *claim_any_node(const OrtGraph *graph, OrtEpGraphSupportInfo *claims)
{
    struct arena arena = {0};
    struct outline_graph outline = {0};
    OrtStatus *status = outline_read(&arena, graph, &outline);
    size_t i = 0;
    while (!status && i < outline.node_count && outline.nodes[i].taken)
        i++;
    if (!status && i < outline.node_count)
        status =
            ort_ep->EpGraphSupportInfo_AddNodesToFuse(claims, &outline.nodes[i].handle, 1, NULL);
    arena_free(&arena);
    return status;
}
