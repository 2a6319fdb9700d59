// Folds windows that overlap. An item is a strip of STRIP neighbouring windows, each of RUNS runs of
// taps. The inputs of a run file past in registers, so that each is loaded once for the whole strip.
// With a stride, taps that are STRIDE apart share inputs, so each such phase has its own turn.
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

KEPT inputs[STRIP], totals[STRIP];

void fold_tap()
{
#if WEIGHTED
    VALUE weight = part1();
    for (int i = 0; i < STRIP; i++)
        totals[i] += inputs[i] * weight;
#else
    for (int i = 0; i < STRIP; i++)
        totals[i] = JOIN(totals[i], inputs[i]);
#endif
}

void fold_phase(int first, int phase)
{
    INNER = phase;
    for (int i = 0; i < STRIP; i++) {
        ALONG_STRIP = first + i;
        inputs[i] = to_kept(part0());
    }
    fold_tap();
    for (int tap = phase + STRIDE; tap < RUN_LENGTH; tap += STRIDE) {
        INNER = tap;
        for (int i = 1; i < STRIP; i++)
            inputs[i - 1] = inputs[i];
        inputs[STRIP - 1] = to_kept(part0());
        fold_tap();
    }
}

void compute()
{
    FOR_EACH_ITEM(item) {
        locate_outer(item);
        int first = min(ALONG_STRIP, LAST_STRIP);
        for (int i = 0; i < STRIP; i++)
            totals[i] = to_kept(IDENTITY);
        for (int run = 0; run < RUNS; run++) {
            locate_run(run);
            for (int phase = 0; phase < STRIDE; phase++)
                fold_phase(first, phase);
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
