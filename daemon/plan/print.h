/* What each stage of planning holds, as text for people. */
#ifndef TKD_PLAN_PRINT_H
#define TKD_PLAN_PRINT_H

#include <stdio.h>

#include "fuse/dataflow.h"
#include "plan/plan.h"

void print_lowered(FILE *out, const struct lowering *lowering);
void print_fused(FILE *out, const struct dataflow *flow);
void print_plan(FILE *out, const struct plan *plan);

/* Writes each whole shader to FOLDER/KERNEL-HASH.comp. On false, errno says why. */
bool save_shaders(const char *folder, const struct plan *plan, const char *version);

#endif
