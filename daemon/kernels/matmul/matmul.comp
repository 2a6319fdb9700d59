// Sums of products, in which each invocation loads its own operands. Neighbouring invocations take
// neighbouring columns of the same rows.

ivec4 row_start[TILE_ROWS];
bool exists[TILE_ROWS]; // In the present run.

#define START_ROW(r) row_start[r] = start_of_row(row + r);
#define START_RUN(r) exists[r] = left_exists(row_start[r] + moved);
#define LEFT_VEC4(r) or_zero(exists[r], left_vec4(exists[r] ? row_start[r].x + left : 0))
#define RIGHT_VEC4(k, q) right_vec4(right + (k) * pitch + q)

VALUE or_zero(bool kept, VALUE x) { return kept ? x : VALUE(0); }

void compute()
{
    int item = start(), row, column;
    if (item >= ITEMS)
        return;
    start_block(item, row, column);
    EACH_ROW(START_ROW)

    int top = top_of_column(column), pitch = PANEL >> 2;
    for (int run = 0; run < RUNS; run++) {
        locate_run(run);
        ivec4 moved = left_place() - row_start[TILE_ROWS - 1];
        EACH_ROW(START_RUN)
        int left = moved.x;
        int right = top + run * RUN_LENGTH * pitch;
        for (int end = left + (RUN_LENGTH >> 2); left < end; left++, right += 4 * pitch) {
            ADD_FOUR_STEPS
        }
    }
    finish_tile(row, column);
}
