/* The methods that load, unload and list models. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "server/methods/methods.h"
#include "server/models/parse.h"
#include "server/models/registry.h"

enum {
    DESCRIPTION_KEYS = 5
};

/* A connection's models are read one at a time, so that it cannot take every worker. */
struct load {
    struct work work;
    struct request *request;
    const char *name; /* NULL for a private model. */
    struct model_origin origin;
    struct parse parse;
    struct passed_file **passed; /* Retained. */
    size_t passed_count;
    uint64_t passed_bytes;
    size_t deposit; /* Charged for the model while its weights are written out. */
    struct load *prev, *next;
};

static void pack_declared_shape(struct packer *packer, const struct declaration *declared)
{
    if (!declared->has_shape) {
        pack_nil(packer);
        return;
    }
    pack_array(packer, (size_t)declared->shape.rank);
    for (int i = 0; i < declared->shape.rank; i++) {
        if (declared->shape.dims[i] != FREE_DIM)
            pack_int(packer, declared->shape.dims[i]);
        else if (declared->dim_names[i])
            pack_string(packer, declared->dim_names[i]);
        else
            pack_nil(packer);
    }
}

static void pack_declarations(struct packer *packer, const char *key,
                              const struct declaration *declared, int count)
{
    pack_string(packer, key);
    pack_array(packer, (size_t)count);
    for (int i = 0; i < count; i++) {
        pack_map(packer, 3);
        pack_string_entry(packer, "name", declared[i].name);
        pack_string_entry(packer, "dtype", dtype_name(declared[i].dtype));
        pack_string(packer, "shape");
        pack_declared_shape(packer, &declared[i]);
    }
}

static void pack_header(struct packer *packer, const struct model_header *header)
{
    pack_string(packer, "header");
    pack_map(packer, 6);
    pack_string_entry(packer, "producer_name", header->producer_name);
    pack_string_entry(packer, "domain", header->domain);
    pack_string(packer, "model_version");
    pack_int(packer, header->model_version);
    pack_string_entry(packer, "doc_string", header->doc_string);
    pack_string_entry(packer, "graph_name", header->graph_name);
    pack_string_entry(packer, "graph_doc_string", header->graph_doc_string);
}

static void pack_description(struct packer *packer, const char *name, const struct graph *graph)
{
    pack_string_entry(packer, "model", name);
    pack_string(packer, "metadata");
    pack_map(packer, (size_t)graph->property_count);
    for (int i = 0; i < graph->property_count; i++)
        pack_string_entry(packer, graph->properties[i].key, graph->properties[i].value);
    pack_declarations(packer, "inputs", graph->inputs, graph->main.input_count);
    pack_declarations(packer, "outputs", graph->outputs, graph->main.output_count);
    pack_header(packer, &graph->header);
}

/* `model` may be NULL. */
static bool may_change(const struct session *session, const struct model *model,
                       struct error *error)
{
    if (model && model->kind == MODEL_SERVED)
        return error_set(error, STATUS_PERMISSION_DENIED,
                         "model \"%s\" is served from the daemon's models folder", model->name);
    return !model || user_controls(session->connection.user, model->owner->uid) ||
           error_set(error, STATUS_PERMISSION_DENIED, "model \"%s\" belongs to uid %u", model->name,
                     model->owner->uid);
}

static bool may_take_name(const struct session *session, const char *name, struct error *error)
{
    return !name ||
           may_change(session, registry_get(session->service->registry.models, name), error);
}

static void describe(struct request *request, const char *name, const struct graph *graph)
{
    struct packer reply = {0};
    pack_reply(&reply, request->id, DESCRIPTION_KEYS);
    pack_description(&reply, name, graph);
    request_reply(request, &reply);
}

static struct account *model_payer(struct session *loader, const char *name)
{
    return name ? &loader->connection.user->account : &loader->connection.account;
}

static bool install(struct load *load, struct graph *graph, struct error *error)
{
    struct session *session = session_of(load->request->connection);
    struct registry *registry = &session->service->registry;
    /* The name may have been taken while the model was read. */
    if (!may_take_name(session, load->name, error))
        return false;
    struct model *model = model_create(registry, session->connection.user,
                                       model_payer(session, load->name), load->name, graph, error);
    bool installed =
        model && registry_put(load->name ? &registry->models : &session->models, model, error);
    if (installed) {
        if (!load->name) /* Everyone sees a named model, and its path is not theirs to see. */
            model->origin = load->origin;
        describe(load->request, model->name, graph);
    }
    model_release(model);
    return installed;
}

