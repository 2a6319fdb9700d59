/*
 * A model's large weights. Once they are on the device, only a new plan reads them again, so they
 * wait in an unnamed file, whose pages the kernel may drop, and not in the daemon's own memory.
 */
#ifndef TKD_GRAPH_BULK_H
#define TKD_GRAPH_BULK_H

#include "graph/tensor.h"
#include "proto/util/arena.h"

enum {
    SMALLEST_BULK_TENSOR = 1 << 16 /* Bytes. */
};

/* All zeros is empty. */
struct bulk {
    struct arena arena;
    struct bulk_item *items;
    size_t bytes;
    char *mapped;
    void *lender; /* The block that borrowed tensors lie in, if it is ours to free. */
};

/* Zeroed data for a tensor that stays where it is, since bulk_spill() moves its `data`. */
void *bulk_alloc(struct bulk *bulk, struct tensor *tensor);
/* The same for a tensor whose `data` lasts until then. False if memory runs out. */
bool bulk_borrow(struct bulk *bulk, struct tensor *tensor);
/* Ends the loading. The tensors stay in memory if they are few, or the disk is full. */
bool bulk_spill(struct bulk *bulk);
/* Lets go of the pages that have been read. For any thread, at any time. */
void bulk_drop_pages(const struct bulk *bulk);
void bulk_free(struct bulk *bulk);

#endif
