#include "engine/submit/slice.h"

#include "gpu/copy.h"
#include "ir/element.h"

enum {
    USUAL_GROUPS = 16,  /* A launch has a multiple of this, so that all cores have some. */
    LARGEST_GAP = 1024, /* Bytes between two reads that are sooner copied too than skipped. */
};

static bool is_staged(const struct slice *slice)
{
    return slice->encoder->gpu->staging.kind != STAGING_NONE;
}

static size_t alignment(const struct slice *slice)
{
    return slice->encoder->gpu->info.limits.alignment;
}

static size_t aligned(const struct slice *slice, size_t bytes)
{
    return (size_t)round_up((int64_t)bytes, (int64_t)alignment(slice));
}

void encoder_init(struct encoder *encoder, struct program_cache *programs)
{
    struct gpu *gpu = programs->launcher->gpu;
    *encoder = (struct encoder){gpu, programs->launcher, programs, .probe = probe_create(gpu)};
    if (gpu->staging.kind != STAGING_NONE)
        encoder->copier = copier_create(gpu);
}

bool slice_init(struct slice *slice, struct encoder *encoder, struct error *error)
{
    struct gpu *gpu = encoder->gpu;
    slice->encoder = encoder;
    return counter_create(gpu, &slice->counter, error) &&
           (!is_staged(slice) ||
            (staging_create(gpu, gpu->staging.bytes, true, &slice->upload, error) &&
             staging_create(gpu, gpu->staging.bytes, false, &slice->readback, error)));
}

static void clear_forecast(struct time_forecast *forecast)
{
    forecast->ns = 0;
    forecast->launches = forecast->term_count = 0;
}

void slice_begin(struct slice *slice)
{
    slice->began_ns = clock_ns();
    slice->launching_ns = 0;
    clear_forecast(&slice->forecast);
    slice->evictions = slice->encoder->programs->evictions;
    slice->first_count = slice->counter.expected;
    slice->uploaded = 0;
    slice->downloaded = alignment(slice); /* The count of groups comes first. */
    slice->download_count = 0;
}

bool slice_is_full_for_results(const struct slice *slice)
{
    if (slice_write_room(slice) == 0 || slice_read_room(slice) == 0 ||
        slice->download_count == MAX_DOWNLOADS || slice->forecast.ns >= 3 * SLICE_NS)
        return true;
    return clock_ns() - slice->began_ns >= SLICE_NS;
}

bool slice_is_full(const struct slice *slice)
{
    return slice->forecast.ns >= SLICE_NS || slice_is_full_for_results(slice);
}

void slice_barrier(struct slice *slice)
{
    if (slice->needs_barrier)
        gpu_barrier();
    slice->needs_barrier = false;
}

static int64_t work_in_launch(const struct slice *slice, double rate)
{
    return work_within(rate, MAX(SLICE_NS - slice->forecast.ns, (double)SLICE_NS / 2)) + 1;
}

/* A synchronous device has just done the work, so each launch is timed by itself. */
static void account(struct slice *slice, double *rate, int64_t work, uint64_t start_ns)
{
    slice->needs_barrier = true;
    forecast_add_launch(&slice->forecast, rate, work);
    if (!slice->encoder->gpu->synchronous)
        return;
    uint64_t ns = clock_ns() - start_ns;
    slice->launching_ns += ns;
    forecast_learn(&slice->forecast, ns);
    clear_forecast(&slice->forecast);
}

int64_t slice_use_program(struct slice *slice, const struct shader *shader, struct error *error)
{
    slice->rate = program_use(slice->encoder->programs, shader, error);
    return slice->rate ? work_in_launch(slice, *slice->rate) : 0;
}

/* On a GPU fewer would take as long. A CPU has few cores, and there slow groups go one to each. */
static int64_t groups_at_once(const struct gpu *gpu, int64_t fitting)
{
    bool too_slow = 2 * fitting < USUAL_GROUPS;
    return too_slow && gpu->cpu_cores > 0 ? MIN(gpu->cpu_cores, USUAL_GROUPS) : USUAL_GROUPS;
}

int64_t groups_in_launch(const struct gpu *gpu, const struct dispatch *dispatch, int64_t first,
                         int64_t work)
{
    int64_t left = dispatch->groups - first, fitting = work / dispatch->group_work + 1;
    int64_t wanted = round_up(fitting, groups_at_once(gpu, fitting));
    return MIN(left < wanted + wanted / 2 ? left : wanted, MAX_GROUPS);
}

void slice_launch(struct slice *slice, const struct dispatch *dispatch,
                  const struct gpu_launch *launch)
{
    uint64_t start = clock_ns();
    launcher_run(slice->encoder->launcher, dispatch, launch, &slice->counter);
    account(slice, slice->rate, launch->groups * launch->requests * dispatch->group_work, start);
}

bool slice_finish_program(struct slice *slice, const struct dispatch *dispatch, struct error *error)
{
    slice->needs_barrier = true;
    return program_finish(slice->encoder->programs, dispatch, &slice->counter, error);
}

