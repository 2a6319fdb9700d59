#include "client/cli/workload/model.h"

#include <inttypes.h>
#include <string.h>

#include "client/cli/core/call.h"
#include "client/cli/core/file.h"
#include "client/cli/core/progress.h"
#include "client/cli/core/text.h"
#include "client/cli/workload/external.h"
#include "proto/util/nearest.h"

bool model_load(struct cli *cli, const char *path, const char *name, tk_request **request,
                tk_reply **reply)
{
    struct file file;
    if (!file_read(cli, path, &file))
        return false;
    *request = or_exit(tk_load(name, file.bytes, file.size));
    if (!name)
        tk_arg_string(*request, "file", path);
    *reply = progress_call(cli->client, *request, LOADING);
    if (!tk_missing_files(*reply))
        return cli_succeeded(cli, *reply);
    AUTO_REPLY *refusal = *reply;
    *reply = NULL;
    if (!external_data_add(cli, path, tk_missing_files(refusal), true, *request))
        return false;
    *reply = progress_call(cli->client, *request, LOADING);
    if (tk_reply_status(*reply) != TK_NOT_FOUND)
        return cli_succeeded(cli, *reply);

    /* The daemon would not take a descriptor. */
    tk_reply_free(*reply);
    *reply = NULL;
    tk_request_free(*request);
    *request = or_exit(tk_load(name, file.bytes, file.size));
    if (!external_data_add(cli, path, tk_missing_files(refusal), false, *request))
        return false;
    *reply = progress_call(cli->client, *request, LOADING);
    return cli_succeeded(cli, *reply);
}

const tk_value *model_find(struct cli *cli, const char *name, tk_reply **holder)
{
    *holder = cli_call(cli, tk_method("model.list"));
    if (!*holder)
        return NULL;
    const tk_value *models = tk_get(tk_result(*holder), "models");
    for (size_t i = 0; i < tk_length(models); i++) {
        if (strcmp(string_at(tk_at(models, i), "model"), name) == 0)
            return tk_at(models, i);
    }
    error_set(&cli->error, STATUS_NOT_FOUND,
              "\"%s\" is neither a .onnx file nor a loaded model (loaded: %s)", name,
              names_text(models, "model").text);
    names_suggest(cli, models, "model", name, strlen(name));
    return NULL;
}

static void append(struct names *names, bool separated, const char *text)
{
    size_t used = strlen(names->text);
    snprintf(names->text + used, sizeof names->text - used, "%s%s", separated ? ", " : "", text);
}

struct names names_text(const tk_value *list, const char *key)
{
    struct names names = {""};
    for (size_t i = 0; i < tk_length(list); i++)
        append(&names, i > 0, string_at(tk_at(list, i), key));
    return tk_length(list) > 0 ? names : (struct names){"none"};
}

bool names_suggest(struct cli *cli, const tk_value *list, const char *key, const char *typed,
                   size_t length)
{
    struct nearest nearest = nearest_to(typed, length);
    for (size_t i = 0; i < tk_length(list); i++)
        nearest_offer(&nearest, string_at(tk_at(list, i), key));
    return nearest_suggest(&nearest, "", &cli->error);
}

static void add_declarations(struct table *table, const char *role, const tk_value *list)
{
    for (size_t i = 0; i < tk_length(list); i++) {
        const tk_value *declaration = tk_at(list, i);
        const tk_value *shape = tk_get(declaration, "shape");
        struct names dims = {""};
        for (size_t axis = 0; axis < tk_length(shape); axis++) {
            const tk_value *dim = tk_at(shape, axis);
            char size[24] = "?";
            if (tk_kind_of(dim) == TK_KIND_INT)
                snprintf(size, sizeof size, "%" PRId64, tk_int(dim));
            append(&dims, axis > 0, tk_string(dim) ? tk_string(dim) : size);
        }
        table_add(table, "%s", role);
        table_add(table, "%s", string_at(declaration, "name"));
        table_add(table, "%s", string_at(declaration, "dtype"));
        if (shape)
            table_add(table, "[%s]", dims.text);
        else
            table_add(table, "any shape");
    }
}

void model_print(const tk_value *description)
{
    struct table table = {.columns = 4};
    add_declarations(&table, "  input", tk_get(description, "inputs"));
    add_declarations(&table, "  output", tk_get(description, "outputs"));
    table_finish(&table);
}
