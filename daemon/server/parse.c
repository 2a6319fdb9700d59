#include "server/parse.h"

#include <malloc.h>

#include "ops/ops.h"

static struct graph *read_graph(struct parse *parse)
{
    if (parse->path)
        return onnx_load_path(parse->path, &parse->error);
    return (parse->any_ops ? onnx_inspect : onnx_load)(parse->bytes, parse->size, parse->files,
                                                       parse->file_count, &parse->error);
}

static void on_worker(uv_work_t *work)
{
    struct parse *parse = CONTAINER_OF(work, struct parse, work);
    struct graph *graph = read_graph(parse);
    if (graph && (parse->any_ops || ops_check_graph(graph, &parse->error)))
        parse->graph = graph;
    else
        graph_release(graph);
}

static void on_parsed(uv_work_t *work, int status)
{
    struct parse *parse = CONTAINER_OF(work, struct parse, work);
    struct server *server = work->loop->data;
    struct graph *graph = parse->graph;
    struct error error = parse->error;
    if (status == UV_ECANCELED)
        error_set(&error, STATUS_CANCELLED, "the load was cancelled");
    server->parsing--;
    parse->done(parse, graph, &error);
    graph_release(graph);
    malloc_trim(0); /* The parser's scratch, and the graph if it was a second copy. */
}

void parse_start(struct server *server, struct parse *parse)
{
    parse->graph = NULL;
    server->parsing++;
    uv_queue_work(&server->loop, &parse->work, on_worker, on_parsed);
}

void parse_cancel(struct parse *parse)
{
    uv_cancel((uv_req_t *)&parse->work);
}
