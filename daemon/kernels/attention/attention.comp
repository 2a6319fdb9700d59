// softmax(score(Q K^T)) V for TILE_ROWS queries at a time, with a running softmax, so that no score
// is stored. A Lanes has a number for each of those queries, and a Tile four such.
//
// A cluster of invocations takes 4 * CLUSTER keys in a round. Each member scores four of them, and
// then weighs four columns of all their values. Where there are few queries, 2^SPLIT_BITS clusters
// take turns along the keys, and the first merges their results.

#if TILE_ROWS == 4
#define Lanes vec4
#define Tile mat4
#define Rows mat4
#define EACH_ROW(F) F(0) F(1) F(2) F(3)
#define FOR_ROWS(F) F(0), F(1), F(2), F(3)
#else
#define Lanes vec2
#define Tile mat4x2
#define Rows mat2x4
#define EACH_ROW(F) F(0) F(1)
#define FOR_ROWS(F) F(0), F(1)
#endif

shared Lanes peaks[GROUP_SIZE], totals[GROUP_SIZE], staged[4 * GROUP_SIZE];

Lanes peak = Lanes(0.0), total = Lanes(0.0);
// By column. It is kept divided by `total`, and so overflows only where the plain form does.
Tile mean = Tile(0.0);
int filled = 0; // The keys that count. Later ones are not read.

#define EACH_OF_FOUR(F) F(0) F(1) F(2) F(3)

#define LARGER(r) op_max(a[r], b[r])
#define POWER(r) op_exp(shifted[r])
#define UNLESS_NAN(r) is_nan(share[r]) ? 0.0 : share[r]
#define IF_MASKED(r) bits_of(peak[r]) == bits_of(-INFINITY) ? then : otherwise[r]

Lanes larger(Lanes a, Lanes b)
{
    return Lanes(FOR_ROWS(LARGER));
}

// Chooses by whether all scores so far are -inf.
Lanes if_masked(float then, Lanes otherwise) { return Lanes(FOR_ROWS(IF_MASKED)); }

// exp(x - peak), but 0 while all scores so far are -inf.
Lanes below_peak(Lanes x)
{
    Lanes shifted = x - if_masked(0.0, peak);
    return Lanes(FOR_ROWS(POWER));
}

Lanes weight(Lanes share)
{
#if NAN_ROWS_ARE_ZERO
    return Lanes(FOR_ROWS(UNLESS_NAN));
#else
    return share;
#endif
}

// Adds to the total, of which `earlier` is still valid, and rescales the mean. Gives 1 / total.
Lanes renormalize(Lanes earlier, Lanes added)
{
    total = earlier + added;
    Lanes inverse = if_masked(0.0, 1.0 / total), kept = weight(earlier * inverse);
    mean = matrixCompMult(mean, Tile(kept, kept, kept, kept));
    return inverse;
}

// Rows and keys past the last repeat it.
#define START_ROW(r) \
    locate_row(min(row + r, ROWS - 1)); \
    queries[r] = left_address();
#define LOAD_QUERY(r) left_vec4(queries[r] + at)
#define ADD_TO_DOTS(k) dots[k] += keys_vec4(keys + min(k, last) * KEY_PITCH + at) * query;
#define SCORE_ROW(r) \
    locate_row(min(row + r, ROWS - 1)); \
    next[r] = key < filled ? score(next[r]) : -INFINITY;

// By key.
Tile score_keys(int row, int first)
{
    ivec4 queries;
    EACH_ROW(START_ROW)
    KEY = min(first, KEYS - 1);
    int keys = keys_address(), last = filled - 1 - KEY;
    Tile dots = Tile(0.0);
    for (int at = 0, end = first < filled ? DEPTH_VEC4S : 0; at < end; at++) {
        Rows query = Rows(FOR_ROWS(LOAD_QUERY));
        EACH_OF_FOUR(ADD_TO_DOTS)
    }
    // The keys file past the front, so that score() is compiled for one only.
    for (int key = first; key < first + 4 + ZERO; key++) {
        KEY = min(key, KEYS - 1);
        Lanes next = dots[0];
        EACH_ROW(SCORE_ROW)
        dots = Tile(dots[1], dots[2], dots[3], next);
    }
    return dots;
}

