// Sums of products, in which each invocation loads its own operands. Neighbouring invocations take
// neighbouring columns of the same rows.

#define RIGHT_VEC4(k, q) right_vec4(right + (k) * pitch + q)

void compute()
{
    int item = start(), row, column;
    if (item >= ITEMS)
        return;
    start_block(item, row, column);
    start_rows(row);
    int top = top_of_column(column), right = top, step = 0, pitch = PANEL >> 2;
    START_COLUMNS

    clear_sums();
    for (int run = 0; run < RUNS; run++) {
        start_run(run);
        int left = 0;
        do {
            ADD_FOUR_STEPS
            right += 4 * pitch;
            step += 4;
        } while (++left < RUN_LENGTH >> 2);
    }
    finish_tile(row, column);
}