static bool admit(struct parse *parse, const struct graph *graph, struct error *error)
{
    struct load *load = CONTAINER_OF(parse, struct load, parse);
    struct session *session = session_of(load->request->connection);
    if (!may_take_name(session, load->name, error) ||
        !budget_take(model_payer(session, load->name), BUDGET_MODELS, model_cost(graph), error))
        return false;
    load->deposit = model_cost(graph);
    return true;
}

static void on_parsed(struct parse *parse, struct graph *graph, struct error *error)
{
    struct load *load = CONTAINER_OF(parse, struct load, parse);
    struct request *request = load->request;
    struct session *session = session_of(request->connection);
    budget_refund(model_payer(session, load->name), BUDGET_MODELS, load->deposit);
    if (!graph)
        budget_explain(&session->service->accounts.total, BUDGET_REQUESTS, &parse->reservation,
                       error);
    DL_DELETE(session->loads, load);
    if (session->loads)
        parse_start(&session->service->registry, &session->loads->parse);
    message_buffer_free(&request->buffer); /* Loads are too rare for it to be worth keeping. */
    if (!graph && load->name)
        error_wrap(error, "model \"%s\"", load->name);
    if (graph && parse->any_ops)
        describe(request, "", graph);
    else if (!request->answered && !(graph && install(load, graph, error)))
        request_fail_missing(request, error, parse->missing.locations, parse->missing.count);
    request_release(request);
}

static void stop_load(struct work *work)
{
    struct load *load = CONTAINER_OF(work, struct load, work);
    struct session *session = session_of(load->request->connection);
    if (load == session->loads) {
        parse_cancel(&load->parse);
    } else {
        DL_DELETE(session->loads, load);
        request_release(load->request);
    }
}

static void dispose_load(struct work *work)
{
    struct load *load = CONTAINER_OF(work, struct load, work);
    while (load->passed_count > 0)
        passed_file_release(load->passed[--load->passed_count]);
}

static void start_load(struct load *load)
{
    struct session *session = session_of(load->request->connection);
    request_retain(load->request);
    load->work.stop = stop_load;
    DL_APPEND(session->loads, load);
    if (load == session->loads)
        parse_start(&session->service->registry, &load->parse);
}

static int by_location(const void *a, const void *b)
{
    return strcmp(((const struct onnx_file *)a)->location, ((const struct onnx_file *)b)->location);
}

/* A sparse file of any size costs its sender nothing, so it is weighed before it is read. */
static bool take_passed(struct load *load, const msgpack_object *map, struct onnx_file *file,
                        struct error *error)
{
    struct session *session = session_of(load->request->connection);
    uint64_t id;
    if (!argument_check_keys(map, KEYS("file"), "key", error) ||
        !argument_uint(value_get(map, "file"), "file", 0, UINT64_MAX, &id, error))
        return false;
    struct passed_file *passed = files_retain(&session->files, id, error);
    if (!passed)
        return false;
    load->passed[load->passed_count++] = passed;
    *file = (struct onnx_file){file->location, .size = passed->size, .fd = &passed->fd};
    load->passed_bytes += passed->size;
    uint64_t limit = model_payer(session, load->name)->limit[BUDGET_MODELS];
    return load->passed_bytes <= limit ||
           budget_check(model_payer(session, load->name), BUDGET_MODELS, load->passed_bytes, error);
}

static bool read_file(struct load *load, const msgpack_object_kv *entry, struct onnx_file *file,
                      struct error *error)
{
    file->location = argument_string(&entry->key, "a location", &load->request->arena, error);
    if (!file->location)
        return false;
    if (entry->val.type == MSGPACK_OBJECT_MAP)
        return take_passed(load, &entry->val, file, error) ||
               error_wrap(error, "%s", value_quote(&entry->key).text);
    if (entry->val.type != MSGPACK_OBJECT_BIN)
        return argument_refuse(&entry->val, value_quote(&entry->key).text,
                               "a bin or a registered file", error);
    file->data = entry->val.via.bin.ptr;
    file->size = entry->val.via.bin.size;
    return true;
}

static bool read_files(struct load *load, const msgpack_object *map, struct error *error)
{
    if (!argument_map(map, "files", error))
        return false;
    struct onnx_file *files = request_alloc(load->request, map->via.map.size, sizeof *files, error);
    load->passed = request_alloc(load->request, map->via.map.size, sizeof(void *), error);
    if (!files || !load->passed)
        return false;
    size_t count = 0;
    for (uint32_t i = 0; i < map->via.map.size; i++) {
        const msgpack_object_kv *entry = &map->via.map.ptr[i];
        if (entry->val.type != MSGPACK_OBJECT_NIL &&
            !read_file(load, entry, &files[count++], error))
            return error_wrap(error, "files");
    }
    qsort(files, count, sizeof *files, by_location);
    for (size_t i = 1; i < count; i++)
        if (by_location(&files[i - 1], &files[i]) == 0)
            return error_set(error, STATUS_INVALID_ARGUMENT, "files: \"%s\" is repeated",
                             files[i].location);
    load->parse.files = files;
    load->parse.file_count = count;
    return true;
}

