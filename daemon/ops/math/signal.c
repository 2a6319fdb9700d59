/*
 * Windows, Fourier transforms and mel filters. A short transform is a matmul with its basis, and a
 * long one an FFT whose butterflies are short ones.
 */
#include <math.h>

#include "ops/common/arguments.h"

enum {
    MAX_TRANSFORM = 1 << 26, /* Its phases must fit int32. */
    MAX_DIRECT = 1024,       /* The basis has the square of this many numbers. */
    MAX_RADIX = 32,
    MAX_WINDOW = 1 << 24,  /* Floats count exactly up to here. */
    MAX_MEL_BINS = 1 << 12 /* The host works out their edges. */
};

static int64_t check_size(const struct call *call, int64_t size, int64_t least, int64_t most,
                          const char *what)
{
    REQUIRE(call, size >= least, "%s must be at least %" PRId64 ", not %" PRId64, what, least,
            size);
    if (size > most)
        lower_fail(call->lowering, STATUS_TOO_LARGE,
                   "%s is %" PRId64 ", past the limit of %" PRId64, what, size, most);
    return size;
}

static int64_t read_size(struct call *call, int index, int64_t least, int64_t most,
                         const char *what)
{
    return check_size(call, call_read_int(call, call->inputs[index]), least, most, what);
}

/*
 * cos(2 pi phase / period) of int32 phases. They are reduced to a quarter turn as integers, so
 * large ones lose nothing, and zeros and symmetries are exact.
 */
static struct value *cosine(struct value *phase, int64_t period, enum dtype dtype)
{
    phase = v_with(OP_MOD, phase, (double)period);
    phase = v_binary(OP_MIN, phase, v_sub(v_like(phase, (double)period), phase));
    struct value *rest = v_sub(v_like(phase, (double)period), v_with(OP_MUL, phase, 4));
    return v_unary(OP_SIN, v_with(OP_MUL, v_cast(rest, dtype), M_PI_2 / (double)period));
}

enum window {
    HANN,
    HAMMING,
    BLACKMAN,
};

static struct value *lower_window(struct call *call)
{
    static const double terms[][3] = {
        [HANN] = {0.5, -0.5, 0},
        [HAMMING] = {25.0 / 46, -21.0 / 46, 0},
        [BLACKMAN] = {0.42, -0.5, 0.08},
    };
    int64_t size = read_size(call, 0, 0, MAX_WINDOW, "the size");
    int64_t period = MAX(size - !attr_flag(call, "periodic", true), 1);
    enum dtype dtype = attr_dtype(call, "output_datatype", DTYPE_FLOAT32);
    struct value *window = v_number(call->lowering, real_dtype(dtype), terms[call->variant][0]);
    for (int k = 1; k <= 2; k++) {
        struct value *wave =
            cosine(v_with(OP_MUL, v_iota(call->lowering, size), k), period, window->dtype);
        window = v_add(window, v_with(OP_MUL, wave, terms[call->variant][k]));
    }
    return v_cast(window, dtype);
}

struct transform {
    int64_t length;
    bool inverse, onesided;
    struct value *weights; /* One for each sample, or NULL. */
};

/* [samples, parts in, bins, parts out], where the parts of a number are real and imaginary. */
static struct value *basis(struct lowering *lowering, const struct transform *how, int64_t samples,
                           int64_t parts, enum dtype dtype)
{
    int64_t bins = how->onesided && !how->inverse ? how->length / 2 + 1 : how->length;
    int64_t parts_out = how->onesided && how->inverse ? 1 : 2;
    struct value *steps =
        v_mul(v_coordinate(lowering, 4, 0, samples), v_coordinate(lowering, 4, 2, bins));
    /* From a real to an imaginary part is a quarter turn. */
    struct value *quarters =
        v_sub(v_coordinate(lowering, 4, 3, parts_out), v_coordinate(lowering, 4, 1, parts));
    struct value *phase = v_add(v_with(OP_MUL, steps, how->inverse ? -4 : 4),
                                v_with(OP_MUL, quarters, (double)how->length));
    struct value *waves = cosine(phase, 4 * how->length, dtype);
    if (!how->weights)
        return waves;
    return v_mul(waves, v_reshape(v_cast(how->weights, dtype), SHAPE(samples, 1, 1, 1)));
}

