#include "server/models/parse.h"

#include <malloc.h>

#include "ops/ops.h"

static void drop_graph(struct parse *parse)
{
    graph_release(parse->graph);
    parse->graph = NULL;
}

static void read_graph(uv_work_t *work)
{
    struct parse *parse = CONTAINER_OF(work, struct parse, work);
    parse->graph =
        parse->path ? onnx_load_path(parse->path, &parse->error)
                    : onnx_load_within(&parse->reservation, parse->bytes, parse->size, parse->files,
                                       parse->file_count, &parse->missing, &parse->error);
    if (parse->graph && !parse->any_ops && !ops_check_graph(parse->graph, &parse->error))
        drop_graph(parse);
}

static void spill_weights(uv_work_t *work)
{
    struct parse *parse = CONTAINER_OF(work, struct parse, work);
    if (bulk_spill(&parse->graph->bulk))
        return;
    error_no_memory(&parse->error);
    drop_graph(parse);
}

static void finish(uv_work_t *work, int status)
{
    struct parse *parse = CONTAINER_OF(work, struct parse, work);
    if (status == UV_ECANCELED) {
        error_set(&parse->error, STATUS_CANCELLED, "the load was cancelled");
        drop_graph(parse);
    }
    struct graph *graph = parse->graph;
    struct error error = parse->error;
    parse->registry->parsing--;
    struct arena missing = parse->missing.arena;
    parse->done(parse, graph, &error);
    graph_release(graph);
    arena_free(&missing);
    malloc_trim(0); /* The parser's scratch, and the graph if it was a second copy. */
}

/* Writing the weights out is slow, so it is left out for a graph that is sure to be dropped. */
static void on_read(uv_work_t *work, int status)
{
    struct parse *parse = CONTAINER_OF(work, struct parse, work);
    reservation_return(&parse->reservation);
    if (parse->cancelled) {
        finish(work, UV_ECANCELED);
    } else if (!parse->graph || parse->any_ops ||
               registry_has_graph(parse->registry, parse->graph)) {
        finish(work, status);
    } else if (parse->admit(parse, parse->graph, &parse->error)) {
        uv_queue_work(work->loop, work, spill_weights, finish);
    } else {
        drop_graph(parse);
        finish(work, status);
    }
}

void parse_start(struct registry *registry, struct parse *parse)
{
    parse->graph = NULL;
    parse->registry = registry;
    registry->parsing++;
    uv_queue_work(registry->loop, &parse->work, read_graph, on_read);
}

void parse_cancel(struct parse *parse)
{
    parse->cancelled = true;
    uv_cancel((uv_req_t *)&parse->work);
}
