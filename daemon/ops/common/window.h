/* The geometry that convolutions and pools share. Images are [batch, channels, spatial...]. */
#ifndef TKD_OPS_COMMON_WINDOW_H
#define TKD_OPS_COMMON_WINDOW_H

#include "walk/call.h"

enum auto_pad {
    PAD_NOTSET,
    PAD_SAME_UPPER,
    PAD_SAME_LOWER,
    PAD_VALID,
};

/* Along one spatial axis. No member is past MAX_ELEMENTS, so a product of two cannot overflow. */
struct window_axis {
    int64_t kernel, stride, dilation;
    int64_t before, after; /* Padding. */
    int64_t span;          /* Of the dilated kernel. */
    int64_t count;         /* Of windows, once window_place() has run. */
};

struct window {
    int rank; /* Spatial axes. */
    enum auto_pad auto_pad;
    int64_t groups;
    bool may_overhang; /* Whether the kernel may be larger than the padded input. */
    struct window_axis axes[MAX_SPATIAL];
};

/* Fails unless x has a batch axis and a channel axis. */
void require_channels(const struct call *call, const struct value *x);
/* Fails unless x is an image with 1 to MAX_SPATIAL spatial axes, and returns how many. */
int spatial_rank(const struct call *call, const struct value *x);
/* The spatial dimensions of an image or of weights. */
struct ints spatial_sizes(const struct value *x);
/* Fails unless the list has `count` items, each from `least` to MAX_ELEMENTS. */
void check_sizes(const struct call *call, const char *name, struct ints sizes, int count,
                 int64_t least);
/* An attribute that passes check_sizes(). If it is missing, every item is `least`. */
const int64_t *attr_sizes(const struct call *call, const char *name, int count, int64_t least);

/* Reads the attributes strides, dilations, pads and auto_pad. */
struct window window_read(const struct call *call, int rank, struct ints kernel);
/* Divides `total` padding between the two ends, as auto_pad says. */
void window_share_padding(struct window_axis *axis, enum auto_pad auto_pad, int64_t total);
/* Settles the padding and the number of windows for an image's sizes. Honours ceil_mode. */
void window_place(const struct call *call, struct window *window, const int64_t *sizes);

/* One number for each channel of the image x, shaped to broadcast against it. */
struct value *per_channel(const struct call *call, struct value *numbers, const struct value *x,
                          const char *what);

/* The placed window of a convolution, checked against its input and weights. */
struct window conv_window(const struct call *call, const struct value *x,
                          const struct value *weights);
/* Conv and AveragePool on these values, with the call's attributes. `bias` may be NULL. */
struct value *convolve(const struct call *call, struct value *x, struct value *weights,
                       struct value *bias);
struct value *average_pool(const struct call *call, struct value *x);

#define CONV_ATTRIBUTES "auto_pad dilations group kernel_shape pads strides"

#endif
