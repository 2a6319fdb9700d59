// What the kernels for sums of products share. Those are matrix products, and convolutions, whose
// rows are windows of their input.
//
// An invocation keeps a tile of TILE_ROWS rows by TILE_VEC4S vec4s of columns in registers, and
// DOWN by ACROSS of them cover a block of the result; DEEP times as many if they share out the
// depth. That is RUNS runs, each contiguous in the left operand; the right one is packed in panels
// of columns.

// These and the planner's EACH_ROW and LATER_ROWS, which skips four, are written out because an
// array that a loop indexes does not stay in registers.
#define EACH_STEP(F) F(0) F(1) F(2) F(3)
#if TILE_VEC4S == 4
#define EACH_VEC4(F, r) F(r, 0) F(r, 1) F(r, 2) F(r, 3)
#elif TILE_VEC4S == 2
#define EACH_VEC4(F, r) F(r, 0) F(r, 1)
#else
#define EACH_VEC4(F, r) F(r, 0)
#endif

VALUE sums[TILE_ROWS][TILE_VEC4S];
#if SHARED_VEC4S > 0
shared VALUE staged[SHARED_VEC4S];
#endif

// Where this invocation works, if its group has one block.
#define TILES (DOWN * ACROSS)
#define OWN_TILE int(uint(IN_GROUP) % uint(TILES))
#define OWN_ROW (int(uint(OWN_TILE) / uint(ACROSS)) * TILE_ROWS)
#define OWN_VEC4 int(uint(IN_GROUP) % uint(ACROSS))
#define OWN_PART int(uint(IN_GROUP) / uint(TILES))

#define CLEAR_VEC4(r, q) sums[r][q] = VALUE(0);
#define CLEAR_ROW(r) EACH_VEC4(CLEAR_VEC4, r)

// Last before the loops, so that the sums take no registers while addresses are worked out.
void clear_sums()
{
    EACH_ROW(CLEAR_ROW)
}

// Takes four steps of depth. The kernel says where LEFT_VEC4(row) and RIGHT_VEC4(step, vec4) are.
// If RIGHT is coded, it has the tile's `top` and the first `step` instead.
#if CODED
Levels levels[TILE_VEC4S];
#define KEEPS_LEVELS (BLOCKED == 0 && FEW_REGISTERS == 0)
#define FIND_LEVELS(step, q) levels[q] = levels_at(top + q, step);
#define START_COLUMNS \
    if (KEEPS_LEVELS) { \
        EACH_VEC4(FIND_LEVELS, 0) \
    }
#define DECODE_STEP(k) b[k][own] = decode(codes, k, levels[own]);
#define DECODE_VEC4(unused, q) \
    { \
        const int own = q; \
        if (!KEEPS_LEVELS) \
            FIND_LEVELS(step, q) \
        Codes codes = codes_at(top + q, step, 4); \
        EACH_STEP(DECODE_STEP) \
    }
#define LOAD_FOUR_STEPS EACH_VEC4(DECODE_VEC4, 0)
#else
#define START_COLUMNS
#define LOAD_VEC4(k, q) b[k][q] = RIGHT_VEC4(k, q);
#define LOAD_STEP(k) EACH_VEC4(LOAD_VEC4, k)
#define LOAD_FOUR_STEPS EACH_STEP(LOAD_STEP)
#endif
#define ADD_TO_VEC4(r, q) \
    sums[r][q] = sums[r][q] + a.x * b[0][q] + a.y * b[1][q] + a.z * b[2][q] + a.w * b[3][q];
#define ADD_TO_ROW(r) \
    a = LEFT_VEC4(r); \
    EACH_VEC4(ADD_TO_VEC4, r)
#define ADD_FOUR_STEPS \
    VALUE a, b[4][TILE_VEC4S]; \
    LOAD_FOUR_STEPS \
    EACH_ROW(ADD_TO_ROW)

// Picks the item's matrix, and gives the first row and column of its block.
// Blocks come row by row within each of STRIPES stripes of columns.
void start_block(int item, out int row, out int column)
{
    int block = int(uint(item) / uint(TILES * DEEP)), band = OVER_STRIPE_BLOCKS(block);
    int stripe = OVER_ROW_BLOCKS(band), matrix = OVER_STRIPES(stripe);
    int across = (stripe - matrix * STRIPES - band) * STRIPE_BLOCKS + block;
    row = (band - stripe * ROW_BLOCKS) * DOWN * TILE_ROWS;
    column = across * ACROSS * TILE_VEC4S * 4;
    locate_outer(matrix);
}