/* From [rows, samples, parts] to [rows, bins, parts], unscaled. */
static struct value *direct_transform(struct value *x, const struct transform *how)
{
    const int64_t *dims = x->shape.dims;
    int64_t depth = dims[1] * dims[2];
    struct value *waves = basis(x->lowering, how, dims[1], dims[2], x->dtype);
    struct value *y = v_matmul(v_reshape(x, SHAPE(dims[0], depth)),
                               v_reshape(waves, SHAPE(depth, v_extent(waves, 2, 4))));
    return v_reshape(y, SHAPE(dims[0], waves->shape.dims[2], waves->shape.dims[3]));
}

/* exp(-2 pi i phase / period), or its conjugate, with the parts as a new last axis. */
static struct value *roots_of_unity(struct value *phase, int64_t period, bool conjugate,
                                    enum dtype dtype)
{
    phase = v_with(OP_MUL, v_unsqueeze(phase, phase->shape.rank), conjugate ? -4 : 4);
    struct value *quarters = v_with(OP_MUL, v_iota(phase->lowering, 2), (double)period);
    return cosine(v_add(phase, quarters), 4 * period, dtype);
}

static struct value *complex_product(struct value *a, struct value *b)
{
    int last = b->shape.rank - 1;
    struct value *signs = v_numbers(b->lowering, b->dtype, (const double[]){-1, 1}, 2);
    return v_add(v_mul(a, v_slice(b, last, 0, 1, 1)),
                 v_mul(v_flip(a, a->shape.rank - 1), v_mul(v_slice(b, last, 1, 1, 1), signs)));
}

/* Fills up [rows, samples, parts] with zeros. */
static struct value *zero_filled(struct value *x, int64_t samples, int64_t parts)
{
    const int64_t before[3] = {0};
    const int64_t after[] = {0, samples - x->shape.dims[1], parts - x->shape.dims[2]};
    return v_pad(x, before, after, BORDER_CONSTANT, NULL);
}

/* The largest factor that makes a cheap butterfly, else the smallest that makes one at all, or 0.
 */
static int64_t choose_radix(int64_t length)
{
    for (int64_t radix = MAX_RADIX; radix > 1; radix--)
        if (length % radix == 0)
            return radix;
    for (int64_t radix = MAX_RADIX + 1; radix <= MAX_DIRECT; radix++)
        if (length % radix == 0)
            return radix;
    return 0;
}

static struct value *fft(struct value *x, bool inverse);

/* exp(-pi i n^2 / length), or its conjugate. */
static struct value *chirp(struct value *n, int64_t length, bool conjugate, enum dtype dtype)
{
    n = v_cast(n, DTYPE_INT64);
    struct value *phase = v_cast(v_with(OP_MOD, v_mul(n, n), 2 * (double)length), DTYPE_INT32);
    return roots_of_unity(phase, 2 * length, conjugate, dtype);
}

/* Bluestein's: a transform of any length is a convolution, which one of a power of 2 can do. */
static struct value *chirp_transform(struct value *x, bool inverse)
{
    int64_t length = x->shape.dims[1], size = 1;
    while (size < 2 * length)
        size *= 2;
    struct value *n = v_iota(x->lowering, size);
    struct value *lags = v_unsqueeze(v_binary(OP_MIN, n, v_sub(v_like(n, (double)size), n)), 0);
    struct value *filter = fft(chirp(lags, length, !inverse, x->dtype), false);
    struct value *turns = chirp(v_iota(x->lowering, length), length, inverse, x->dtype);
    x = fft(zero_filled(complex_product(zero_filled(x, length, 2), turns), size, 2), false);
    x = fft(complex_product(x, v_with(OP_DIV, filter, (double)size)), true);
    return complex_product(v_slice(x, 1, 0, length, 1), turns);
}

/* Cooley and Tukey's, from [rows, length, parts] to [rows, length, 2], unscaled. */
static struct value *fft(struct value *x, bool inverse)
{
    int64_t rows = x->shape.dims[0], length = x->shape.dims[1], parts = x->shape.dims[2];
    int64_t radix = choose_radix(length);
    if (radix == 0)
        return chirp_transform(x, inverse);
    const struct transform butterfly = {radix, inverse};
    if (radix == length)
        return direct_transform(x, &butterfly);

