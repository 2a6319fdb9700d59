#include "engine/submit/timeline.h"

#include "base/log.h"

/* Under 2^63, which some drivers take for negative. */
#define LONG_WAIT_NS (60 * NS_PER_SECOND)

static struct submission *at(struct timeline *timeline, uint64_t number)
{
    /* So that a synchronous device needs the buffers of only one. */
    return &timeline->ring[timeline->encoder.gpu->synchronous ? 0 : number % MAX_IN_FLIGHT];
}

static uint64_t in_flight(const struct timeline *timeline)
{
    return timeline->sent - timeline->retired;
}

static uint64_t time_between(uint64_t earlier, uint64_t later)
{
    return later > earlier ? later - earlier : 0;
}

bool timeline_open(struct timeline *timeline, struct program_cache *programs, struct memory *memory,
                   struct error *error)
{
    encoder_init(&timeline->encoder, programs);
    timeline->memory = memory;
    const struct gpu *gpu = timeline->encoder.gpu;
    for (int i = 0; i < (gpu->synchronous ? 1 : MAX_IN_FLIGHT); i++) {
        timeline->ring[i].timer = gpu->has_timers ? timer_query_create() : 0;
        if (!slice_init(&timeline->ring[i].slice, &timeline->encoder, error))
            return false;
    }
    return true;
}

bool stream_check(const struct slice_stream *stream, struct error *error)
{
    if (stream->error.code == STATUS_OK)
        return true;
    *error = stream->error;
    return false;
}

static void fail_stream(struct slice_stream *stream, const struct error *error)
{
    if (stream && stream->error.code == STATUS_OK)
        stream->error = *error;
}

/* Most drivers go on after a failed job, but virgl's host ignores the context from then on. */
static bool drops_everything(struct slice *slice)
{
    slice_begin(slice);
    slice_seal(slice);
    gpu_finish();
    struct error error;
    bool accepted = gpu_check(slice->encoder->gpu, &error), ran;
    return slice_verify(slice, &ran, &error) && accepted && !ran;
}

static void explain_loss(struct slice *slice, struct error *error)
{
    struct gpu *gpu = slice->encoder->gpu;
    int reset_ms = gpu->info.family->reset_ms;
    if (!gpu_check(gpu, error))
        return;
    gpu->lost |= drops_everything(slice);
    if (gpu->lost)
        error_set(error, STATUS_UNAVAILABLE, "the device runs none of the work it is given");
    else if (reset_ms == 0)
        error_set(error, STATUS_UNAVAILABLE, "the device left work undone");
    else
        error_set(error, STATUS_UNAVAILABLE,
                  "the device left work undone: a job faulted, or outlasted its driver's limit "
                  "(often %d ms)",
                  reset_ms);
    log_warning("%s", error->message);
}

/* Returns whether all of it ran. */
static bool collect(struct submission *done)
{
    struct error error;
    bool ran, wanted = done->stream && done->stream->error.code == STATUS_OK;
    bool mapped = slice_verify(&done->slice, &ran, &error);
    if (done->refused)
        return false;
    if (mapped && !ran)
        explain_loss(&done->slice, &error);
    if (!ran || (wanted && !slice_deliver(&done->slice, &error)))
        fail_stream(done->stream, &error);
    return ran;
}

/*
 * The host sees a fence only when it looks, so its clock gives no more than bounds. Without a timer
 * the forecast stands unless it lies outside them.
 */
static uint64_t time_on_device(const struct timeline *timeline, const struct submission *done,
                               uint64_t now)
{
    uint64_t most = now - MAX(done->slice.began_ns, timeline->ended_after_ns);
    uint64_t least =
        time_between(MAX(done->sent_ns, timeline->ended_before_ns), timeline->seen_busy_ns);
    uint64_t timed = done->timer ? timer_query_ns(done->timer) : 0;
    if (timed > 0)
        return MIN(timed, most);
    if (done->timing.total_ns) /* It ran alone, and was waited for. */
        return most;
    return MIN(MAX((uint64_t)done->slice.forecast.ns, least), most);
}

static void account(struct timeline *timeline, const struct submission *done, uint64_t ns)
{
    const struct slice *slice = &done->slice;
    timeline->busy_ns += ns;
    if (slice->evictions == timeline->encoder.programs->evictions)
        forecast_learn(&slice->forecast, ns);
    if (done->timing.total_ns)
        *done->timing.total_ns += ns;
    if (done->stream)
        done->stream->unbilled_ns += time_between(done->sent_ns - slice->began_ns, ns);
}