#define STAGE_POWER(k) \
    scores[k] = below_peak(scores[k]); \
    staged[4 * IN_GROUP + k] = scores[k];

// Not a constant, since an unrolled loop would load from all members at once.
#define MEMBERS (CLUSTER + ZERO)

// Each array is read between the two barriers that follow its writing, so two are enough.
void take_round(int row, int first, int member)
{
    int leader = IN_GROUP - member;
    Tile scores = score_keys(row, first + 4 * member);
    peaks[IN_GROUP] = larger(larger(scores[0], scores[1]), larger(scores[2], scores[3]));
    shared_barrier();
    Lanes before = peak, added = Lanes(0.0);
    for (int i = 0; i < MEMBERS; i++)
        peak = larger(peak, peaks[leader + i]);
    EACH_OF_FOUR(STAGE_POWER)
    totals[IN_GROUP] = (scores[0] + scores[1]) + (scores[2] + scores[3]);
    shared_barrier();
    for (int i = 0; i < MEMBERS; i++)
        added += totals[leader + i];
    Lanes inverse = renormalize(total * below_peak(before), added);
    KEY = first;
    COLUMN = min(4 * member, (COLUMNS - 1) & ~3);
    int values = right_address();
    for (int i = 0, count = min(4 * CLUSTER, filled - first); i < count; i++)
        mean += outerProduct(weight(staged[4 * leader + i] * inverse),
                             right_vec4(values + i * VALUE_PITCH));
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
        Lanes before = peak;
        peak = larger(peak, peaks[other]);
        Lanes added = totals[other] * below_peak(peaks[other]);
        Lanes share = weight(added * renormalize(total * below_peak(before), added));
        EACH_OF_FOUR(MERGE_COLUMN)
    }
}

#define MOVE_UP(r) rows[r] = rows[min(r + 1, TILE_ROWS - 1)];

void finish_rows(int row)
{
#if !MASKED_ROWS_ARE_ZERO
    Lanes undefined = if_masked(NAN, Lanes(0.0));
    mean += Tile(undefined, undefined, undefined, undefined);
#endif
    Rows rows = transpose(mean);
    for (int end = min(row + TILE_ROWS, ROWS); row < end; row++) {
        locate_row(row);
        finish(rows[0]);
        EACH_ROW(MOVE_UP)
    }
}

#if STOPS_EARLY
shared int most_filled;

// Sets `filled`, and gives the group's largest, since all must take the same rounds.
int count_keys()
{
    filled = clamp(filled_keys(), 0, KEYS);
    if (IN_GROUP == 0)
        most_filled = 0;
    shared_barrier();
    atomicMax(most_filled, filled);
    shared_barrier();
    return most_filled;
}
#else
int count_keys() { return filled = KEYS; }
#endif

void compute()
{
    // All must reach each barrier, so those past the last tile repeat its last row.
    int item = start(), splits = 1 << SPLIT_BITS;
    int member = IN_GROUP % CLUSTER, split = (IN_GROUP / CLUSTER) & (splits - 1);
    int tile = (min(item, ITEMS - 1) / CLUSTER) >> SPLIT_BITS;
    int matrix = tile / ROW_TILES;
    int row = item < ITEMS ? (tile - matrix * ROW_TILES) * TILE_ROWS : ROWS;
    locate_outer(matrix);

    peak = Lanes(-INFINITY);
    for (int first = 0, end = count_keys(); first < end; first += 4 * CLUSTER * splits)
        take_round(row, first + 4 * CLUSTER * split, member);
    merge_splits(split, splits);
    COLUMN = 4 * member;
    if (split == 0 && COLUMN < COLUMNS)
        finish_rows(row);
}
