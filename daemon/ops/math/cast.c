/* Conversions between dtypes. */
#include "ops/math/cast.h"

#include "ops/common/arguments.h"

/* Bits of float32 numbers. */
enum {
    MANTISSA = 0x007fffff,
    LEAST_E8M0 = 0x00400000, /* 2^-127, which is subnormal. */
    LARGEST_E8M0 = 0x7f000000,
    INFINITE = 0x7f800000,
};

/* On the bits, since a device may take a subnormal number for 0. The sign is dropped. */
static struct value *to_power_of_two(const struct call *call, struct value *x, bool saturate)
{
    static const double added[] = {MANTISSA, 0, (MANTISSA + 1) * 0.5};
    static const double first_normal[] = {LEAST_E8M0 + 1, 2 * LEAST_E8M0, 1.5 * LEAST_E8M0};
    int mode = attr_choice(call, "round_mode", "up down nearest");
    struct value *bits = v_bitcast(v_cast(x, DTYPE_FLOAT32), DTYPE_UINT32);
    bits = v_with(OP_AND, bits, INT32_MAX);
    struct value *held = v_clamp(bits, LEAST_E8M0, LARGEST_E8M0);
    struct value *rounded =
        v_where(v_with(OP_LESS, held, first_normal[mode]), v_like(bits, LEAST_E8M0),
                v_with(OP_AND, v_with(OP_ADD, held, added[mode]), INFINITE));
    struct value *lost =
        saturate ? v_with(OP_GREATER, bits, INFINITE) : v_binary(OP_NOT_EQUAL, bits, held);
    bits = v_where(lost, v_like(bits, INT32_MAX), rounded);
    return v_cast(v_bitcast(bits, DTYPE_FLOAT32), DTYPE_FLOAT8E8M0);
}

struct value *cast_as_asked(const struct call *call, struct value *x, enum dtype dtype)
{
    if (x->dtype == dtype || !dtype_is_float(dtype) || dtype_bits(dtype) != 8)
        return v_cast(x, dtype);
    bool saturate = attr_flag(call, "saturate", true);
    if (dtype == DTYPE_FLOAT8E8M0)
        return to_power_of_two(call, x, saturate);
    return saturate ? v_saturate(v_cast(x, DTYPE_FLOAT32), dtype) : v_cast(x, dtype);
}

static enum dtype target_dtype(const struct call *call)
{
    attr_required(call, "to");
    return attr_dtype(call, "to", DTYPE_FLOAT32);
}

static struct value *cast(struct call *call)
{
    return cast_as_asked(call, call->inputs[0], target_dtype(call));
}

static struct value *cast_like(struct call *call)
{
    return cast_as_asked(call, call->inputs[0], call->inputs[1]->dtype);
}

static struct value *bit_cast(struct call *call)
{
    struct value *x = call->inputs[0];
    enum dtype to = target_dtype(call);
    REQUIRE(call, dtype_bits(to) == dtype_bits(x->dtype), "%s and %s differ in width",
            dtype_name(x->dtype), dtype_name(to));
    if (to == x->dtype)
        return x;
    if (dtype_bits(to) >= 32)
        return v_bitcast(x, to);
    if (dtype_is_float(to) || dtype_is_float(x->dtype))
        UNSUPPORTED(call, "the device holds %s as float32, and cannot see %s's bits as %s",
                    dtype_name(dtype_is_float(to) ? to : x->dtype), dtype_name(x->dtype),
                    dtype_name(to));
    return v_cast(x, to);
}

#define FLOAT8_ROUNDING "saturate>=19 round_mode>=24"

const struct op cast_ops[] = {
    {"Cast", 1, 1, 1, 1, "to " FLOAT8_ROUNDING, cast},
    {"CastLike", 15, 2, 2, 1, FLOAT8_ROUNDING, cast_like},
    {"BitCast", 26, 1, 1, 1, "to", bit_cast},
    {0},
};
