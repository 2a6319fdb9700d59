// Sums of products, in which a group stages STAGE steps of depth of its block's operands in shared
// memory, so that it reads each from the buffers once. The next are fetched into registers while
// those are multiplied.

#define BLOCK_ROWS (DOWN * TILE_ROWS)
#define BLOCK_VEC4S (ACROSS * TILE_VEC4S)
#define STAGE_VEC4S (STAGE / 4)
// The vec4s that each invocation fetches for a stage.
#define LEFT_SHARE (BLOCK_ROWS * STAGE_VEC4S / GROUP_SIZE)
#define RIGHT_SHARE (BLOCK_VEC4S * STAGE / GROUP_SIZE)

#define LEFTS(i) staged[i]                              // [row][vec4 of depth]
#define RIGHTS(i) staged[BLOCK_ROWS * STAGE_VEC4S + (i)] // [step of depth][vec4 of columns]

VALUE next_left[LEFT_SHARE];
ivec4 row_start[LEFT_SHARE];
int column_top;

#if CODED // An invocation's steps are neighbours, and so share words and a scale.
#define OWN_STEP (IN_GROUP / BLOCK_VEC4S * RIGHT_SHARE)
Codes next_codes;
bool next_exists;

void fetch_right(int first_step, int depth)
{
    next_exists = first_step + OWN_STEP < depth;
    int step = next_exists ? first_step + OWN_STEP : 0;
    next_codes = codes_at(column_top, step, RIGHT_SHARE);
    if (BLOCKED != 0 || first_step == 0)
        levels[0] = levels_at(column_top, step);
}

void stage_right()
{
    for (int i = 0; i < RIGHT_SHARE; i++)
        RIGHTS((OWN_STEP + i) * BLOCK_VEC4S + IN_GROUP % BLOCK_VEC4S) =
            next_exists ? decode(next_codes, i, levels[0]) : VALUE(0);
}
#else
VALUE next_right[RIGHT_SHARE];

void fetch_right(int first_step, int depth)
{
    for (int i = 0; i < RIGHT_SHARE; i++) {
        int at = first_step + (IN_GROUP + i * GROUP_SIZE) / BLOCK_VEC4S;
        next_right[i] = at < depth ? right_vec4(column_top + at * (PANEL >> 2)) : VALUE(0);
    }
}

void stage_right()
{
    for (int i = 0; i < RIGHT_SHARE; i++)
        RIGHTS(IN_GROUP + i * GROUP_SIZE) = next_right[i];
}
#endif

// Both operands are zero past the end of the depth, since a NaN there would survive one zero.
void fetch(int first_step, int depth)
{
    int at = first_step + 4 * (IN_GROUP % STAGE_VEC4S), run = OVER_RUN_LENGTH(at);
    locate_run(run);
    ivec4 left = left_place() - row_start[LEFT_SHARE - 1];
    left.x += (at - run * RUN_LENGTH) >> 2;
    for (int i = 0; i < LEFT_SHARE; i++) {
        ivec4 place = row_start[i] + left;
        next_left[i] = at < depth && left_exists(place) ? left_vec4(place.x) : VALUE(0);
    }
    fetch_right(first_step, depth);
}

void stage()
{
    for (int i = 0; i < LEFT_SHARE; i++)
        LEFTS(IN_GROUP + i * GROUP_SIZE) = next_left[i];
    stage_right();
}

#define LEFT_VEC4(r) LEFTS(left + (r) * STAGE_VEC4S)
#define RIGHT_VEC4(k, q) RIGHTS(right + k * BLOCK_VEC4S + q * ACROSS)

// Two rows together, so that no sum waits for the product just before it.
#define EACH_PAIR(F) F(0) F(2) F(4) F(6)
#define ADD_PRODUCTS(k, q) \
    sums[pair][q] += upper[k] * RIGHT_VEC4(k, q); \
    sums[pair + 1][q] += lower[k] * RIGHT_VEC4(k, q);
#define ADD_STEP(k) EACH_VEC4(ADD_PRODUCTS, k)
#define ADD_TO_PAIR(r) \
    { \
        const int pair = r; \
        VALUE upper = LEFT_VEC4(pair), lower = LEFT_VEC4(pair + 1); \
        EACH_STEP(ADD_STEP) \
    }

void compute()
{
    int item = start(), row, column;
    if (item - IN_GROUP >= ITEMS)
        return;
    start_block(item, row, column);
    for (int i = 0; i < LEFT_SHARE; i++)
        row_start[i] = start_of_row(row + (IN_GROUP + i * GROUP_SIZE) / STAGE_VEC4S);
    column_top = top_of_column(column + 4 * (IN_GROUP % BLOCK_VEC4S));

    int depth = RUNS * RUN_LENGTH;
    fetch(0, depth);
    clear_sums();
    for (int done = 0; done < depth; done += STAGE) {
        stage();
        shared_barrier();
        fetch(done + STAGE, depth);
        int left = OWN_ROW * STAGE_VEC4S + OWN_PART, right = 4 * OWN_PART * BLOCK_VEC4S + OWN_VEC4;
        int turns = STAGE_VEC4S / DEEP + ZERO;
        do {
            EACH_PAIR(ADD_TO_PAIR)
            left += DEEP;
            right += 4 * DEEP * BLOCK_VEC4S;
        } while (--turns > 0);
        shared_barrier();
    }
    finish_block(row, column);
}
