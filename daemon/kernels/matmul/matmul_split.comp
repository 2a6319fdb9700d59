// Sums of products, in which DEEP invocations take turns along the depth of each tile, four steps
// at a time. Each loads its own operands.

#define RIGHT_VEC4(k, q) right_vec4(right + (k) * pitch + q)

void compute()
{
    int item = start(), row, column;
    if (item - IN_GROUP >= ITEMS)
        return;
    start_block(item, row, column);
    start_rows(row + OWN_ROW);
    int top = top_of_column(column + 4 * TILE_VEC4S * OWN_VEC4), pitch = PANEL >> 2;
    START_COLUMNS

    clear_sums();
    for (int at = 4 * OWN_PART; at < RUNS * RUN_LENGTH;) {
        int run = OVER_RUN_LENGTH(at);
        start_run(run);
        int left = (at - run * RUN_LENGTH) >> 2, right = top + at * pitch, step = at;
        do {
            ADD_FOUR_STEPS
            right += 4 * DEEP * pitch;
            step += 4 * DEEP;
        } while ((left += DEEP) < RUN_LENGTH >> 2);
        at = run * RUN_LENGTH + 4 * left;
    }
    finish_block(row, column);
}
