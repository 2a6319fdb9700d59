#include "engine/submit/compile.h"

enum {
    MOST_AHEAD = MAX_PROGRAMS / 4 /* So that a plan does not evict its own, unused. */
};

static bool advance(struct compile_cursor *cursor)
{
    const struct plan *plan = cursor->plan;
    cursor->dispatch = cursor->dispatch ? cursor->dispatch->next : NULL;
    for (; !cursor->dispatch && cursor->region <= plan->region_count; cursor->region++)
        cursor->dispatch = cursor->region < plan->region_count
                               ? plan->regions[cursor->region].computed
                               : plan->dispatches;
    return cursor->dispatch != NULL;
}

/* The next shader to hand over before it is needed, or NULL. */
static const struct shader *next_ahead(struct timeline *timeline, struct compile_cursor *cursor)
{
    if (!timeline->encoder.gpu->compiles_in_parallel || cursor->started == MOST_AHEAD)
        return NULL;
    while (!cursor->dispatch ||
           program_state(timeline->encoder.programs, cursor->dispatch->shader) != PROGRAM_ABSENT)
        if (!advance(cursor))
            return NULL;
    return cursor->dispatch->shader;
}

bool compile_must_wait(struct timeline *timeline, struct compile_cursor *cursor,
                       const struct dispatch *needed)
{
    return program_state(timeline->encoder.programs, needed->shader) == PROGRAM_LINKING &&
           !next_ahead(timeline, cursor);
}

bool compile_step(struct timeline *timeline, struct compile_cursor *cursor,
                  const struct dispatch *needed, struct slice_stream *stream, struct error *error)
{
    struct program_cache *programs = timeline->encoder.programs;
    enum program_state state = program_state(programs, needed->shader);
    if (state == PROGRAM_ABSENT)
        return program_start(programs, needed->shader, error);
    const struct shader *ahead = next_ahead(timeline, cursor);
    if (ahead) {
        cursor->started++;
        return program_start(programs, ahead, error);
    }
    if (state == PROGRAM_LINKING)
        return true;
    struct slice *slice = timeline_begin(timeline, stream, (struct slice_timing){.compiles = true});
    bool finished = slice_finish_program(slice, needed, error);
    timeline_end(timeline, finished ? NULL : error);
    return stream_check(stream, error);
}
