/* Tells when the device has finished what it was sent. */
#ifndef TKD_GPU_FENCE_H
#define TKD_GPU_FENCE_H

struct fence;

/* Sends the work so far on its way, and marks its end. */
struct fence *fence_create(void);
void fence_wait(struct fence *fence);
void fence_destroy(struct fence *fence);

#endif
