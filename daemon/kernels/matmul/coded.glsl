// Decodes a RIGHT of narrow codes, which `struct coding` in daemon/ir/prim.h describes. Four columns
// go together: `top` is where their first row of words is, and `step` counts along the depth.

#define UNPACK_LANES(unpack, v, at, bits) \
    uvec4(unpack(v.x, at, bits), unpack(v.y, at, bits), unpack(v.z, at, bits), unpack(v.w, at, bits))

// The words that hold element i of a field, shifted so that it comes first. i is a multiple of `unit`.
#define FIELD_WORDS(top, row, i, bits, unit) \
    (right_vec4(top + (row + int(uint(i) / uint(32 / bits))) * (PANEL >> 2)) >> \
     (i & -unit & (32 / bits - 1)) * bits)

// What the codes of one block share.
struct Levels {
    VALUE zero, scale;
};

Levels levels_at(int top, int step)
{
    int block = OVER_BLOCK(FIRST_STEP + step);
    Levels levels = Levels(VALUE(ONE_ZERO), VALUE(1));
#ifdef ZEROS_ROW
    uvec4 zeros = FIELD_WORDS(top, ZEROS_ROW, block, ZEROS_BITS, 1);
    levels.zero = ZEROS_OF(zeros, 0);
#endif
#ifdef SCALES_ROW
    uvec4 scales = FIELD_WORDS(top, SCALES_ROW, block, SCALES_BITS, 1);
    levels.scale = SCALES_OF(scales, 0);
#endif
    return levels;
}

struct Codes {
    uvec4 low, high;
};

// `count` steps from a multiple of that: up to four, or a word's worth.
Codes codes_at(int top, int step, const int count)
{
    int first = FIRST_STEP + step, third = first + 2;
    uvec4 low = FIELD_WORDS(top, 0, first, CODES_BITS, count);
    uvec4 high = count * CODES_BITS > 32 ? FIELD_WORDS(top, 0, third, CODES_BITS, 2) : low;
    return Codes(low ^ FLIP, high ^ FLIP);
}

// The weights of the k-th of those steps.
VALUE decode(Codes codes, const int k, Levels levels)
{
    uvec4 words = k * CODES_BITS < 32 ? codes.low : codes.high;
    VALUE weights = CODES_OF(words, k * CODES_BITS & 31);
#if CENTRED
    weights -= levels.zero;
#endif
#ifdef SCALES_ROW
    weights *= levels.scale;
#endif
#ifdef ROUND
    weights = EACH_LANE(VALUE, ROUND, weights);
#endif
    return weights;
}
