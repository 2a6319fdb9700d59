#include "client/provider/run/part.h"

#include <errno.h>
#include <stdio.h>
#include <sys/mman.h>

#include "client/provider/onnx/export.h"
#include "client/provider/run/memory.h"

struct part {
    OrtNodeComputeInfo info;
    struct link *link;
    struct arena arena;
    const char *file;
    struct protobuf onnx;
    struct spool weights;
    const char **inputs, **outputs; /* In the fused node's order. NULL for a constant. */
    size_t input_count, output_count;
    atomic_uint *uses; /* Of each output. */

    /* Under the link's lock. A private model's name means nothing on another connection. */
    char model[32];
    uint64_t connection;
    bool too_large_to_keep;
};

/* An input of one run. */
struct feed {
    struct tensor_view view;
    tk_dtype dtype;
    struct contents contents;
};

static bool is_loaded(const struct part *part)
{
    return part->connection && part->connection == tk_connection(part->link->client);
}

/* The weights go as `mapped` bytes, or without those as their file's descriptor. */
static tk_reply *send_model(const struct part *part, const void *mapped)
{
    tk_request *request = tk_load(NULL, part->onnx.bytes, part->onnx.size);
    tk_arg_string(request, "file", part->file);
    tk_arg_string(request, "program", part->link->settings.program);
    if (mapped)
        tk_file(request, SPOOL_LOCATION, mapped, part->weights.size);
    else if (part->weights.is_open)
        tk_file_descriptor(request, SPOOL_LOCATION, part->weights.file);
    return link_call(part->link, request);
}

/* For a daemon that will not take the descriptor. */
static OrtStatus *send_mapped(const struct part *part, tk_reply **reply)
{
    const struct spool *spool = &part->weights;
    void *mapped = mmap(NULL, spool->size, PROT_READ, MAP_PRIVATE, spool->file, 0);
    tk_reply_free(*reply);
    if (mapped == MAP_FAILED)
        return ort_error(ORT_FAIL, "tkd: unavailable: cannot map the weights: %s", strerror(errno));
    *reply = send_model(part, mapped);
    munmap(mapped, spool->size);
    return NULL;
}

static OrtStatus *load(struct part *part)
{
    tk_reply *reply = send_model(part, NULL);
    if (tk_reply_status(reply) == TK_NOT_FOUND && part->weights.is_open)
        TRY(send_mapped(part, &reply));
    const char *name = tk_string(tk_get(tk_result(reply), "model"));
    (void)snprintf(part->model, sizeof part->model, "%s", name ? name : "");
    part->connection = name ? tk_connection(part->link->client) : 0;
    OrtStatus *status = link_status(part->link, reply);
    tk_reply_free(reply);
    return status;
}

static OrtStatus *read_feeds(const struct part *part, OrtKernelContext *context, struct feed *feeds)
{
    for (size_t i = 0; i < part->input_count; i++) {
        const OrtValue *value;
        if (!part->inputs[i])
            continue;
        TRY(ort->KernelContext_GetInput(context, i, &value));
        TRY(view_tensor(value, &feeds[i].view));
        if (!dtype_of_element(feeds[i].view.element, &feeds[i].dtype))
            return ort_error(ORT_EP_FAIL, "tkd has no dtype for \"%s\"", part->inputs[i]);
        TRY(memory_read(&feeds[i].view, part->link, &feeds[i].contents));
    }
    return NULL;
}

static tk_request *make_request(const struct part *part, const struct feed *feeds)
{
    tk_request *request = tk_infer(part->model);
    for (size_t i = 0; i < part->input_count; i++) {
        const struct feed *feed = &feeds[i];
        if (feed->contents.resident)
            tk_input_from(request, part->inputs[i], feed->contents.resident);
        else if (part->inputs[i])
            tk_input(request, part->inputs[i], feed->dtype, (int)feed->view.rank, feed->view.dims,
                     feed->contents.data);
    }
    return request;
}

/* Nothing says where an output is bound for, so it is taken to go where the last one went. */
static bool keep_outputs(const struct part *part, tk_request *request)
{
    bool any = false;
    for (size_t i = 0; i < part->output_count && !part->too_large_to_keep; i++) {
        if (atomic_exchange(&part->uses[i], 0) == USE_FED) {
            tk_keep(request, part->outputs[i]);
            any = true;
        }
    }
    return any;
}

static OrtStatus *infer_once(struct part *part, const struct feed *feeds, tk_reply **reply)
{
    if (!is_loaded(part))
        TRY(load(part));
    tk_request *request = make_request(part, feeds);
    bool keeps = keep_outputs(part, request);
    *reply = link_run(part->link, request);
    tk_status status = tk_reply_status(*reply);
    if (keeps && (status == TK_TOO_LARGE || status == TK_OVERLOADED)) {
        tk_reply_free(*reply);
        *reply = link_run(part->link, make_request(part, feeds));
        part->too_large_to_keep |= status == TK_TOO_LARGE && tk_reply_status(*reply) == TK_OK;
    }
    return NULL;
}

/* With the link locked. That the daemon has restarted shows only once a request is sent. */
static OrtStatus *infer(struct part *part, const struct feed *feeds, tk_reply **reply)
{
    uint64_t connection = part->connection;
    TRY(infer_once(part, feeds, reply));
    if (tk_reply_status(*reply) == TK_NOT_FOUND &&
        connection != tk_connection(part->link->client)) {
        tk_reply_free(*reply);
        *reply = NULL;
        TRY(infer_once(part, feeds, reply));
    }
    return link_status(part->link, *reply);
}