size_t slice_write_room(const struct slice *slice)
{
    return slice->encoder->gpu->staging.bytes - slice->uploaded;
}

size_t slice_read_room(const struct slice *slice)
{
    return slice->encoder->gpu->staging.bytes - slice->downloaded;
}

size_t slice_copy_room(const struct slice *slice)
{
    size_t bytes = (size_t)work_in_launch(slice, slice->encoder->copy_rate);
    return aligned(slice, MIN(bytes, MAX_COPY_BYTES));
}

void slice_copy(struct slice *slice, struct location to, struct location from, size_t bytes)
{
    struct encoder *encoder = slice->encoder;
    uint64_t start = clock_ns();
    if (is_staged(slice))
        copier_run(encoder->gpu, encoder->copier, to, from, bytes, &slice->counter);
    else
        buffer_copy(to, from, bytes);
    account(slice, &encoder->copy_rate, (int64_t)bytes, start);
}

static void launch_staged(struct slice *slice, struct staged_copy *copy)
{
    if (copy->bytes > 0)
        slice_copy(slice, copy->to, copy->from, copy->bytes);
    copy->bytes = 0;
}

void *slice_begin_write(struct slice *slice, struct location to, size_t bytes, struct error *error)
{
    struct gpu *gpu = slice->encoder->gpu;
    size_t start = slice->uploaded;
    slice->uploaded += aligned(slice, bytes);
    if (!is_staged(slice))
        return buffer_map(gpu, to, bytes, MAP_TO_FILL, error);
    slice->writing = (struct staged_copy){to, {slice->upload.name, start}, bytes};
    return staging_map(gpu, &slice->upload, start, bytes, error);
}

void slice_end_write(struct slice *slice)
{
    staging_unmap(&slice->upload);
    if (is_staged(slice))
        launch_staged(slice, &slice->writing);
}

static void end_reading(struct slice *slice)
{
    if (is_staged(slice))
        launch_staged(slice, &slice->reading);
    slice->reading.bytes = 0;
}

/* The small results of a batch's requests lie side by side, and share one copy. */
static bool can_extend(const struct slice *slice, struct location from, size_t bytes)
{
    const struct staged_copy *copy = &slice->reading;
    size_t end = copy->from.offset + copy->bytes;
    return copy->bytes > 0 && from.buffer == copy->from.buffer && from.offset >= end &&
           from.offset - end <= LARGEST_GAP &&
           from.offset - end + bytes <= slice_read_room(slice) &&
           (from.offset - copy->from.offset) % sizeof(uint64_t) == 0;
}

void slice_read(struct slice *slice, struct download download)
{
    struct staged_copy *copy = &slice->reading;
    size_t bytes = device_bytes(download.dtype, download.count);
    if (!can_extend(slice, download.from, bytes)) {
        end_reading(slice);
        *copy = (struct staged_copy){{slice->readback.name, slice->downloaded}, download.from};
    }
    size_t skipped = download.from.offset - copy->from.offset;
    copy->bytes = skipped + bytes;
    slice->downloaded = aligned(slice, copy->to.offset + copy->bytes);
    download.staged_at = copy->to.offset + skipped;
    slice->downloads[slice->download_count++] = download;
}

/* Even a slice without dispatches shows, by the probe, that the device has not stopped. */
void slice_seal(struct slice *slice)
{
    const struct encoder *encoder = slice->encoder;
    end_reading(slice);
    slice_barrier(slice);
    if (is_staged(slice)) {
        probe_run(encoder->probe, &slice->counter, (struct location){slice->readback.name});
        staging_barrier(&slice->readback);
    } else if (slice->counter.expected == slice->first_count) {
        probe_run(encoder->probe, &slice->counter,
                  (struct location){encoder->launcher->placeholder.name});
        gpu_barrier();
    }
}

static const void *map_result(struct slice *slice, struct location from, size_t staged_at,
                              size_t bytes, struct error *error)
{
    struct gpu *gpu = slice->encoder->gpu;
    return is_staged(slice) ? staging_map(gpu, &slice->readback, staged_at, bytes, error)
                            : buffer_map(gpu, from, bytes, MAP_TO_READ, error);
}

bool slice_verify(struct slice *slice, bool *ran, struct error *error)
{
    const uint32_t *count =
        map_result(slice, (struct location){slice->counter.name}, 0, sizeof *count, error);
    *ran = count && *count == slice->counter.expected;
    if (count)
        staging_unmap(&slice->readback);
    if (!*ran)
        counter_reset(&slice->counter);
    return count != NULL;
}

bool slice_deliver(struct slice *slice, struct error *error)
{
    for (int i = 0; i < slice->download_count; i++) {
        const struct download *download = &slice->downloads[i];
        if (download->unless && *download->unless)
            continue;
        const void *stored = map_result(slice, download->from, download->staged_at,
                                        device_bytes(download->dtype, download->count), error);
        if (!stored)
            return false;
        elements_from_device(download->dtype, stored, download->first, download->count,
                             download->to);
        staging_unmap(&slice->readback);
    }
    return true;
}
