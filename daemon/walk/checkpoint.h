/* The state of a paused walk, copied out of one lowering and into the next. */
#ifndef TKD_WALK_CHECKPOINT_H
#define TKD_WALK_CHECKPOINT_H

#include "walk/state.h"

void checkpoint_save(const struct walk *walk, struct segment_end *end);
void checkpoint_restore(struct walk *walk, const struct checkpoint *checkpoint,
                        const struct tensor *answer);

#endif
