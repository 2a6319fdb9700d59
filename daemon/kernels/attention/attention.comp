// softmax(score(Q K^T)) V for four queries at a time, with a running softmax, so that no score is
// stored. A vec4 here has a lane for each of those queries, but for what is loaded and finished.
//
// A cluster of invocations takes 4 * CLUSTER keys in a round. Each member scores four of them, and
// then weighs four columns of all their values. Where there are few queries, 2^SPLIT_BITS clusters
// take turns along the keys, and the first merges their results.

shared vec4 peaks[GROUP_SIZE], totals[GROUP_SIZE], staged[4 * GROUP_SIZE];

vec4 peak = vec4(0.0), total = vec4(0.0);
// By column. It is kept divided by `total`, and so overflows only where the plain form does.
mat4 mean = mat4(0.0);

#define EACH_OF_FOUR(F) F(0) F(1) F(2) F(3)

vec4 larger(vec4 a, vec4 b)
{
    return vec4(op_max(a.x, b.x), op_max(a.y, b.y), op_max(a.z, b.z), op_max(a.w, b.w));
}

bvec4 all_masked(vec4 peak) { return equal(bits_of(peak), uvec4(bits_of(-INFINITY))); }

// exp(x - peak), but 0 while all scores so far are -inf.
vec4 below_peak(vec4 x)
{
    vec4 shifted = x - mix(peak, vec4(0.0), all_masked(peak));
    return EACH_LANE(vec4, op_exp, shifted);
}

vec4 weight(vec4 share)
{
#if NAN_ROWS_ARE_ZERO
    return mix(share, vec4(0.0), EACH_LANE(bvec4, is_nan, share));
#else
    return share;
#endif
}

// Adds to the total, of which `earlier` is still valid, and rescales the mean. Gives 1 / total.
vec4 renormalize(vec4 earlier, vec4 added)
{
    total = earlier + added;
    vec4 inverse = mix(1.0 / total, vec4(0.0), all_masked(peak)), kept = weight(earlier * inverse);
    mean = matrixCompMult(mean, mat4(kept, kept, kept, kept));
    return inverse;
}

// Rows and keys past the last repeat it.
#define START_ROW(r) \
    locate_row(min(row + r, ROWS - 1)); \
    queries[r] = left_address();
#define START_KEY(k) \
    KEY = min(first + k, KEYS - 1); \
    keys[k] = keys_address();
#define ADD_TO_DOTS(k) dots[k] += keys_vec4(keys[k] + at) * four_queries;
#define SCORE(k, r) \
    KEY = min(first + k, KEYS - 1); \
    dots[k][r] = first + k < KEYS ? score(dots[k][r]) : -INFINITY;
#define SCORE_ROW(r) \
    locate_row(min(row + r, ROWS - 1)); \
    SCORE(0, r) SCORE(1, r) SCORE(2, r) SCORE(3, r)

// By key.
mat4 score_keys(int row, int first)
{
    ivec4 queries, keys;
    EACH_OF_FOUR(START_ROW)
    EACH_OF_FOUR(START_KEY)
    mat4 dots = mat4(0.0);
    for (int at = 0; at < DEPTH_VEC4S; at++) {
        mat4 four_queries = mat4(left_vec4(queries.x + at), left_vec4(queries.y + at),
                                 left_vec4(queries.z + at), left_vec4(queries.w + at));
        EACH_OF_FOUR(ADD_TO_DOTS)
    }
    EACH_OF_FOUR(SCORE_ROW)
    return dots;
}

#define STAGE_POWER(k) \
    scores[k] = below_peak(scores[k]); \
    staged[4 * IN_GROUP + k] = scores[k];

// Each array is read between the two barriers that follow its writing, so two are enough.
void take_round(int row, int first, int member, int values)
{
    int leader = IN_GROUP - member;
    mat4 scores = score_keys(row, first + 4 * member);
    peaks[IN_GROUP] = larger(larger(scores[0], scores[1]), larger(scores[2], scores[3]));
    shared_barrier();
    vec4 before = peak, added = vec4(0.0);
    for (int i = 0; i < CLUSTER; i++)
        peak = larger(peak, peaks[leader + i]);
    EACH_OF_FOUR(STAGE_POWER)
    totals[IN_GROUP] = (scores[0] + scores[1]) + (scores[2] + scores[3]);
    shared_barrier();
    for (int i = 0; i < CLUSTER; i++)
        added += totals[leader + i];
    vec4 inverse = renormalize(total * below_peak(before), added);
    for (int i = 0, count = min(4 * CLUSTER, KEYS - first); i < count; i++)
        mean += outerProduct(weight(staged[4 * leader + i] * inverse),
                             right_vec4(values + (first + i) * VALUE_PITCH));
}

#define STAGE_COLUMN(c) staged[4 * IN_GROUP + c] = mean[c];
#define MERGE_COLUMN(c) mean[c] += staged[4 * other + c] * share;

void merge_splits(int split, int splits)
{
    shared_barrier();
    peaks[IN_GROUP] = peak;
    totals[IN_GROUP] = total;
    EACH_OF_FOUR(STAGE_COLUMN)
    shared_barrier();
    for (int i = 1; split == 0 && i < splits; i++) {
        int other = IN_GROUP + i * CLUSTER;
        vec4 before = peak;
        peak = larger(peak, peaks[other]);
        vec4 added = totals[other] * below_peak(peaks[other]);
        vec4 share = weight(added * renormalize(total * below_peak(before), added));
        EACH_OF_FOUR(MERGE_COLUMN)
    }
}

void finish_rows(int row)
{
#if !MASKED_ROWS_ARE_ZERO
    vec4 undefined = mix(vec4(0.0), vec4(NAN), all_masked(peak));
    mean += mat4(undefined, undefined, undefined, undefined);
#endif
    mat4 rows = transpose(mean);
    for (int end = min(row + 4, ROWS); row < end; row++) {
        locate_row(row);
        finish(rows[0]);
        rows = mat4(rows[1], rows[2], rows[3], rows[3]);
    }
}

void compute()
{
    // All must reach each barrier, so those past the last tile repeat its work.
    int item = start(), splits = 1 << SPLIT_BITS;
    int member = IN_GROUP % CLUSTER, split = (IN_GROUP / CLUSTER) & (splits - 1);
    int tile = (min(item, ITEMS - 1) / CLUSTER) >> SPLIT_BITS;
    int matrix = tile / ROW_TILES, row = (tile - matrix * ROW_TILES) * 4;
    locate_outer(matrix);
    COLUMN = min(4 * member, (COLUMNS - 1) & ~3);
    int values = right_address();

    peak = vec4(-INFINITY);
    for (int first = 0; first < KEYS; first += 4 * CLUSTER * splits)
        take_round(row, first + 4 * CLUSTER * split, member, values);
    merge_splits(split, splits);
    if (item < ITEMS && split == 0 && 4 * member < COLUMNS)
        finish_rows(row);
}
