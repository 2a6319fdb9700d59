/*
 * Brings a plan's programs into being, a step at a time. A driver that compiles in parallel is
 * handed all of them before any is waited for.
 */
#ifndef TKD_ENGINE_SUBMIT_COMPILE_H
#define TKD_ENGINE_SUBMIT_COMPILE_H

#include "engine/submit/timeline.h"

/* How far a plan's dispatches have been handed over: those of its weights, and then its own. */
struct compile_cursor {
    const struct plan *plan;
    int region;
    const struct dispatch *dispatch;
    int started;
};

static inline bool is_compiled(struct timeline *timeline, const struct dispatch *dispatch)
{
    return program_state(timeline->encoder.programs, dispatch->shader) == PROGRAM_READY;
}

/* These two are for a dispatch of the plan that is not compiled. */
bool compile_must_wait(struct timeline *timeline, struct compile_cursor *cursor,
                       const struct dispatch *needed);
bool compile_step(struct timeline *timeline, struct compile_cursor *cursor,
                  const struct dispatch *needed, struct slice_stream *stream, struct error *error);

#endif
