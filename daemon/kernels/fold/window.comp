// Folds windows that overlap. An item is a strip of STRIP neighbouring windows, each of RUNS runs of
// taps, and loads each input of a run once for the whole strip. A short run's LINE of inputs is
// loaded whole. Those of a long one file past in registers, in a turn for each phase of the stride.
//
// part0() is the input, and part1() the weight. The last strip overlaps the one before, and writes
// the same values again.

#if BY_RANK
// Floats as integers in the same order, with every NaN above infinity. A plain maximum of those
// passes NaN on, and an input is converted once for all its windows.
#if HAS_LANES
#define KEPT ivec4
#else
#define KEPT int
#endif
#define NEGATIVE_NANS 0x7fffffu
KEPT flip_negative(KEPT bits) { return bits ^ ((bits >> 31) & 0x7fffffff); }
KEPT to_kept(VALUE x) { return KEPT(bits_of(flip_negative(KEPT(bits_of(x)))) - NEGATIVE_NANS); }
VALUE to_value(KEPT x) { return float_of(bits_of(flip_negative(KEPT(bits_of(x) + NEGATIVE_NANS)))); }
#define JOIN(a, b) max(a, b)
#else
#define KEPT VALUE
#define to_kept(x) (x)
#define to_value(x) (x)
#define JOIN(a, b) FOLD_LANES(a, b)
#endif

#if WEIGHTED
#define WEIGHT part1()
#define TAKE(total, x, weight) total += x * weight
#else
#define WEIGHT VALUE(0)
#define TAKE(total, x, weight) total = JOIN(total, x)
#endif

KEPT totals[STRIP];

KEPT input_at(int window, int tap)
{
    ALONG_STRIP = window;
    INNER = tap;
    return to_kept(part0());
}

#ifdef LINE
void fold_run(int first)
{
    KEPT line[LINE];
    for (int at = 0; at < LINE; at++) {
        int window = min(at / STRIDE, STRIP - 1);
        line[at] = input_at(first + window, at - window * STRIDE);
    }
    VALUE weights[RUN_LENGTH];
    for (int tap = 0; tap < RUN_LENGTH; tap++) {
        INNER = tap;
        weights[tap] = WEIGHT;
    }
    for (int i = 0; i < STRIP; i++)
        for (int tap = 0; tap < RUN_LENGTH; tap++)
            TAKE(totals[i], line[i * STRIDE + tap], weights[tap]);
}
#else
void fold_run(int first)
{
    for (int phase = 0; phase < STRIDE; phase++) {
        KEPT inputs[STRIP];
        for (int i = 1; i < STRIP; i++)
            inputs[i] = input_at(first + i - 1, phase);
        for (int tap = phase; tap < RUN_LENGTH; tap += STRIDE) {
            for (int i = 1; i < STRIP; i++)
                inputs[i - 1] = inputs[i];
            inputs[STRIP - 1] = input_at(first + STRIP - 1, tap);
            VALUE weight = WEIGHT;
            for (int i = 0; i < STRIP; i++)
                TAKE(totals[i], inputs[i], weight);
        }
    }
}
#endif

void compute()
{
    FOR_EACH_ITEM(item) {
        locate_outer(item);
        int first = min(ALONG_STRIP, LAST_STRIP);
        for (int i = 0; i < STRIP; i++)
            totals[i] = to_kept(IDENTITY);
        for (int run = 0; run < RUNS; run++) {
            locate_run(run);
            fold_run(first);
        }
        // The totals file past too, so that they stay in registers whether or not this unrolls.
        for (int done = 0; done < STRIP; done++) {
            ALONG_STRIP = first + done;
            finish(to_value(totals[0]));
            for (int i = 1; i < STRIP; i++)
                totals[i - 1] = totals[i];
        }
    }
}
