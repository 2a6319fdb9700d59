/* The `infer` method: binds named tensors to a model, and runs it. */
#include "graph/signature.h"
#include "server/methods/methods.h"
#include "server/run/inputs.h"
#include "server/run/submit.h"

static bool bind_input(struct graph_run *run, const msgpack_object_kv *entry, bool *bound,
                       struct error *error)
{
    if (entry->key.type != MSGPACK_OBJECT_STR)
        return argument_refuse(&entry->key, "an input's name", "a string", error);
    int position =
        signature_input(run->graph, entry->key.via.str.ptr, entry->key.via.str.size, error);
    if (position < 0)
        return false;
    const struct declaration *declared = &run->graph->inputs[position];
    if (bound[position])
        return error_set(error, STATUS_INVALID_ARGUMENT, "input \"%s\" is repeated",
                         declared->name);
    bound[position] = true;
    struct task_tensor *input = &run->inputs[position];
    return (run_read_input(run, &entry->val, input, error) &&
            signature_bind(declared, &input->tensor, error)) ||
           error_wrap(error, "input \"%s\"", declared->name);
}

static bool bind_inputs(struct graph_run *run, const msgpack_object *map, struct error *error)
{
    const struct graph *graph = run->graph;
    size_t count = (size_t)graph->main.input_count;
    run->inputs = request_alloc(run->request, count, sizeof *run->inputs, error);
    bool *bound = request_alloc(run->request, count, sizeof *bound, error);
    if (!run->inputs || !bound || (map && !argument_map(map, "inputs", error)))
        return false;
    for (uint32_t i = 0; map && i < map->via.map.size; i++) {
        const msgpack_object_kv *entry = &map->via.map.ptr[i];
        if (entry->val.type != MSGPACK_OBJECT_NIL && !bind_input(run, entry, bound, error))
            return false;
    }
    for (size_t i = 0; i < count; i++)
        if (!bound[i])
            return error_set(error, STATUS_INVALID_ARGUMENT, "input \"%s\" is missing: expected %s",
                             graph->inputs[i].name, declaration_text(&graph->inputs[i]).text);
    return true;
}

/* An output that is named twice comes once, as it must in a map. */
static bool choose_outputs(struct graph_run *run, const msgpack_object *names, struct error *error)
{
    int count = run->graph->main.output_count;
    run->outputs = request_alloc(run->request, (size_t)count, sizeof *run->outputs, error);
    bool *chosen = request_alloc(run->request, (size_t)count, sizeof *chosen, error);
    if (!run->outputs || !chosen || (names && !argument_array(names, "outputs", error)))
        return false;
    if (!names || names->via.array.size == 0) {
        for (; run->output_count < count; run->output_count++)
            run->outputs[run->output_count].position = run->output_count;
        return true;
    }
    for (uint32_t i = 0; i < names->via.array.size; i++) {
        const msgpack_object *name = &names->via.array.ptr[i];
        if (name->type != MSGPACK_OBJECT_STR)
            return argument_refuse(name, "an output's name", "a string", error);
        int position = signature_output(run->graph, name->via.str.ptr, name->via.str.size, error);
        if (position < 0)
            return false;
        if (!chosen[position])
            run->outputs[run->output_count++].position = position;
        chosen[position] = true;
    }
    return true;
}

bool method_infer(struct request *request, const msgpack_object *arguments, struct error *error)
{
    struct model *model =
        session_find_model(session_of(request->connection), value_get(arguments, "model"), error);
    struct graph_run *run = model ? run_create(request, error) : NULL;
    if (!run)
        return false;
    run->model = model_retain(model);
    run->graph = graph_retain(model->shared->graph);
    request_count_in(request, &model->stats);
    return (bind_inputs(run, value_get(arguments, "inputs"), error) &&
            choose_outputs(run, value_get(arguments, "outputs"), error) &&
            run_start(run, arguments, error)) ||
           error_wrap(error, "model \"%s\"", model->name);
}
