/* One file at a time is read on a worker, warmed on the GPU, and only then put in place. */
#include "server/models/reload.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "base/log.h"
#include "server/methods/methods.h"
#include "server/models/parse.h"
#include "server/models/warmup.h"

#define SUFFIX ".onnx"
#define SUFFIX_LENGTH (sizeof SUFFIX - 1)

enum {
    WARMUP_LIMIT_MS = 120000 /* A model that loops for ever on zeros must not hold up the rest. */
};

enum outcome {
    OUTCOME_UNCHANGED,
    OUTCOME_LOADED,
    OUTCOME_REMOVED,
    OUTCOME_FAILED,
};

struct reload_entry {
    const char *name, *path;
    enum outcome outcome;
    struct error error;
    struct reload_entry *prev, *next;
};

struct waiter {
    struct request *request;
    struct waiter *next;
};

struct reload {
    struct server *server;
    struct arena arena; /* Holds the entries of one pass. */
    struct reload_entry *entries, *current;
    struct parse parse;
    struct warmup warmup; /* Has a model only while it runs. */
    uv_timer_t warmup_limit;
    /* Those who ask during a pass wait for another, since this one may have missed their change. */
    struct waiter *waiters, *next_waiters;
    bool again, stopped;
};

static void advance(struct reload *reload);

static bool folder_error(const char *folder, struct error *error)
{
    return error_set(error, STATUS_NOT_FOUND, "cannot read the models folder %s: %s", folder,
                     strerror(errno));
}

bool reload_check_folder(const char *folder, struct error *error)
{
    if (!folder)
        return true;
    DIR *stream = opendir(folder);
    return (stream && closedir(stream) == 0) || folder_error(folder, error);
}

/* Hidden files are what editors, rsync and macOS leave beside the real ones. */
static int is_model_file(const struct dirent *file)
{
    size_t length = strlen(file->d_name);
    return file->d_name[0] != '.' && length > SUFFIX_LENGTH &&
           strcasecmp(file->d_name + length - SUFFIX_LENGTH, SUFFIX) == 0;
}

static struct reload_entry *add_entry(struct reload *reload, const char *name, size_t length)
{
    struct reload_entry *entry = ARENA_NEW(&reload->arena, struct reload_entry, 1);
    if (!entry || !(entry->name = arena_string(&reload->arena, name, length)))
        return NULL;
    DL_APPEND(reload->entries, entry);
    return entry;
}

static bool add_file(struct reload *reload, const char *file)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", reload->server->options->models, file);
    struct reload_entry *entry = add_entry(reload, file, strlen(file) - SUFFIX_LENGTH);
    return entry && (entry->path = arena_string(&reload->arena, path, strlen(path)));
}

static bool list_files(struct reload *reload, struct error *error)
{
    const char *folder = reload->server->options->models;
    struct dirent **files;
    int count = scandir(folder, &files, is_model_file, alphasort);
    if (count < 0)
        return folder_error(folder, error);
    bool listed = true;
    for (int i = 0; i < count; i++) {
        listed = listed && add_file(reload, files[i]->d_name);
        free(files[i]);
    }
    free((void *)files);
    return listed || error_no_memory(error);
}

static void remove_missing(struct reload *reload)
{
    struct model *model, *next;
    HASH_ITER(hh, reload->server->models, model, next) {
        struct reload_entry *entry = reload->entries;
        while (entry && strcmp(entry->name, model->name) != 0)
            entry = entry->next;
        if (entry || model->kind != MODEL_SERVED)
            continue;
        log_info("model \"%s\" is no longer served", model->name);
        entry = add_entry(reload, model->name, strlen(model->name));
        if (entry)
            entry->outcome = OUTCOME_REMOVED;
        registry_remove(&reload->server->models, model);
    }
}

static void pack_outcome(struct packer *reply, const char *key, const struct reload_entry *entries,
                         enum outcome outcome)
{
    size_t count = 0;
    const struct reload_entry *entry;
    DL_FOREACH(entries, entry)
        count += entry->outcome == outcome;
    pack_string(reply, key);
    pack_array(reply, count);
    DL_FOREACH(entries, entry) {
        if (entry->outcome == outcome && outcome == OUTCOME_FAILED) {
            pack_map(reply, 3);
            pack_string_entry(reply, "model", entry->name);
            pack_string_entry(reply, "code", status_name(entry->error.code));
            pack_string_entry(reply, "message", entry->error.message);
        } else if (entry->outcome == outcome) {
            pack_string(reply, entry->name);
        }
    }
}

static void reply_with_outcomes(struct request *request, const struct reload_entry *entries)
{
    struct packer reply = {0};
    pack_reply(&reply, request->id, 3);
    pack_outcome(&reply, "loaded", entries, OUTCOME_LOADED);
    pack_outcome(&reply, "removed", entries, OUTCOME_REMOVED);
    pack_outcome(&reply, "failed", entries, OUTCOME_FAILED);
    request_reply(request, &reply);
}

/* `error` is NULL if the pass was completed. */
static void end_pass(struct reload *reload, const struct error *error)
{
    struct waiter *waiter, *next;
    LL_FOREACH_SAFE(reload->waiters, waiter, next) {
        if (error)
            request_fail(waiter->request, error);
        else
            reply_with_outcomes(waiter->request, reload->entries);
        request_release(waiter->request);
    }
    reload->waiters = NULL;
    reload->entries = NULL;
    arena_free(&reload->arena);
}

static void free_reload(uv_handle_t *timer)
{
    free(CONTAINER_OF(timer, struct reload, warmup_limit));
}

