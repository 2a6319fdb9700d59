#include "engine/run/compute.h"

/* As many whole requests as the work allows and the bindings reach. */
static int64_t requests_in_launch(const struct compute_cursor *cursor,
                                  const struct workspace *space, int64_t work)
{
    const struct dispatch *dispatch = cursor->dispatch;
    size_t binding_bytes = space->memory->launcher->gpu->info.limits.binding_bytes;
    int64_t count = MIN((int64_t)space->count - cursor->request,
                        work / (dispatch->groups * dispatch->group_work));
    for (int i = 0; i < dispatch->binding_count; i++) {
        size_t stride = workspace_stride(space, dispatch->bindings[i].region);
        size_t reach = binding_bytes - dispatch->bindings[i].bytes;
        if (stride > 0)
            count = MIN(count, (int64_t)(reach / stride) + 1);
    }
    return MAX(count, 1);
}

static struct gpu_launch next_launch(const struct compute_cursor *cursor,
                                     const struct workspace *space, int64_t work)
{
    const struct dispatch *dispatch = cursor->dispatch;
    struct gpu_launch launch = {
        cursor->group,
        groups_in_launch(space->memory->launcher->gpu, dispatch, cursor->group, work), 1};
    if (launch.groups == dispatch->groups)
        launch.requests = requests_in_launch(cursor, space, work);
    for (int i = 0; i < dispatch->binding_count; i++) {
        const struct binding *binding = &dispatch->bindings[i];
        size_t stride = workspace_stride(space, binding->region);
        launch.starts[i] = workspace_locate(space, binding->region, (size_t)cursor->request);
        launch.starts[i].offset += binding->start;
        launch.bytes[i] = (size_t)(launch.requests - 1) * stride + binding->bytes;
    }
    return launch;
}

static void advance(struct compute_cursor *cursor, const struct gpu_launch *launch, size_t requests)
{
    cursor->group += launch->groups;
    if (cursor->group < cursor->dispatch->groups)
        return;
    cursor->group = 0;
    cursor->request += launch->requests;
    if (cursor->request == (int64_t)requests)
        *cursor = (struct compute_cursor){cursor->dispatch->next, cursor->index + 1};
}

bool compute_some(struct compute_cursor *cursor, const struct workspace *space, struct slice *slice,
                  struct error *error)
{
    const struct dispatch *dispatch = cursor->dispatch;
    int64_t work = slice_use_program(slice, dispatch->shader, error);
    if (work == 0)
        return false;
    struct gpu_launch launch = next_launch(cursor, space, work);
    if (dispatch->barrier && cursor->request == 0 && cursor->group == 0)
        slice_barrier(slice);
    slice_launch(slice, dispatch, &launch);
    advance(cursor, &launch, space->count);
    return true;
}
