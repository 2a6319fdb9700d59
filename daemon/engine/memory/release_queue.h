/* Carries buffers that any thread has let go of to the GPU thread, which alone can free them. */
#ifndef TKD_ENGINE_MEMORY_RELEASE_QUEUE_H
#define TKD_ENGINE_MEMORY_RELEASE_QUEUE_H

#include "gpu/buffer.h"

/* The first member of a block from malloc(), which whoever takes it from the queue frees. */
struct queued_buffer {
    struct buffer buffer;
    struct queued_buffer *next;
};

/* With one reference. */
struct release_queue *release_queue_create(void);
struct release_queue *release_queue_retain(struct release_queue *queue);
/* Gives up a reference, and with it a buffer or NULL. The last frees the queue and its blocks. */
void release_queue_leave(struct release_queue *queue, struct queued_buffer *released);
struct queued_buffer *release_queue_take_all(struct release_queue *queue);

#endif