    int64_t rest = length / radix;
    x = v_move_axis(v_reshape(x, SHAPE(rows, radix, rest, parts)), 1, 2);
    x = direct_transform(v_reshape(x, SHAPE(rows * rest, radix, parts)), &butterfly);
    struct value *phase = v_mul(v_coordinate(x->lowering, 2, 0, rest), v_iota(x->lowering, radix));
    x = complex_product(v_reshape(x, SHAPE(rows, rest, radix, 2)),
                        roots_of_unity(phase, length, inverse, x->dtype));
    x = fft(v_reshape(v_move_axis(x, 1, 2), SHAPE(rows * radix, rest, 2)), inverse);
    x = v_move_axis(v_reshape(x, SHAPE(rows, radix, rest, 2)), 1, 2);
    return v_reshape(x, SHAPE(rows, length, 2));
}

/* The same as direct_transform(). */
static struct value *fast_transform(struct value *x, const struct transform *how)
{
    if (how->weights)
        x = v_mul(x, v_unsqueeze(v_cast(how->weights, x->dtype), 1));
    x = fft(zero_filled(x, how->length, x->shape.dims[2]), how->inverse);
    if (!how->onesided)
        return x;
    return how->inverse ? v_slice(x, 2, 0, 1, 1) : v_slice(x, 1, 0, how->length / 2 + 1, 1);
}

/* From [..., samples, parts] to [..., bins, parts]. */
static struct value *transform(struct value *x, const struct transform *how)
{
    struct shape shape = x->shape;
    int axis = shape.rank - 2;
    struct value *y =
        v_reshape(v_real(x), SHAPE(v_extent(x, 0, axis), shape.dims[axis], shape.dims[axis + 1]));
    y = how->length <= MAX_DIRECT ? direct_transform(y, how) : fast_transform(y, how);
    if (how->inverse)
        y = v_with(OP_DIV, y, (double)how->length);
    shape.dims[axis] = y->shape.dims[1];
    shape.dims[axis + 1] = y->shape.dims[2];
    return v_cast(v_reshape(y, shape), x->dtype);
}

static void check_signal(const struct call *call, const struct value *x, bool real_only)
{
    v_expect(x, FLOATS, "the signal");
    int64_t parts = x->shape.rank >= 2 ? x->shape.dims[x->shape.rank - 1] : 0;
    REQUIRE(call, parts == 1 || parts == 2,
            "the signal must end in an axis of 1 (real) or 2 (complex), but has shape %s",
            shape_text(&x->shape).text);
    REQUIRE_BY_SPEC(call, parts == 1 || !real_only, "a one-sided transform needs a real signal");
}

/* How often each bin of a one-sided spectrum occurs in the whole one. */
static struct value *mirror_counts(struct lowering *lowering, int64_t bins, int64_t length)
{
    struct value *rest = v_with(OP_MOD, v_with(OP_MUL, v_iota(lowering, bins), 2), (double)length);
    return v_where(v_with(OP_EQUAL, rest, 0), v_like(rest, 1), v_like(rest, 2));
}

static struct value *lower_dft(struct call *call)
{
    struct value *x = call->inputs[0];
    struct transform how = {.inverse = attr_flag(call, "inverse", false),
                            .onesided = attr_flag(call, "onesided", false)};
    check_signal(call, x, how.onesided && !how.inverse);
    int64_t given = call_input(call, 2) ? call_read_int(call, call->inputs[2])
                                        : attr_int(call, "axis", call->opset < 20 ? 1 : -2);
    int axis = call_axis(call, given, x->shape.rank), last = x->shape.rank - 2;
    REQUIRE(call, axis <= last, "the last axis holds the parts of a number, not the signal");

    bool half_given = how.onesided && how.inverse;
    int64_t samples = x->shape.dims[axis];
    how.length = half_given ? 2 * (samples - 1) : samples;
    if (call_input(call, 1))
        how.length = call_read_int(call, call->inputs[1]);
    check_size(call, how.length, 1, MAX_TRANSFORM, "the transform's length");
    samples = MIN(samples, half_given ? how.length / 2 + 1 : how.length);
    if (half_given)
        how.weights = mirror_counts(call->lowering, samples, how.length);
    x = v_move_axis(v_slice(x, axis, 0, samples, 1), axis, last);
    return v_move_axis(transform(x, &how), last, axis);
}

