/* The method `reload`: goes through the models folder, and says what changed. */
#include <unistd.h>

#include "server/methods/methods.h"

struct reload_call {
    struct reload_waiter waiter;
    struct request *request;
};

static void pack_outcome(struct packer *reply, const char *key, const struct reload_entry *entries,
                         enum reload_outcome outcome)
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

static void on_reloaded(struct reload_waiter *waiter, const struct reload_entry *entries,
                        const struct error *error)
{
    struct request *request = CONTAINER_OF(waiter, struct reload_call, waiter)->request;
    if (error)
        request_fail(request, error);
    else
        reply_with_outcomes(request, entries);
    request_release(request);
}

bool method_reload(struct request *request, const msgpack_object *arguments, struct error *error)
{
    (void)arguments;
    struct model_folder *folder = &session_of(request->connection)->service->folder;
    if (!user_controls(request->connection->user, geteuid()))
        return error_set(error, STATUS_PERMISSION_DENIED,
                         "only root and the daemon's own user may reload its models");
    if (!folder->path)
        return error_set(error, STATUS_NOT_FOUND, "the daemon was started without --models");
    struct reload_call *call = request_alloc(request, 1, sizeof *call, error);
    if (!call || !request_defer(request, 0, error))
        return false;
    *call = (struct reload_call){{on_reloaded}, request_retain(request)};
    if (reload_request(folder, &call->waiter))
        return true;
    request_release(request);
    return error_no_memory(error);
}
