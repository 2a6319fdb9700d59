/* Gives each of llvmpipe's compute threads a core of its own. */
#ifndef TKD_GPU_DRIVER_LLVMPIPE_THREADS_H
#define TKD_GPU_DRIVER_LLVMPIPE_THREADS_H

/* Returns how many cores it computes on. */
int pin_llvmpipe_threads(void);

#endif
