// One row times a coded matrix, where unpacking is most of the work. So each word is loaded once,
// and a scale once for a chunk of CHUNK steps. DEEP invocations take turns at the chunks.

#define WORD_STEPS (CODES_BITS < 8 ? 32 / CODES_BITS : 4)

#define LOAD_CODES(unused, q) codes[q] = codes_at(top + q, step, WORD_STEPS);
#define WEIGHTS(q, k) decode(codes[q], k, levels[q])
#define ADD_TO_COLUMNS(k, q) \
    sums[0][q] = sums[0][q] + a.x * WEIGHTS(q, k) + a.y * WEIGHTS(q, k + 1) + \
                 a.z * WEIGHTS(q, k + 2) + a.w * WEIGHTS(q, k + 3);
#define ADD_STEPS_FROM(k) \
    a = left_vec4(left + (step >> 2) + k / 4); \
    EACH_VEC4(ADD_TO_COLUMNS, k)

void compute()
{
    int item = start(), row, column;
    if ((DEEP > 1 ? item - IN_GROUP : item) >= ITEMS)
        return;
    start_block(item, row, column);
    int left = start_of_row(0).x, top = top_of_column(column + 4 * TILE_VEC4S * OWN_VEC4);

    clear_sums();
    for (int chunk = DEEP > 1 ? OWN_PART * CHUNK : 0; chunk < RUN_LENGTH; chunk += DEEP * CHUNK) {
        EACH_VEC4(FIND_LEVELS, chunk)
        int step = chunk;
        do {
            VALUE a;
            Codes codes[TILE_VEC4S];
            EACH_VEC4(LOAD_CODES, 0)
            ADD_STEPS_FROM(0)
#if CODES_BITS <= 4
            ADD_STEPS_FROM(4)
#endif
#if CODES_BITS == 2
            ADD_STEPS_FROM(8)
            ADD_STEPS_FROM(12)
#endif
        } while ((step += WORD_STEPS) < chunk + CHUNK);
    }
    finish_block(row, column);
}
