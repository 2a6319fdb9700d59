/* When freed memory goes back to the system. */
#ifndef TKD_BASE_HEAP_H
#define TKD_BASE_HEAP_H

/* Call before any thread starts. */
void heap_configure(void);
/* free() for a block whose like will soon be wanted again: its pages stay until heap_give_back().
 */
void heap_free_for_reuse(void *block);
/* Returns all that is free, which is slow. For the thread that allocated such blocks. */
void heap_give_back(void);

#endif
