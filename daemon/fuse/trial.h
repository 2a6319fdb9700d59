/* Trying out a fused primitive, and taking it up if one kernel can compute it. */
#ifndef TKD_FUSE_TRIAL_H
#define TKD_FUSE_TRIAL_H

#include "fuse/dataflow.h"

enum {
    MAX_ABSORBED = 32
};

/* A copy with room for MAX_EXPRS. */
struct trial_prim {
    struct prim prim;
    struct expr exprs[MAX_EXPRS];
};

struct prim *trial_from(struct trial_prim *trial, const struct prim *prim);
bool fits_one_kernel(const struct dataflow *flow, const struct prim *prim);
/* Puts a trial in the place of a primitive. */
void adopt(struct dataflow *flow, struct prim *prim, const struct prim *trial);
/* The one primitive that writes all that a plain load reads, if nothing else needs it stored. */
const struct prim *sole_writer(const struct dataflow *flow, const struct prim *prim, int load);

/* The primitives that have gone into a trial. */
struct absorbed {
    const struct prim *prims[MAX_ABSORBED];
    int count;
};

void absorb(struct absorbed *absorbed, const struct prim *prim);
/*
 * Of the loads that follow by maps from a primitive of kind `origin`, and whose writers only the
 * absorbed need, the one that is written last. NO_EXPR if there is none.
 */
int next_to_absorb(const struct dataflow *flow, const struct prim *trial,
                   const struct absorbed *absorbed, enum prim_kind origin);

#endif