static bool is_running(const struct reload *reload, struct error *error)
{
    return !reload->stopped || error_set(error, STATUS_UNAVAILABLE, "the daemon is stopping");
}

/* Begins the pass that has been asked for, or ends the reload. */
static void next_pass(struct reload *reload)
{
    while (reload->again) {
        reload->again = false;
        reload->waiters = reload->next_waiters;
        reload->next_waiters = NULL;
        struct error error;
        if (is_running(reload, &error) && list_files(reload, &error)) {
            reload->current = NULL;
            advance(reload);
            return;
        }
        log_error("%s", error.message);
        end_pass(reload, &error);
    }
    reload->server->reload = NULL;
    uv_close((uv_handle_t *)&reload->warmup_limit, free_reload);
}

static const struct model *now_served(const struct reload *reload)
{
    const struct model *model = registry_get(reload->server->models, reload->current->name);
    return model && model->kind == MODEL_SERVED ? model : NULL;
}

static void reject(struct reload *reload, const struct error *error)
{
    reload->current->outcome = OUTCOME_FAILED;
    reload->current->error = *error;
    log_error("%s: %s%s", reload->current->path, error->message,
              now_served(reload) ? "; the earlier version is still served" : "");
}

/* Zeros of a guessed shape may well be wrong for a sound model, so not every failure counts. */
static void on_warmed(struct warmup *warmup, const struct error *failure)
{
    struct reload *reload = CONTAINER_OF(warmup, struct reload, warmup);
    struct reload_entry *entry = reload->current;
    struct error error;
    uv_timer_stop(&reload->warmup_limit);
    if (failure && now_served(reload) &&
        (failure->code == STATUS_UNSUPPORTED || failure->code == STATUS_INTERNAL)) {
        reject(reload, failure);
    } else if (!registry_put(&reload->server->models, warmup->model, &error)) {
        reject(reload, &error);
    } else {
        entry->outcome = OUTCOME_LOADED;
        log_info("model \"%s\" is served%s%s", entry->name,
                 failure ? ", but could not be warmed with zeros: " : "",
                 failure ? failure->message : "");
    }
    model_release(warmup->model);
    warmup->model = NULL;
    advance(reload);
}

static void on_warmup_limit(uv_timer_t *timer)
{
    warmup_cancel(&CONTAINER_OF(timer, struct reload, warmup_limit)->warmup);
}

static bool has_good_name(struct parse *parse, const struct graph *graph, struct error *error)
{
    (void)graph;
    return model_check_name(CONTAINER_OF(parse, struct reload, parse)->current->name, error);
}

static void on_parsed(struct parse *parse, struct graph *graph, struct error *error)
{
    struct reload *reload = CONTAINER_OF(parse, struct reload, parse);
    const char *name = reload->current->name;
    const struct model *served = now_served(reload);
    if (reload->stopped ||
        (graph && served && hash_equal(served->shared->graph->hash, graph->hash))) {
        advance(reload);
        return;
    }
    reload->warmup = (struct warmup){.done = on_warmed};
    if (graph && model_check_name(name, error))
        reload->warmup.model = model_create(reload->server, NULL, name, graph, error);
    if (!reload->warmup.model) {
        reject(reload, error);
        advance(reload);
    } else if (warmup_start(&reload->warmup, error)) {
        uv_timer_start(&reload->warmup_limit, on_warmup_limit, WARMUP_LIMIT_MS, 0);
    } else {
        on_warmed(&reload->warmup, error);
    }
}

/* Every file is read again: times and sizes would miss a change in its external data. */
static void advance(struct reload *reload)
{
    struct error error;
    reload->current = reload->current ? reload->current->next : reload->entries;
    if (!is_running(reload, &error)) {
        end_pass(reload, &error);
    } else if (reload->current) {
        reload->parse = (struct parse){
            .path = reload->current->path, .admit = has_good_name, .done = on_parsed};
        parse_start(reload->server, &reload->parse);
        return;
    } else {
        remove_missing(reload);
        end_pass(reload, NULL);
    }
    next_pass(reload);
}

/* `waiter` may be NULL. */
static bool ask_for_pass(struct server *server, struct waiter *waiter)
{
    bool under_way = server->reload != NULL;
    if (!under_way)
        server->reload = calloc(1, sizeof *server->reload);
    struct reload *reload = server->reload;
    if (!reload)
        return false;
    reload->again = true;
    if (waiter) {
        request_retain(waiter->request);
        LL_PREPEND(reload->next_waiters, waiter);
    }
    if (!under_way) {
        reload->server = server;
        uv_timer_init(&server->loop, &reload->warmup_limit);
        next_pass(reload);
    }
    return true;
}

void reload_start(struct server *server)
{
    if (server->options->models && !ask_for_pass(server, NULL))
        log_error("cannot load the models folder: out of memory");
}

void reload_stop(struct server *server)
{
    struct reload *reload = server->reload;
    if (!reload)
        return;
    reload->stopped = true;
    if (reload->warmup.model)
        warmup_cancel(&reload->warmup);
}

bool method_reload(struct request *request, const msgpack_object *arguments, struct error *error)
{
    (void)arguments;
    struct server *server = request->connection->server;
    if (!user_controls(request->connection->user, geteuid()))
        return error_set(error, STATUS_PERMISSION_DENIED,
                         "only root and the daemon's own user may reload its models");
    if (!server->options->models)
        return error_set(error, STATUS_NOT_FOUND, "the daemon was started without --models");
    struct waiter *waiter = request_alloc(request, 1, sizeof *waiter, error);
    if (!waiter || !request_defer(request, 0, error))
        return false;
    waiter->request = request;
    return ask_for_pass(server, waiter) || error_no_memory(error);
}
