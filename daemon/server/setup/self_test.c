#include "server/setup/self_test.h"

#include <string.h>

#include "base/log.h"
#include "engine/known_answers.h"
#include "server/process/server.h"

static void end(struct server *server, const struct error *error)
{
    struct self_test *test = &server->self_test;
    if (test->graph)
        queue_forget(server->queue, test->graph->hash);
    graph_release(test->graph);
    test->graph = NULL;
    queue_zero_counts(server->queue);
    test->done(server, error);
}

static void submit(struct server *server);

static void on_return(struct job *job)
{
    struct server *server = CONTAINER_OF(job, struct server, self_test.job);
    struct variants untuned = queue_device(server->queue)->limits.variants;
    struct error error;
    bool right = known_answers_check(job->task, &error);
    task_destroy(job->task);
    if (right || server->phase != PHASE_STARTING ||
        memcmp(&server->variants, &untuned, sizeof untuned) == 0) {
        end(server, right ? NULL : &error);
        return;
    }
    log_warning("setting the tuned variants aside, as they fail the self-test: %s", error.message);
    server->variants = untuned;
    submit(server);
}

static void submit(struct server *server)
{
    struct self_test *test = &server->self_test;
    struct error error;
    test->job = (struct job){
        .task = known_answers_task(test->graph, server->variants, &error),
        .graph = test->graph,
        .on_return = on_return,
        .ticket = {PRIORITY_HIGH}, /* Which waits for no --batch-delay. */
    };
    if (test->job.task)
        queue_submit(server->queue, &test->job);
    else
        end(server, &error);
}

void self_test_start(struct server *server,
                     void (*done)(struct server *server, const struct error *error))
{
    struct error error;
    server->self_test = (struct self_test){done, known_answers_graph(&error)};
    if (server->self_test.graph)
        submit(server);
    else
        end(server, &error);
}

void self_test_cancel(struct server *server)
{
    if (server->self_test.graph)
        queue_abandon(server->queue, &server->self_test.job);
}