static bool read_name(struct load *load, const msgpack_object *name, struct error *error)
{
    load->name = argument_string(name, "name", &load->request->arena, error);
    return load->name && model_check_name(load->name, error) &&
           may_take_name(session_of(load->request->connection), load->name, error);
}

/* Keeps the end of a long text, which says most about a path, and nothing that moves a cursor. */
static bool read_label(struct load *load, const msgpack_object *arguments, const char *key,
                       char *label, size_t size, struct error *error)
{
    const msgpack_object *value = value_get(arguments, key);
    const char *text = value ? argument_string(value, key, &load->request->arena, error) : "";
    if (!text)
        return false;
    text += strlen(text) - MIN(strlen(text), size - 1);
    for (; *text; text++)
        *label++ = iscntrl((unsigned char)*text) ? '?' : *text;
    return true;
}

static bool read_origin(struct load *load, const msgpack_object *arguments, struct error *error)
{
    struct model_origin *origin = &load->origin;
    return read_label(load, arguments, "file", origin->file, sizeof origin->file, error) &&
           read_label(load, arguments, "program", origin->program, sizeof origin->program, error);
}

/* The worker draws on the pool as it goes. Without one, its graph is taken to be like the files. */
static bool reserve_for_graph(struct load *load, struct error *error)
{
    load->parse.reservation.pool = load->request->connection->account.pools[BUDGET_REQUESTS];
    if (load->parse.reservation.pool)
        return true;
    uint64_t bytes = load->parse.size;
    for (size_t i = 0; i < load->parse.file_count; i++)
        bytes += load->parse.files[i].size;
    return request_reserve(load->request, bytes, error);
}

bool method_model_load(struct request *request, const msgpack_object *arguments,
                       struct error *error)
{
    const msgpack_object *data = value_get(arguments, "data");
    const msgpack_object *name = value_get(arguments, "name");
    const msgpack_object *files = value_get(arguments, "files");
    if (!value_is(data, MSGPACK_OBJECT_BIN))
        return argument_refuse(data, "data", "the bytes of an ONNX file, as a bin", error);
    struct load *load = request_alloc(request, 1, sizeof *load, error);
    if (!load)
        return false;
    *load = (struct load){
        .work.dispose = dispose_load,
        .request = request,
        .parse = {.bytes = data->via.bin.ptr,
                  .size = data->via.bin.size,
                  .admit = admit,
                  .done = on_parsed},
    };
    request->work = &load->work;
    if ((name && !read_name(load, name, error)) || (files && !read_files(load, files, error)) ||
        !argument_flag(value_get(arguments, "describe_only"), "describe_only", &load->parse.any_ops,
                       error) ||
        !read_origin(load, arguments, error) || !reserve_for_graph(load, error) ||
        !request_defer(request, 0, error))
        return false;
    start_load(load);
    return true;
}

bool method_model_unload(struct request *request, const msgpack_object *arguments,
                         struct error *error)
{
    struct session *session = session_of(request->connection);
    struct model *model = session_find_model(session, value_get(arguments, "model"), error);
    if (!model || !may_change(session, model, error))
        return false;
    bool private = model->kind == MODEL_PRIVATE;
    registry_remove(private ? &session->models : &session->service->registry.models, model);
    request_reply_empty(request);
    return true;
}

bool method_model_list(struct request *request, const msgpack_object *arguments,
                       struct error *error)
{
    (void)arguments, (void)error;
    const struct model *shared = session_of(request->connection)->service->registry.models;
    const struct model *own = session_of(request->connection)->models;
    struct packer reply = {0};
    pack_reply(&reply, request->id, 1);
    pack_string(&reply, "models");
    pack_array(&reply, HASH_COUNT(shared) + HASH_COUNT(own));
    const struct model *tables[] = {shared, own};
    for (size_t i = 0; i < COUNT_OF(tables); i++) {
        for (const struct model *model = tables[i]; model; model = model->hh.next) {
            pack_map(&reply, DESCRIPTION_KEYS);
            pack_description(&reply, model->name, model->shared->graph);
        }
    }
    request_reply(request, &reply);
    return true;
}