static void retire_oldest(struct timeline *timeline)
{
    struct submission *done = at(timeline, timeline->retired++);
    bool synchronous = timeline->encoder.gpu->synchronous;
    uint64_t now = clock_ns();
    uint64_t ns = synchronous ? done->slice.launching_ns : time_on_device(timeline, done, now);
    timeline->ended_after_ns = timeline->seen_busy_ns;
    timeline->ended_before_ns = now;
    fence_destroy(done->fence);
    if (collect(done) && !done->timing.compiles) /* Dropped work seems fast. */
        account(timeline, done, ns);
    if (done->timing.compiles)
        atomic_fetch_sub(&timeline->encoder.programs->compiling, 1);
    if (!done->stream)
        return;
    done->stream->in_flight--;
    if (!synchronous) /* Delivering is the owner's time too, though this is not its turn. */
        done->stream->unbilled_ns += clock_ns() - now;
}

void timeline_poll(struct timeline *timeline, uint64_t timeout_ns)
{
    for (; in_flight(timeline) > 0; timeout_ns = 0) {
        uint64_t now = clock_ns();
        if (!fence_wait(at(timeline, timeline->retired)->fence, timeout_ns)) {
            timeline->seen_busy_ns = MIN(now + timeout_ns, clock_ns());
            return;
        }
        retire_oldest(timeline);
    }
}

void timeline_drain(struct timeline *timeline)
{
    while (in_flight(timeline) > 0)
        timeline_poll(timeline, LONG_WAIT_NS);
}

/* Enough must wait behind the slice that is running to last until the host has sent another. */
bool timeline_has_room(const struct timeline *timeline)
{
    double queued_ns = 0;
    for (uint64_t number = timeline->retired + 1; number < timeline->sent; number++)
        queued_ns += timeline->ring[number % MAX_IN_FLIGHT].slice.forecast.ns;
    return in_flight(timeline) < MAX_IN_FLIGHT && queued_ns < (double)SLICE_NS / 2;
}

static bool must_run_alone(const struct submission *submission)
{
    return submission->timing.total_ns && !submission->timer;
}

struct slice *timeline_begin(struct timeline *timeline, struct slice_stream *stream,
                             struct slice_timing timing)
{
    while (in_flight(timeline) == MAX_IN_FLIGHT)
        timeline_poll(timeline, LONG_WAIT_NS);
    struct submission *next = at(timeline, timeline->sent);
    next->stream = stream;
    next->timing = timing;
    if (must_run_alone(next))
        timeline_drain(timeline);
    if (timing.compiles)
        atomic_fetch_add(&timeline->encoder.programs->compiling, 1);
    slice_begin(&next->slice);
    if (next->timer)
        timer_query_begin(next->timer);
    return &next->slice;
}

/* The proof is part of the device's time, but not of a dispatch's in a profile. */
static void seal(struct submission *open)
{
    if (open->timer && open->timing.total_ns)
        timer_query_end();
    slice_seal(&open->slice);
    if (open->timer && !open->timing.total_ns)
        timer_query_end();
}

void timeline_end(struct timeline *timeline, const struct error *failure)
{
    struct gpu *gpu = timeline->encoder.gpu;
    struct submission *open = at(timeline, timeline->sent++);
    seal(open);
    open->fence = gpu->staging.kind == STAGING_NONE ? NULL : fence_create();
    open->sent_ns = clock_ns();
    open->stream->in_flight++;
    struct error error;
    if (!gpu_check(gpu, &error) && !failure)
        failure = &error;
    open->refused = failure != NULL;
    if (failure)
        fail_stream(open->stream, failure);
    if (gpu->synchronous || must_run_alone(open))
        timeline_drain(timeline);
}

void timeline_abandon(struct timeline *timeline, struct slice_stream *stream)
{
    for (uint64_t number = timeline->retired; number < timeline->sent; number++) {
        struct submission *submission = at(timeline, number);
        if (submission->stream != stream)
            continue;
        stream->unbilled_ns += (uint64_t)submission->slice.forecast.ns;
        submission->stream = NULL;
        submission->timing.total_ns = NULL;
    }
    stream->in_flight = 0;
    stream->error.code = STATUS_OK;
}