static struct value *lower_stft(struct call *call)
{
    struct value *x = call->inputs[0];
    if (x->shape.rank == 2) /* PyTorch leaves out the axis of parts. */
        x = v_unsqueeze(x, 2);
    struct transform how = {.onesided = attr_flag(call, "onesided", true),
                            .weights = call_input(call, 2)};
    check_signal(call, x, how.onesided);
    REQUIRE(call, x->shape.rank == 3, "the signal must be [batch, samples, parts], not %s",
            shape_text(&x->shape).text);
    int64_t samples = x->shape.dims[1];
    int64_t step = read_size(call, 1, 1, MAX_ELEMENTS, "frame_step");
    how.length = how.weights ? v_count(how.weights) : samples;
    if (call_input(call, 3))
        how.length = call_read_int(call, call->inputs[3]);
    check_size(call, how.length, 1, MAX_TRANSFORM, "frame_length");
    REQUIRE(call, how.length <= samples,
            "a frame of %" PRId64 " samples is longer than the signal's %" PRId64, how.length,
            samples);
    REQUIRE(call, !how.weights || shape_equal(&how.weights->shape, &SHAPE(how.length)),
            "the window must have shape [%" PRId64 "], but has %s", how.length,
            shape_text(&how.weights->shape).text);
    return transform(v_move_axis(v_windows(x, 1, how.length, step, 1), 3, 2), &how);
}

static double to_mel(double hertz)
{
    return 2595 * log10(1 + hertz / 700);
}

/* The bins at which the filters start, peak and end. Rounding them takes double precision. */
static struct value *filter_edges(struct call *call, int64_t count, int64_t length)
{
    double rate = (double)read_size(call, 2, 1, INT32_MAX, "sample_rate");
    double low = call_read_float(call, call->inputs[3]);
    double high = call_read_float(call, call->inputs[4]);
    double bins_per_hertz = (double)(length + 1) / rate;
    int64_t bins = length / 2 + 1;
    REQUIRE_BY_SPEC(
        call, low >= 0 && low <= high && floor(high * bins_per_hertz) < (double)bins,
        "the edges must rise from 0 to half the sample rate at most, but are %g and %g Hz", low,
        high);
    double step = (to_mel(high) - to_mel(low)) / (double)count;
    double *edges = LOWER_NEW(call->lowering, double, count);
    for (int64_t i = 0; i < count; i++) {
        double hertz = 700 * (pow(10, (to_mel(low) + (double)i * step) / 2595) - 1);
        edges[i] = floor((double)(length + 1) * hertz / rate);
    }
    return v_numbers(call->lowering, DTYPE_FLOAT32, edges, count);
}

/* 1 at the peak, and falling to 0 over `width` bins, at least one. */
static struct value *slope(struct value *distance, struct value *width)
{
    width = v_with(OP_MAX, width, 1);
    return v_div(v_with(OP_MAX, v_sub(width, distance), 0), width);
}

static struct value *lower_mel_weights(struct call *call)
{
    int64_t filters = read_size(call, 0, 0, MAX_MEL_BINS, "num_mel_bins");
    int64_t length = read_size(call, 1, 1, MAX_WINDOW, "dft_length");
    enum dtype dtype = attr_dtype(call, "output_datatype", DTYPE_FLOAT32);
    struct value *edges = v_cast(filter_edges(call, filters + 2, length), real_dtype(dtype));
    struct value *start = v_slice(edges, 0, 0, filters, 1), *end = v_slice(edges, 0, 2, filters, 1);
    struct value *peak = v_slice(edges, 0, 1, filters, 1);
    struct value *bin = v_cast(v_coordinate(call->lowering, 2, 0, length / 2 + 1), edges->dtype);
    struct value *weights = v_binary(OP_MIN, slope(v_sub(peak, bin), v_sub(peak, start)),
                                     slope(v_sub(bin, peak), v_sub(end, peak)));
    return v_cast(weights, dtype);
}

const struct op signal_ops[] = {
    {"BlackmanWindow", 17, 1, 1, 1, "output_datatype periodic", lower_window, BLACKMAN},
    {"DFT", 17, 1, 3, 1, "axis<20 inverse onesided", lower_dft},
    {"HammingWindow", 17, 1, 1, 1, "output_datatype periodic", lower_window, HAMMING},
    {"HannWindow", 17, 1, 1, 1, "output_datatype periodic", lower_window, HANN},
    {"MelWeightMatrix", 17, 5, 5, 1, "output_datatype", lower_mel_weights},
    {"STFT", 17, 2, 4, 1, "onesided", lower_stft},
    {0},
};
