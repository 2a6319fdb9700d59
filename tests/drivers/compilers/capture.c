/*
 * Linked into a copy of the daemon with --wrap=plan_build, this writes the shaders of each plan
 * into the folder that TKD_CAPTURE names, and adds a line for each dispatch to "dispatches" there.
 *
 * Once that folder holds a file "idle", as it must not during the self-test, a model's last segment
 * is planned but not run. Earlier ones are run, since what follows is planned from their results.
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "plan/print.h"

typedef struct plan *builder(const struct segment_start *start, const struct device_limits *limits,
                             struct error *error);
builder real_build __asm__("__real_plan_build");
builder capturing_build __asm__("__wrap_plan_build");

static bool is_idle(const char *folder)
{
    char path[4096];
    snprintf(path, sizeof path, "%s/idle", folder);
    return access(path, F_OK) == 0;
}

static bool list_dispatches(const char *folder, const struct plan *plan)
{
    char path[4096];
    snprintf(path, sizeof path, "%s/dispatches", folder);
    FILE *file = fopen(path, "ae");
    if (!file)
        return false;
    for (const struct dispatch *at = plan->dispatches; at; at = at->next)
        fprintf(file, "%s %" PRId64 " %" PRIu64 " %" PRIu64 " %s\n", at->shader->kernel,
                at->groups * at->group_size, at->flops, at->bytes, at->nodes);
    return fclose(file) == 0;
}

static void drop_work(struct plan *plan)
{
    plan->dispatches = NULL;
    for (int i = 0; i < plan->region_count; i++)
        plan->regions[i].bound = false;
}

struct plan *capturing_build(const struct segment_start *start, const struct device_limits *limits,
                             struct error *error)
{
    const char *folder = getenv("TKD_CAPTURE");
    struct plan *plan = real_build(start, limits, error);
    if (!plan || !folder)
        return plan;
    if (!save_shaders(folder, plan, shader_version(limits, false)) ||
        !list_dispatches(folder, plan)) {
        perror(folder);
        abort();
    }
    if (!plan->checkpoint && is_idle(folder))
        drop_work(plan);
    return plan;
}
