/* Keeps the index of Mesa's shader cache from ending the daemon when the disk is full. */
#ifndef TKD_GPU_DRIVER_CACHE_INDEX_H
#define TKD_GPU_DRIVER_CACHE_INDEX_H

struct cache_index;

/* Adds to the list those that drivers have mapped since the last call. */
void cache_indexes_detach(struct cache_index **indexes);
void cache_indexes_save(struct cache_index *indexes);
void cache_indexes_free(struct cache_index *indexes);

#endif
