// What every kernel starts from.
//
// A shader is put together from: the planner's #defines, this file, scalar.glsl, such other files of
// operations as it needs, the planner's prelude, tile.glsl for a matmul, a .comp file, which
// supplies compute(), and main.glsl. The prelude keeps the coordinates of the primitive's loops in
// variables, and supplies:
//
//   locate_outer(i), locate_row(i), locate_run(i)   set some of them from a flat index
//   term(), seed(), key()                           the operands there, with all that was fused in
//   finish(folded)                                  computes the result there, and stores it
//
// VALUE is a scalar or, if HAS_LANES, four neighbouring elements. FOLD(a, b) combines two scalars,
// and IDENTITY is its neutral VALUE. ITEMS and GROUP_SIZE come from the launch. A fold sets INNER,
// from 0 to RUN_LENGTH - 1, before each term(). A scan starts from seed(), and calls finish() at each
// position; its views see to reversal, and its kernel to exclusion and keys.

precision highp float;
precision highp int;

layout(local_size_x = GROUP_SIZE) in;

// A dispatch goes in pieces, to stay within 65,535 groups and within a slice of time.
layout(location = 0) uniform ivec2 piece;
#define FIRST_GROUP piece.x
// If not 0, the items of this many groups go to whichever invocations ask first.
#define DEALT_GROUPS piece.y
// Every size, stride and scalar.
layout(location = 1) uniform ivec4 given[UNIFORM_VEC4S];
// In a loop or a branch, llvmpipe fetches a uniform again at each use, and for each lane. So they
// are read at the start, and one by one, since a compiler sees through a copy of the whole array.
ivec4 u[UNIFORM_VEC4S];
void read_uniforms();

// The requests of a batch lie along the second axis.
#define REQUEST int(gl_WorkGroupID.y)

// The remainder changes nothing, but without it virgl writes GLSL that its host cannot compile.
#define IN_GROUP int(gl_LocalInvocationID.x % uint(GROUP_SIZE))

#define EACH_LANE(type, f, a) type(f(a.x), f(a.y), f(a.z), f(a.w))
#define EACH_LANE_AS(type, as, f, a) type(as(f(a.x)), as(f(a.y)), as(f(a.z)), as(f(a.w)))

// After a load of a whole vec4 at the end of a row.
#define REPEAT_LAST_LANE(v) \
    v.y = LANE.y == 1 ? v.y : v.x, v.z = LANE.z == 2 ? v.z : v.y, v.w = LANE.w == 3 ? v.w : v.z

#if defined(HAS_LANES)
#if HAS_LANES
#define FOLD_LANES(a, b) VALUE(FOLD(a.x, b.x), FOLD(a.y, b.y), FOLD(a.z, b.z), FOLD(a.w, b.w))
#else
#define FOLD_LANES(a, b) FOLD(a, b)
#endif
#endif

#ifdef DEALS_ITEMS
layout(binding = 1) uniform atomic_uint tickets;
#endif

// Returns which of its request's ITEMS this invocation has; possibly one past them.
int start()
{
    read_uniforms();
    int first = FIRST_GROUP * GROUP_SIZE;
#ifdef DEALS_ITEMS
    int ticket = int(atomicCounterIncrement(tickets));
    if (DEALT_GROUPS > 0)
        return ticket < DEALT_GROUPS * GROUP_SIZE ? first + ticket : ITEMS;
#endif
    return first + int(gl_GlobalInvocationID.x);
}

// Runs what follows for each of this invocation's items. Each has COARSENING of them.
#define FOR_EACH_ITEM(item) \
    for (int item = (start() - IN_GROUP) * COARSENING + IN_GROUP, \
             end = min(item + COARSENING * GROUP_SIZE, ITEMS); item < end; item += GROUP_SIZE)

// Waits until the whole group is here, and has its writes to shared memory seen.
void shared_barrier()
{
    memoryBarrierShared();
    barrier();
}

// n / d for n >= 0, where shift = ceil(log2(d)) and magic = 2^32 (2^shift - d) / d + 1.
int divide(int n, int magic, int shift)
{
    uint high, low;
    umulExtended(uint(n), uint(magic), high, low);
    return int((high + uint(n)) >> shift);
}

// Buffers hold bare words.
uint bits_of(float x) { return floatBitsToUint(x); }
uint bits_of(int x) { return uint(x); }
uint bits_of(uint x) { return x; }
uvec4 bits_of(vec4 x) { return floatBitsToUint(x); }
uvec4 bits_of(ivec4 x) { return uvec4(x); }
uvec4 bits_of(uvec4 x) { return x; }
float float_of(uint bits) { return uintBitsToFloat(bits); }
int int_of(uint bits) { return int(bits); }
uint uint_of(uint bits) { return bits; }
vec4 float_of(uvec4 bits) { return uintBitsToFloat(bits); }
ivec4 int_of(uvec4 bits) { return ivec4(bits); }
uvec4 uint_of(uvec4 bits) { return bits; }

// x itself, which no compiler can know, since ZERO is a uniform. They reorder, fuse and cancel
// float arithmetic at will, and `precise` is not in ES 3.1; but they do nothing across this.
float opaque(float x) { return float_of(bits_of(x) + uint(ZERO)); }
