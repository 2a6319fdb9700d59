#include "server/setup/self_test.h"

#include <string.h>

#include "base/log.h"
#include "engine/known_answers.h"
#include "proto/util/macros.h"

static void end(struct self_test *test, const struct error *error)
{
    if (test->graph)
        queue_forget(test->queue, test->graph->hash);
    graph_release(test->graph);
    test->graph = NULL;
    queue_zero_counts(test->queue);
    test->done(test, error);
}

static void submit(struct self_test *test);

static void on_return(struct job *job)
{
    struct self_test *test = CONTAINER_OF(job, struct self_test, job);
    struct variants untuned = queue_device(test->queue)->limits.variants;
    struct error error;
    bool right = known_answers_check(job->task, &error);
    task_destroy(job->task);
    if (right || test->cancelled || memcmp(test->variants, &untuned, sizeof untuned) == 0) {
        end(test, right ? NULL : &error);
        return;
    }
    log_warning("setting the tuned variants aside, as they fail the self-test: %s", error.message);
    *test->variants = untuned;
    submit(test);
}

static void submit(struct self_test *test)
{
    struct error error;
    test->job = (struct job){
        .task = known_answers_task(test->graph, *test->variants, &error),
        .graph = test->graph,
        .on_return = on_return,
        .ticket = {PRIORITY_HIGH}, /* Which waits for no --batch-delay. */
    };
    if (test->job.task)
        queue_submit(test->queue, &test->job);
    else
        end(test, &error);
}

void self_test_start(struct self_test *test)
{
    struct error error;
    test->graph = known_answers_graph(&error);
    if (test->graph)
        submit(test);
    else
        end(test, &error);
}

void self_test_cancel(struct self_test *test)
{
    test->cancelled = true;
    if (test->graph)
        queue_abandon(test->queue, &test->job);
}
