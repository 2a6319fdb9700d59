/* Where lowering stands in a graph. Shared by walk.c, checkpoint.c and table.c alone. */
#ifndef TKD_OPS_WALK_H
#define TKD_OPS_WALK_H

#include "ops/call.h"
#include "ops/segment.h"

enum {
    ASKED_SIGNAL = -1
};

/* A block that has been entered, and what its current node has learnt over earlier pauses. */
struct frame {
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
    struct value **slots;
    struct frame frames[MAX_BLOCK_DEPTH];
    int depth;
    int restored; /* Frames from a checkpoint, until the innermost has been entered again. */

    jmp_buf pause;
    struct value *question;
    int asked; /* Which of the innermost frame's reads it is for, or ASKED_SIGNAL. */
};

void checkpoint_save(const struct walk *walk, struct segment_end *end);
void checkpoint_restore(struct walk *walk, const struct checkpoint *checkpoint,
                        const struct tensor *answer);

/* The row for a node, or NULL. */
const struct op *ops_find(const struct node *node);
/* How messages name a node. */
struct node_text {
    char text[200];
};
struct node_text node_text(const struct graph *graph, const struct block *block, int index);
/* See REQUIRE_BY_SPEC(). */
enum status off_spec_status(const struct graph *graph);

#endif
