#include "engine/memory/release_queue.h"

#include <pthread.h>
#include <stdlib.h>

#include "proto/util/table.h"

struct release_queue {
    pthread_mutex_t lock;
    struct queued_buffer *released;
    size_t references;
};

struct release_queue *release_queue_create(void)
{
    struct release_queue *queue = malloc(sizeof *queue);
    if (queue)
        *queue = (struct release_queue){PTHREAD_MUTEX_INITIALIZER, NULL, 1};
    return queue;
}

struct release_queue *release_queue_retain(struct release_queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    queue->references++;
    pthread_mutex_unlock(&queue->lock);
    return queue;
}

void release_queue_leave(struct release_queue *queue, struct queued_buffer *released)
{
    pthread_mutex_lock(&queue->lock);
    if (released)
        LL_PREPEND(queue->released, released);
    bool last = --queue->references == 0;
    pthread_mutex_unlock(&queue->lock);
    if (!last)
        return;
    struct queued_buffer *next;
    LL_FOREACH_SAFE(queue->released, released, next)
        free(released);
    free(queue);
}

struct queued_buffer *release_queue_take_all(struct release_queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    struct queued_buffer *released = queue->released;
    queue->released = NULL;
    pthread_mutex_unlock(&queue->lock);
    return released;
}
