#include "onnx/passes.h"

#include "onnx/draft/order.h"
#include "onnx/draft/resolve.h"
#include "onnx/emit.h"
#include "onnx/external.h"

struct graph *load_model(const void *bytes, size_t size, struct source *source, struct error *error)
{
    struct loader loader = {
        .source = source, .scratch.reservation = source->reservation, .error = error};
    struct draft_model draft;
    loader.graph = graph_create();
    if (!loader.graph) {
        error_no_memory(error);
        return NULL;
    }
    loader.graph->arena.reservation = loader.graph->bulk.arena.reservation = source->reservation;
    bool ok = decode_model(&loader.decoded, bytes, size, source->reservation, error) &&
              resolve_model(&loader, &draft) && order_block(&loader, draft.main) &&
              announce_external_files(&loader, draft.main) && emit_graph(&loader, &draft);
    loader.graph->arena.reservation = loader.graph->bulk.arena.reservation = NULL;
    arena_free(&loader.decoded.arena);
    arena_free(&loader.scratch);
    if (ok)
        return loader.graph;
    graph_release(loader.graph);
    return NULL;
}
