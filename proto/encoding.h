/* The bits of an element: where they lie among a tensor's bytes, and what number they stand for. */
#ifndef TKD_PROTO_ENCODING_H
#define TKD_PROTO_ENCODING_H

#include "proto/dtype.h"

/* The data need not be aligned. A store takes the low bits, and leaves its neighbours alone. */
uint64_t bits_load(enum dtype dtype, const void *data, size_t index);
void bits_store(enum dtype dtype, void *data, size_t index, uint64_t bits);

/* The low bits as the dtype reads them. A uint64 keeps its bits. */
int64_t integer_from_bits(enum dtype dtype, uint64_t bits);

double float_from_bits(enum dtype dtype, uint64_t bits);
/*
 * Rounds to the nearest, ties to even; below 32 bits, by way of float32. What is too large becomes
 * infinite, or NaN where there is no infinity, or the largest number where there is neither.
 */
uint64_t float_to_bits(enum dtype dtype, double value);

static inline double float_round(enum dtype dtype, double value)
{
    return float_from_bits(dtype, float_to_bits(dtype, value));
}

/* Whether rounding is all that would happen to it. */
bool float_fits(enum dtype dtype, double value);
/* Of a float of under 32 bits. */
double float_largest(enum dtype dtype);

#endif
