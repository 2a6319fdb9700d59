/* One file at a time is read on a worker, warmed on the GPU, and only then put in place. */
#include "server/models/reload.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/log.h"
#include "proto/util/macros.h"
#include "server/models/parse.h"
#include "server/models/warmup.h"

#define SUFFIX ".onnx"
#define SUFFIX_LENGTH (sizeof SUFFIX - 1)

enum {
    WARMUP_LIMIT_MS = 120000 /* A model that loops for ever on zeros must not hold up the rest. */
};

struct reload {
    struct model_folder *folder;
    struct arena arena; /* Holds the entries of one pass. */
    struct reload_entry *entries, *current;
    struct parse parse;
    struct warmup warmup; /* Has a model only while it runs. */
    uv_timer_t warmup_limit;
    /* Those who ask during a pass wait for another, since this one may have missed their change. */
    struct reload_waiter *waiters, *next_waiters;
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
    snprintf(path, sizeof path, "%s/%s", reload->folder->path, file);
    struct reload_entry *entry = add_entry(reload, file, strlen(file) - SUFFIX_LENGTH);
    return entry && (entry->path = arena_string(&reload->arena, path, strlen(path)));
}

static bool list_files(struct reload *reload, struct error *error)
{
    const char *folder = reload->folder->path;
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
    HASH_ITER(hh, reload->folder->registry->models, model, next) {
        struct reload_entry *entry = reload->entries;
        while (entry && strcmp(entry->name, model->name) != 0)
            entry = entry->next;
        if (entry || model->kind != MODEL_SERVED)
            continue;
        log_info("model \"%s\" is no longer served", model->name);
        entry = add_entry(reload, model->name, strlen(model->name));
        if (entry)
            entry->outcome = OUTCOME_REMOVED;
        registry_remove(&reload->folder->registry->models, model);
    }
}

/* `error` is NULL if the pass was completed. */
static void end_pass(struct reload *reload, const struct error *error)
{
    struct reload_waiter *waiter, *next;
    LL_FOREACH_SAFE(reload->waiters, waiter, next)
        waiter->done(waiter, reload->entries, error);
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
    reload->folder->reload = NULL;
    uv_close((uv_handle_t *)&reload->warmup_limit, free_reload);
}

static const struct model *now_served(const struct reload *reload)
{
    const struct model *model =
        registry_get(reload->folder->registry->models, reload->current->name);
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
    } else if (!registry_put(&reload->folder->registry->models, warmup->model, &error)) {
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
        reload->warmup.model =
            model_create(reload->folder->registry, NULL, NULL, name, graph, error);
    if (!reload->warmup.model) {
        reject(reload, error);
        advance(reload);
    } else if (warmup_start(&reload->warmup, *reload->folder->variants, error)) {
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
        parse_start(reload->folder->registry, &reload->parse);
        return;
    } else {
        remove_missing(reload);
        end_pass(reload, NULL);
    }
    next_pass(reload);
}

bool reload_request(struct model_folder *folder, struct reload_waiter *waiter)
{
    bool under_way = folder->reload != NULL;
    if (!under_way)
        folder->reload = calloc(1, sizeof *folder->reload);
    struct reload *reload = folder->reload;
    if (!reload)
        return false;
    reload->again = true;
    if (waiter)
        LL_PREPEND(reload->next_waiters, waiter);
    if (!under_way) {
        reload->folder = folder;
        uv_timer_init(folder->registry->loop, &reload->warmup_limit);
        next_pass(reload);
    }
    return true;
}

void reload_start(struct model_folder *folder)
{
    if (folder->path && !reload_request(folder, NULL))
        log_error("cannot load the models folder: out of memory");
}

void reload_stop(struct model_folder *folder)
{
    struct reload *reload = folder->reload;
    if (!reload)
        return;
    reload->stopped = true;
    if (reload->warmup.model)
        warmup_cancel(&reload->warmup);
}
