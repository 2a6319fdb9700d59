// A map whose reads run along Y and whose writes along X, tile by tile, so that both use whole lines
// of the cache. term() gives four neighbours along Y, and finish() takes four along X.
//
// With SHARED a group has a tile, and turns it in shared memory. Without, an item is a block of
// 4 × 4, which is turned in registers.

// Where four lanes begin that are `offset` into a tile. See codegen/lanes.h.
int lanes_at(int origin, int offset, int end, int steps_back)
{
    return steps_back == 1 ? min(origin + offset, end - 4) : origin + offset;
}

#if SHARED
#define PADDED_WORDS (X_SIDE * Y_SIDE * 33 / 32)
shared uint tile[PADDED_WORDS];

// A word is skipped after every 32, so that neither rows nor columns meet in a bank.
int cell(int x, int y)
{
    int index = y * X_SIDE + x;
    return index + (index >> 5);
}

void read_column(ivec2 origin)
{
    int x = IN_GROUP / (Y_SIDE / 4), y = IN_GROUP % (Y_SIDE / 4) * 4;
    if (origin.x + x >= X_END || origin.y + y >= Y_END)
        return;
    X = origin.x + x;
    Y = lanes_at(origin.y, y, Y_END, Y_STEPS_BACK);
    uvec4 column = bits_of(term());
    for (int lane = 0; lane < 4; lane++)
        tile[cell(x, Y - origin.y + lane)] = column[lane];
}

void write_row(ivec2 origin)
{
    int y = IN_GROUP / (X_SIDE / 4), x = IN_GROUP % (X_SIDE / 4) * 4;
    if (origin.x + x >= X_END || origin.y + y >= Y_END)
        return;
    X = lanes_at(origin.x, x, X_END, X_STEPS_BACK);
    Y = origin.y + y;
    ivec4 at = X - origin.x + LANE;
    finish(FROM_BITS(uvec4(tile[cell(at.x, y)], tile[cell(at.y, y)], tile[cell(at.z, y)],
                           tile[cell(at.w, y)])));
}

void compute()
{
    locate_outer(start() / GROUP_SIZE);
    ivec2 origin = ivec2(X, Y);
    read_column(origin);
    shared_barrier();
    write_row(origin);
}
#else
#define BLOCKS (X_SIDE * Y_SIDE / 16)

uvec4 column_at(int x)
{
    X = min(x, X_END - 1);
    return bits_of(term());
}

// A row past the end repeats the last.
#define WRITE_ROW(lane) \
    Y = min(y + lane, Y_END - 1); \
    finish(FROM_BITS(uvec4(a[lane], b[lane], c[lane], d[lane])));

void compute()
{
    FOR_EACH_ITEM(item) {
        locate_outer(item / BLOCKS);
        ivec2 offset = ivec2(item % (X_SIDE / 4), item % BLOCKS / (X_SIDE / 4)) * 4;
        if (X + offset.x >= X_END || Y + offset.y >= Y_END)
            continue;
        int x = lanes_at(X, offset.x, X_END, X_STEPS_BACK);
        int y = Y = lanes_at(Y, offset.y, Y_END, Y_STEPS_BACK);
        uvec4 a = column_at(x), b = column_at(x + 1), c = column_at(x + 2), d = column_at(x + 3);
        X = x;
        WRITE_ROW(0) WRITE_ROW(1) WRITE_ROW(2) WRITE_ROW(3)
    }
}
#endif
