// What the kernels for sums of products share. Those are matrix products, and convolutions, whose
// rows are windows of their input.
//
// An invocation keeps a tile of TILE_ROWS rows by TILE_VEC4S vec4s of columns in registers, and
// DOWN by ACROSS of them cover a block of the result. The depth is RUNS runs, each contiguous in
// the left operand; the right one is packed in panels of columns.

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

#define CLEAR_VEC4(r, q) sums[r][q] = VALUE(0);
#define CLEAR_ROW(r) EACH_VEC4(CLEAR_VEC4, r)

// Takes four steps of depth. The kernel says where LEFT_VEC4(row) and RIGHT_VEC4(step, vec4) are.
#define LOAD_VEC4(k, q) b[k][q] = RIGHT_VEC4(k, q);
#define LOAD_STEP(k) EACH_VEC4(LOAD_VEC4, k)
#define ADD_TO_VEC4(r, q) \
    sums[r][q] = sums[r][q] + a.x * b[0][q] + a.y * b[1][q] + a.z * b[2][q] + a.w * b[3][q];
#define ADD_TO_ROW(r) \
    a = LEFT_VEC4(r); \
    EACH_VEC4(ADD_TO_VEC4, r)
#define ADD_FOUR_STEPS \
    VALUE a, b[4][TILE_VEC4S]; \
    EACH_STEP(LOAD_STEP) \
    EACH_ROW(ADD_TO_ROW)

// Picks the item's matrix, clears the sums, and gives the first row and column of its block.
// Blocks come row by row within each of STRIPES stripes of columns.
void start_block(int item, out int row, out int column)
{
    int block = item / (DOWN * ACROSS * DEEP), band = block / STRIPE_BLOCKS;
    int stripe = band / ROW_BLOCKS, matrix = stripe / STRIPES;
    int across = (stripe - matrix * STRIPES - band) * STRIPE_BLOCKS + block;
    row = (band - stripe * ROW_BLOCKS) * DOWN * TILE_ROWS;
    column = across * ACROSS * TILE_VEC4S * 4;
    locate_outer(matrix);
    EACH_ROW(CLEAR_ROW)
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
    int within_panel = column % PANEL;
    COLUMN = column - within_panel;
    return right_address() + (within_panel >> 2);
}

// A tile's vec4s are ACROSS apart, so that neighbouring invocations touch neighbouring memory.
#define FINISH_VEC4(r, q) \
    COLUMN = column + 4 * ACROSS * q; \
    if (COLUMN < COLUMNS) \
        finish(sums[r][q]);
#define MOVE_UP_FOUR(r) sums[r - 4] = sums[r];

// The rows file past the top of the tile, so that the epilogue is compiled for one row only.
void finish_tile(int row, int column)
{
    for (int end = min(row + TILE_ROWS, ROWS); row < end;) {
        for (int stop = min(row + 4, end); row < stop; row++) {
            locate_row(row);
            EACH_VEC4(FINISH_VEC4, 0)
#if TILE_ROWS > 1
            sums[0] = sums[1];
            sums[1] = sums[2];
            sums[2] = sums[3];
#endif
        }
        LATER_ROWS(MOVE_UP_FOUR)
    }
}
