#include "client/provider/run/link.h"

#include <poll.h>
#include <utlist.h>

#include "client/provider/base/terminate.h"

enum {
    GLANCE_MS = 10,        /* Between looks at RunOptions.terminate. */
    LEAST_LOAD_MS = 60000, /* A timeout that is meant for runs is too short for a load. */
};

static pthread_mutex_t links_lock = PTHREAD_MUTEX_INITIALIZER;
static struct link *links;

static tk_client *open_client(const struct link *link)
{
    return tk_open(link->settings.socket[0] ? link->settings.socket : NULL);
}

static void before_fork(void)
{
    pthread_mutex_lock(&links_lock);
    for (struct link *link = links; link; link = link->next)
        link_lock(link);
}

static void after_fork(void)
{
    for (struct link *link = links; link; link = link->next)
        link_unlock(link);
    pthread_mutex_unlock(&links_lock);
}

/* The socket and the shared memory stay the parent's, and so do the threads that were waiting. */
static void after_fork_in_child(void)
{
    for (struct link *link = links; link; link = link->next) {
        tk_close(link->client);
        link->client = open_client(link);
        link->polling = false;
        pthread_cond_init(&link->collected, NULL);
    }
    after_fork();
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(before_fork, after_fork, after_fork_in_child);
}

struct link *link_create(const struct settings *settings)
{
    struct link *link = malloc(sizeof *link);
    if (!link)
        return NULL;
    *link = (struct link){.settings = *settings,
                          .references = 1,
                          .lock = PTHREAD_MUTEX_INITIALIZER,
                          .collected = PTHREAD_COND_INITIALIZER};
    link->client = open_client(link);
    pthread_mutex_lock(&links_lock);
    DL_APPEND(links, link);
    pthread_mutex_unlock(&links_lock);
    return link;
}

struct link *link_retain(struct link *link)
{
    link->references++;
    return link;
}

void link_release(struct link *link)
{
    if (!link || --link->references > 0)
        return;
    pthread_mutex_lock(&links_lock);
    DL_DELETE(links, link);
    pthread_mutex_unlock(&links_lock);
    tk_close(link->client);
    arena_free(&link->arena);
    free(link);
}

void link_lock(struct link *link)
{
    pthread_mutex_lock(&link->lock);
}

void link_unlock(struct link *link)
{
    pthread_mutex_unlock(&link->lock);
}

static void poll_for_all(struct link *link)
{
    struct pollfd events = {tk_fd(link->client), POLLIN};
    link->polling = true;
    link_unlock(link);
    poll(&events, 1, GLANCE_MS);
    link_lock(link);
    link->polling = false;
    while (tk_collect(link->client, 0))
        ;
    pthread_cond_broadcast(&link->collected);
}

tk_reply *link_run(struct link *link, tk_request *request)
{
    tk_request_priority(request, link->settings.priority);
    tk_request_timeout(request, link->settings.timeout_ms);
    tk_reply *reply = tk_submit(link->client, request, NULL);
    tk_request_free(request);
    for (bool cancelled = false; tk_reply_status(reply) == TK_PENDING;) {
        if (!cancelled && terminate_is_set()) {
            cancelled = true;
            tk_cancel(reply);
        } else if (link->polling) {
            pthread_cond_wait(&link->collected, &link->lock);
        } else {
            poll_for_all(link);
        }
    }
    return reply;
}

tk_reply *link_call(struct link *link, tk_request *request)
{
    if (link->settings.timeout_ms)
        tk_request_timeout(request, MAX(link->settings.timeout_ms, LEAST_LOAD_MS));
    tk_reply *reply = tk_call(link->client, request);
    tk_request_free(request);
    return reply;
}

/* Python's session answers EP_FAIL by going over to the CPU for good. */
static OrtErrorCode error_code(const struct link *link, tk_status status)
{
    if (status == TK_INVALID_ARGUMENT)
        return ORT_INVALID_ARGUMENT;
    bool gives_up = link->settings.fallback && status != TK_CANCELLED;
    return gives_up || status == TK_UNSUPPORTED ? ORT_EP_FAIL : ORT_FAIL;
}

OrtStatus *link_status(const struct link *link, const tk_reply *reply)
{
    tk_status status = tk_reply_status(reply);
    if (status == TK_OK)
        return NULL;
    return ort_error(error_code(link, status), "tkd: %s: %s", tk_status_name(status),
                     tk_reply_error(reply));
}
