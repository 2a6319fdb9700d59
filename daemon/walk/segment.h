/*
 * A graph is lowered a segment at a time. A segment ends with the graph, or where lowering needs a
 * value that only the request or the device has; a checkpoint then says how to go on.
 */
#ifndef TKD_WALK_SEGMENT_H
#define TKD_WALK_SEGMENT_H

#include "lower/value.h"

/* The same for all requests that reach it. What differs between them is in their ports. */
struct checkpoint;

/* Covers all that the next segment depends on, but for the answer. */
struct hash checkpoint_hash(const struct checkpoint *checkpoint);

struct segment_start {
    struct graph *graph;
    const struct wanted_output *outputs;
    int output_count;
    const struct tensor *inputs;         /* For the first segment: its ports, without data. */
    const struct checkpoint *checkpoint; /* For a later one, */
    const struct tensor *answer;         /* with the result of the one before. */
    size_t memory_limit; /* If not 0, planning fails with `too_large` rather than take more. */
    bool widened_inputs; /* Narrow inputs come in whole words, as resident ones are, not packed. */
    bool donates;        /* The request gives up some of its inputs. */
};

struct segment_end {
    /* The wanted outputs, or the one value to answer with. Each is row-major, and either known to
     * the host, computed, or (only an answer) part of a port. */
    struct value **results;
    int result_count;
    const struct checkpoint *checkpoint; /* In the plan's memory; NULL at the graph's end. */
    struct storage **carried;            /* The next segment's ports. */
    int carried_count;
};

#endif
