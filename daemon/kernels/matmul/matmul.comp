// Sums of products, in which each invocation loads its own operands. Neighbouring invocations take
// neighbouring columns of the same rows.

int row_start[TILE_ROWS];

#define START_ROW(r) row_start[r] = start_of_row(row + r);
#define LEFT_VEC4(r) left_vec4(row_start[r] + left)
#define RIGHT_VEC4(k, q) right_vec4(right + (k) * pitch + q)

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
        int left = left_address() - row_start[TILE_ROWS - 1];
        int right = top + run * RUN_LENGTH * pitch;
        for (int end = left + (RUN_LENGTH >> 2); left < end; left++, right += 4 * pitch) {
            ADD_FOUR_STEPS
        }
    }
    finish_tile(row, column);
}
