/* The device's memory. */
#ifndef TKD_GPU_BUFFER_H
#define TKD_GPU_BUFFER_H

#include "gpu/gpu.h"
#include "proto/util/size.h"

/* Drivers count a buffer's bytes in 32 bits. */
#define MAX_BUFFER_BYTES (4000 * MIB)

/*
 * llvmpipe compiles a program again for each texture buffer whose size is, or is not, a power of
 * two, and whose range has, or has not, a 0 as the second byte of its size. So every buffer is an
 * odd number of bytes long and, unless it is wrapped, has room for its ranges to be stretched.
 */
enum {
    TEXTURE_SLACK = 0x100
};

/* All zeros is no buffer. */
struct buffer {
    unsigned name;
    size_t bytes;
    void *pages; /* If the daemon, and not the driver, allocated them. */
};

/* A place in a buffer. */
struct location {
    unsigned buffer;
    size_t offset;
    bool wrapped; /* The buffer is from buffer_wrap(). */
};

bool buffer_create(struct gpu *gpu, size_t bytes, struct buffer *buffer, struct error *error);
/* The memory itself as a buffer, if the limits say `host_memory`. gpu_check() tells of failure. */
struct buffer buffer_wrap(const void *memory, size_t bytes);
void buffer_destroy(struct buffer *buffer);

enum map_purpose {
    MAP_TO_READ,
    MAP_TO_FILL,
    MAP_TO_FILL_UNUSED, /* The caller knows that the device has no work for that range. */
};

/* One range at a time. NULL on failure. */
void *buffer_map(struct gpu *gpu, struct location at, size_t bytes, enum map_purpose purpose,
                 struct error *error);
void buffer_unmap(void);
/* The driver's own copy, for a device without staging. */
void buffer_copy(struct location to, struct location from, size_t bytes);

#endif