// Rows and columns past the last repeat it, and are not stored. These two count in vec4s.
// A row starts at a place, whose x is an address, and which is in the padding unless left_exists().
ivec4 start_of_row(int row)
{
    locate_row(min(row, ROWS - 1));
    return left_place();
}

int top_of_column(int column)
{
    column = min(column, COLUMNS - 1);
    COLUMN = OVER_PANEL(column) * PANEL;
    return right_address() + ((column - COLUMN) >> 2);
}

#if STAGE == 0
// For kernels that read LEFT from its buffer, `left` vec4s into a run.
int run_start[TILE_ROWS];
bool exists[TILE_ROWS];

#define LEFT_VEC4(r) or_zero(exists[r], left_vec4(exists[r] ? run_start[r] + left : 0))
#define START_RUN(r) \
    place = PLACE_OF_ROW(r); \
    run_start[r] = place.x; \
    exists[r] = left_exists(place);

VALUE or_zero(bool kept, VALUE x) { return kept ? x : VALUE(0); }

#if FEW_REGISTERS // Each run finds its rows anew.
int first_row;
#define START_ROW(r) first_row = row;
#define PLACE_OF_ROW(r) start_of_row(first_row + r)
#else
ivec4 row_start[TILE_ROWS];
#define START_ROW(r) row_start[r] = start_of_row(row + r);
#define PLACE_OF_ROW(r) row_start[r] + (left_place() - row_start[TILE_ROWS - 1])
#endif

void start_rows(int row)
{
    EACH_ROW(START_ROW)
}

void start_run(int run)
{
    ivec4 place;
    locate_run(run);
    EACH_ROW(START_RUN)
}
#endif

// A tile's vec4s are ACROSS apart, so that neighbouring invocations touch neighbouring memory.
#define FINISH_VEC4(r, q) \
    COLUMN = column + 4 * ACROSS * q; \
    if (COLUMN < COLUMNS) \
        finish(sums[r][q]);
#define MOVE_UP_FOUR(r) sums[r - 4] = sums[r];

#if DEEP == 1
// The rows file past the top of the tile, so that the epilogue is compiled for one row only.
void finish_tile(int row, int column)
{
    for (int end = min(row + TILE_ROWS, ROWS); row < end;) {
        for (int stop = min(row + 4, end); row < stop; row++) {
            locate_row(row);
            EACH_VEC4(FINISH_VEC4, 0)
#if TILE_ROWS > 1
            sums[0] = sums[1];
#endif
#if TILE_ROWS > 2
            sums[1] = sums[2];
#endif
#if TILE_ROWS > 3
            sums[2] = sums[3];
#endif
        }
        LATER_ROWS(MOVE_UP_FOUR)
    }
}

void finish_block(int row, int column)
{
    finish_tile(row + OWN_ROW, column + 4 * OWN_VEC4);
}
#else
#define PASS_ROWS (TILE_ROWS < 4 ? TILE_ROWS : 4)
#define PASSES (TILE_ROWS * TILE_VEC4S > 4 ? 2 + ZERO : 1)
#define MOVE_LEFT(r) sums[r][0] = sums[r][TILE_VEC4S - 1];

// Half of a tile of 8 x 4 or 4 x 8, or all of a smaller one, passes through shared memory at once.
// Each vec4 of results goes to another invocation, which adds up its parts in order. ZERO keeps
// loops from being unrolled, which would repeat the epilogue and take registers.
void finish_block(int row, int column)
{
    row += OWN_ROW;
    column += 4 * TILE_VEC4S * OWN_VEC4; // Here they are neighbours, and so in one panel.
    for (int pass = 0; pass < PASSES; pass++) {
        for (int r = 0; r < PASS_ROWS; r++)
            staged[r * GROUP_SIZE + IN_GROUP] = sums[r][0];
        shared_barrier();
        for (int r = OWN_PART; r < PASS_ROWS; r += DEEP) {
            VALUE sum = staged[r * GROUP_SIZE + OWN_TILE];
            for (int part = 1; part < DEEP + ZERO; part++)
                sum += staged[r * GROUP_SIZE + OWN_TILE + part * TILES];
            locate_row(row + r);
            COLUMN = column;
            if (row + r < ROWS && column < COLUMNS)
                finish(sum);
        }
        shared_barrier();
#if TILE_VEC4S == 2
        EACH_ROW(MOVE_LEFT)
        column += 4;
#else
        LATER_ROWS(MOVE_UP_FOUR)
        row += 4;
#endif
    }
}
#endif
