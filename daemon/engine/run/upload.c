#include "engine/run/upload.h"

#include <string.h>

#include "ir/element.h"

static bool needs_filling(const struct workspace *space, int id)
{
    enum region_kind kind = space->plan->regions[id].kind;
    return kind != REGION_TEMPORARY && kind != REGION_WEIGHT && workspace_in_scratch(space, id);
}

static const struct resident *resident_for(const struct task *task, const struct region *region)
{
    return region->kind == REGION_PORT ? task->ports[region->port].held.resident : NULL;
}

/* Bytes `from` to `to` of one request's copy. Only a port is large enough to come in parts. */
static void fill(struct task *task, const struct region *region, size_t from, size_t to,
                 void *stored)
{
    if (region->kind == REGION_ZEROS) {
        memset(stored, 0, to - from);
    } else if (region->kind == REGION_ENTROPY) {
        task_entropy(task, stored);
    } else if (region->packed_bits) {
        const struct tensor *input = &task->ports[region->port].held.tensor;
        if (from < tensor_bytes(input))
            memcpy(stored, (const char *)input->data + from, MIN(to, tensor_bytes(input)) - from);
    } else {
        const struct tensor *input = &task->ports[region->port].held.tensor;
        size_t size = device_size(input->dtype), first = from / size;
        int64_t count = MIN((int64_t)(to / size), region->count) - (int64_t)first;
        if (count > 0)
            elements_to_device(input->dtype, input->data, (int64_t)first, count, stored);
    }
}

/* One write serves as many neighbouring requests as have their data on the host. */
static bool write_some(struct upload *upload, const struct workspace *space, struct slice *slice,
                       struct location to, struct error *error)
{
    const struct region *region = &space->plan->regions[upload->region];
    size_t start = upload->done, most = start + slice_write_room(slice);
    size_t first = start / region->bytes, after = first + 1;
    while (after < space->count && after * region->bytes < most &&
           !resident_for(space->tasks[after], region))
        after++;
    size_t end = MIN(after * region->bytes, most);
    char *stored = slice_begin_write(slice, to, end - start, error);
    if (!stored)
        return false;
    for (size_t i = first; i < after; i++) {
        size_t base = i * region->bytes, from = MAX(start, base);
        fill(space->tasks[i], region, from - base, MIN(end - base, region->bytes),
             stored + (from - start));
    }
    slice_end_write(slice);
    upload->done = end;
    return true;
}

static bool fill_some(struct upload *upload, const struct workspace *space, struct slice *slice,
                      struct error *error)
{
    const struct region *region = &space->plan->regions[upload->region];
    struct location to = workspace_locate(space, upload->region, 0);
    to.offset += upload->done;
    const struct resident *resident =
        resident_for(space->tasks[upload->done / region->bytes], region);
    if (!resident)
        return write_some(upload, space, slice, to, error);
    struct location from = {resident_buffer(resident), upload->done % region->bytes};
    size_t bytes = MIN(region->bytes - from.offset, slice_copy_room(slice));
    slice_copy(slice, to, from, bytes);
    upload->done += bytes;
    return true;
}

static void skip_filled(struct upload *upload, const struct workspace *space)
{
    while (!upload_is_done(upload, space) &&
           (!needs_filling(space, upload->region) ||
            upload->done == space->plan->regions[upload->region].bytes * space->count))
        *upload = (struct upload){upload->region + 1};
}

bool upload_is_done(const struct upload *upload, const struct workspace *space)
{
    return upload->region == space->plan->region_count;
}

bool upload_some(struct upload *upload, const struct workspace *space, struct slice *slice,
                 struct error *error)
{
    skip_filled(upload, space);
    if (!upload_is_done(upload, space) && !fill_some(upload, space, slice, error))
        return false;
    skip_filled(upload, space);
    return true;
}
