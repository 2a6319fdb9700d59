/* Where lowering stands in a graph. */
#ifndef TKD_WALK_STATE_H
#define TKD_WALK_STATE_H

#include "walk/call.h"
#include "walk/segment.h"

enum {
    ASKED_SIGNAL = -1
};

/* A block that has been entered, and what its current node has learnt over earlier pauses. */
struct walk_frame {
    struct walk *walk;
    const struct block *block;
    int node;
    int reads; /* Made so far by this call of the node's function. */
    struct value *answers[MAX_READS];
    struct resumed resumed;
};

struct walk {
    struct lowering *lowering;
    const struct segment_start *start;
    op_finder *find_op;
    struct value **slots;
    struct walk_frame frames[MAX_BLOCK_DEPTH];
    int depth;
    int restored; /* Frames from a checkpoint, until the innermost has been entered again. */

    jmp_buf pause;
    struct value *question;
    int asked; /* Which of the innermost frame's reads it is for, or ASKED_SIGNAL. */
};

#endif