static OrtStatus *set_outputs(const struct part *part, OrtKernelContext *context,
                              const tk_reply *reply, struct answer *answer)
{
    for (size_t i = 0; i < part->output_count; i++) {
        const tk_tensor *tensor = tk_output_named(reply, part->outputs[i]);
        OrtValue *value = NULL;
        struct tensor_view view;
        tk_dtype dtype;
        if (!tensor)
            return ort_error(ORT_FAIL, "tkd did not give \"%s\"", part->outputs[i]);
        TRY(ort->KernelContext_GetOutput(context, i, tk_tensor_shape(tensor),
                                         (size_t)tk_tensor_rank(tensor), &value));
        TRY(view_tensor(value, &view));
        if (!dtype_of_element(view.element, &dtype) || dtype != tk_tensor_dtype(tensor))
            return ort_error(ORT_EP_FAIL, "tkd gave \"%s\" as %s, which ONNX Runtime did not infer",
                             part->outputs[i], tk_dtype_name(tk_tensor_dtype(tensor)));
        TRY(memory_hold(&view, answer, tensor, &part->uses[i]));
    }
    return NULL;
}

static OrtStatus *run(struct part *part, OrtKernelContext *context, struct feed *feeds)
{
    TRY(read_feeds(part, context, feeds));
    tk_reply *reply = NULL;
    link_lock(part->link);
    OrtStatus *status = infer(part, feeds, &reply);
    link_unlock(part->link);
    struct answer *answer = answer_create(part->link, reply);
    if (!status)
        status = answer ? set_outputs(part, context, reply, answer) : ort_no_memory();
    answer_release(answer);
    return status;
}

static OrtStatus *compute(OrtNodeComputeInfo *info, void *state, OrtKernelContext *context)
{
    (void)state;
    struct part *part = CONTAINER_OF(info, struct part, info);
    struct feed *feeds = calloc(part->input_count + 1, sizeof *feeds);
    if (!feeds)
        return ort_no_memory();
    OrtStatus *status = run(part, context, feeds);
    for (size_t i = 0; i < part->input_count; i++)
        answer_release(feeds[i].contents.answer);
    free(feeds);
    return status;
}

static OrtStatus *create_state(OrtNodeComputeInfo *info, OrtNodeComputeContext *context,
                               void **state)
{
    (void)context;
    *state = info;
    return NULL;
}

static void release_state(OrtNodeComputeInfo *info, void *state)
{
    (void)info, (void)state;
}

static const char **copy_names(struct arena *arena, struct node_args list)
{
    const char **names = ARENA_NEW(arena, const char *, list.count);
    for (size_t i = 0; names && i < list.count; i++) {
        const char *name = list.items[i].name;
        if (!list.items[i].constant && !(names[i] = arena_string(arena, name, strlen(name))))
            return NULL;
    }
    return names;
}

static OrtStatus *describe(struct part *part, struct arena *scratch, const OrtGraph *graph,
                           const OrtNode *fused)
{
    struct outline_graph outline;
    struct outline_node ports;
    const char *path;
    TRY(outline_read(scratch, graph, &outline));
    TRY(outline_ports(scratch, fused, &ports));
    TRY(ort->Graph_GetModelPath(graph, &path));
    part->file = arena_string(&part->arena, path, strlen(path));
    part->inputs = copy_names(&part->arena, ports.inputs);
    part->outputs = copy_names(&part->arena, ports.outputs);
    part->input_count = ports.inputs.count;
    part->output_count = ports.outputs.count;
    if (!part->file || !part->inputs || !part->outputs)
        return ort_no_memory();
    struct export_job job = {graph, outline.nodes, outline.node_count, ports.outputs,
                             &part->weights};
    return export_model(&job, &part->onnx);
}

OrtStatus *part_compile(struct link *link, const OrtGraph *graph, const OrtNode *fused,
                        OrtNodeComputeInfo **info)
{
    struct part *part = malloc(sizeof *part);
    if (!part)
        return ort_no_memory();
    *part = (struct part){{OLDEST_API, create_state, compute, release_state}, link_retain(link)};
    *info = &part->info;
    struct arena scratch = {0};
    OrtStatus *status = describe(part, &scratch, graph, fused);
    arena_free(&scratch);
    TRY(status);
    link_lock(link);
    part->uses = ARENA_NEW(&link->arena, atomic_uint, part->output_count);
    status = part->uses ? load(part) : ort_no_memory();
    link_unlock(link);
    return status;
}

void part_free(OrtNodeComputeInfo *info)
{
    struct part *part = CONTAINER_OF(info, struct part, info);
    /* A tensor that outlives the session keeps the connection open. Nothing waits for this. */
    link_lock(part->link);
    if (is_loaded(part)) {
        tk_request *request = tk_unload(part->model);
        tk_reply_free(tk_submit(part->link->client, request, NULL));
        tk_request_free(request);
    }
    link_unlock(part->link);
    link_release(part->link);
    spool_close(&part->weights);
    free(part->onnx.bytes);
    arena_free(&part->arena);
    free(part);
}
