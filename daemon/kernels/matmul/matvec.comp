// Sums of products for one row at a time, which alone would give a GPU too little to do. DEEP
// invocations take turns along the depth of each vec4 of columns, and one adds up their sums.

shared VALUE parts[GROUP_SIZE];

#define LEFT_VEC4(r) left_vec4(left + vector)
#define RIGHT_VEC4(k, q) right_vec4(top + (4 * vector + k) * (PANEL >> 2))

void compute()
{
    int item = start(), row, column;
    if (item - IN_GROUP >= ITEMS)
        return;
    start_block(item, row, column);
    column += 4 * (IN_GROUP % ACROSS);

    int left = start_of_row(row).x, top = top_of_column(column);
    for (int vector = IN_GROUP / ACROSS; vector < RUN_LENGTH >> 2; vector += DEEP) {
        ADD_FOUR_STEPS
    }
    parts[IN_GROUP] = sums[0][0];
    shared_barrier();
    if (IN_GROUP >= ACROSS)
        return;
    for (int part = 1; part < DEEP; part++)
        sums[0][0] += parts[IN_GROUP + part * ACROSS];
    finish_tile(row, column);
}
