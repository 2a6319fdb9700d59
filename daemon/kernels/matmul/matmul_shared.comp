// Sums of products, in which a group stages 16 steps of depth of its block's operands in shared
// memory, so that it reads each from the buffers once. The next 16 are fetched into registers while
// those are multiplied.

#define BLOCK_ROWS (DOWN * TILE_ROWS)
#define BLOCK_VEC4S (ACROSS * TILE_VEC4S)
// The vec4s that each invocation fetches for a stage.
#define LEFT_SHARE (BLOCK_ROWS * 4 / GROUP_SIZE)
#define RIGHT_SHARE (BLOCK_VEC4S * 16 / GROUP_SIZE)

shared VALUE lefts[BLOCK_ROWS * 4];    // [row][vec4 of depth]
shared VALUE rights[16 * BLOCK_VEC4S]; // [step of depth][vec4 of columns]

VALUE next_left[LEFT_SHARE], next_right[RIGHT_SHARE];
ivec4 row_start[LEFT_SHARE];
int column_top;

// Both operands are zero past the end of the depth, since a NaN there would survive one zero.
void fetch(int first_step, int depth)
{
    int at = first_step + 4 * (IN_GROUP % 4), run = at / RUN_LENGTH;
    locate_run(run);
    ivec4 left = left_place() - row_start[LEFT_SHARE - 1];
    left.x += (at - run * RUN_LENGTH) >> 2;
    for (int i = 0; i < LEFT_SHARE; i++) {
        ivec4 place = row_start[i] + left;
        next_left[i] = at < depth && left_exists(place) ? left_vec4(place.x) : VALUE(0);
    }
    for (int i = 0; i < RIGHT_SHARE; i++) {
        at = first_step + (IN_GROUP + i * GROUP_SIZE) / BLOCK_VEC4S;
        next_right[i] = at < depth ? right_vec4(column_top + at * (PANEL >> 2)) : VALUE(0);
    }
}

void stage()
{
    for (int i = 0; i < LEFT_SHARE; i++)
        lefts[IN_GROUP + i * GROUP_SIZE] = next_left[i];
    for (int i = 0; i < RIGHT_SHARE; i++)
        rights[IN_GROUP + i * GROUP_SIZE] = next_right[i];
}

#define LEFT_VEC4(r) lefts[(own_row + r) * 4 + vector]
#define RIGHT_VEC4(k, q) rights[(4 * vector + k) * BLOCK_VEC4S + own_vector + q * ACROSS]

void compute()
{
    int item = start(), row, column;
    if (item - IN_GROUP >= ITEMS)
        return;
    start_block(item, row, column);
    for (int i = 0; i < LEFT_SHARE; i++)
        row_start[i] = start_of_row(row + (IN_GROUP + i * GROUP_SIZE) / 4);
    column_top = top_of_column(column + 4 * (IN_GROUP % BLOCK_VEC4S));

    int own_row = IN_GROUP / ACROSS * TILE_ROWS, own_vector = IN_GROUP % ACROSS;
    int depth = RUNS * RUN_LENGTH;
    fetch(0, depth);
    for (int done = 0; done < depth; done += 16) {
        stage();
        shared_barrier();
        fetch(done + 16, depth);
        for (int vector = 0; vector < 4; vector++) {
            ADD_FOUR_STEPS
        }
        shared_barrier();
    }
    finish_tile(row + own_row, column + 4 * own_vector);
}
