/* Elements in their three forms: a tensor's bytes, the host's scalars, and the device's formats. */
#ifndef TKD_IR_ELEMENT_H
#define TKD_IR_ELEMENT_H

#include "ir/scalar.h"

union scalar element_read(enum dtype dtype, const void *data, int64_t index);
void element_write(enum dtype dtype, void *data, int64_t index, union scalar value);

/* How the device stores an element and computes with it. Narrow dtypes take a whole word. */
struct format {
    enum dtype dtype;           /* Whose bytes it has. */
    const char *scalar, *lanes; /* In GLSL: the type of one element, and of four. */
    const char *bits;           /* The type of one in a buffer, */
    const char *from_bits;      /* and the function that makes a `scalar` of that. */
};

const struct format *format_of(enum dtype dtype);

static inline size_t device_size(enum dtype dtype)
{
    return dtype_size(format_of(dtype)->dtype);
}

static inline size_t device_bytes(enum dtype dtype, int64_t count)
{
    return (size_t)count * device_size(dtype);
}

/* Whether a tensor's own bytes are already what the device stores. */
static inline bool is_device_format(enum dtype dtype)
{
    return format_of(dtype)->dtype == dtype;
}

/*
 * What kernels only read may instead be packed: with `packed_bits` to an element, from the low bits
 * of each word up. Loads widen them (packed.glsl). Where `packed_bits` is 0, nothing is packed.
 */

/* At which a tensor's own bytes are packed already; 0 for the dtypes that fill their words. */
static inline int own_packed_bits(enum dtype dtype)
{
    return is_device_format(dtype) ? 0 : dtype_bits(dtype);
}

static inline int stored_bits(enum dtype dtype, int packed_bits)
{
    return packed_bits ? packed_bits : 8 * (int)device_size(dtype);
}

static inline size_t stored_bytes(enum dtype dtype, int packed_bits, int64_t count)
{
    return (size_t)((count * stored_bits(dtype, packed_bits) + 7) / 8);
}

/* The GLSL function that widens one. */
const char *unpacker_of(enum dtype dtype);

/* One element as the device stores it, from the low bits up. */
uint64_t element_to_bits(enum dtype dtype, union scalar value);
union scalar element_from_bits(enum dtype dtype, uint64_t bits);

/* Between dtypes of one kind. If the last element written ends within a byte, the rest is 0. */
void elements_copy(enum dtype to, void *target, int64_t to_first, enum dtype from,
                   const void *source, int64_t first, int64_t count);
/* `stored` holds the `count` elements of `data` from `first` on. */
void elements_to_device(enum dtype dtype, const void *data, int64_t first, int64_t count,
                        void *stored);
void elements_from_device(enum dtype dtype, const void *stored, int64_t first, int64_t count,
                          void *data);

#endif
