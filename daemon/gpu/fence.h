/* Tells when the device has finished what it was sent, and how long that took it. */
#ifndef TKD_GPU_FENCE_H
#define TKD_GPU_FENCE_H

#include <stdbool.h>
#include <stdint.h>

struct fence;

/* Sends the work so far on its way, and marks its end. If that fails, waits and returns NULL. */
struct fence *fence_create(void);
/* Whether it has signalled, as it also does when the device is lost. NULL has. */
bool fence_wait(struct fence *fence, uint64_t timeout_ns);
void fence_destroy(struct fence *fence);

/* For a device that `has_timers`. One runs at a time, and they go with the context. */
unsigned timer_query_create(void);
void timer_query_begin(unsigned query);
void timer_query_end(void);
/* Never waits. 0 if the driver has no time for it, or one that it does not trust. */
uint64_t timer_query_ns(unsigned query);

#endif
