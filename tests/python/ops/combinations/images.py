"""Convolutions, pools and resampling."""

import math

import numpy as np

from oracle import Weight, floats, ints

from .draw import FLAG, generates

TRANSFORMS = [
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
    "tf_half_pixel_for_nn",
    "tf_crop_and_resize",
]


def window(draw, rank):
    """Sets the geometry, and returns the kernel's shape."""
    kernel = draw.sizes(rank)
    draw.vary(strides=[draw.sizes(rank)], dilations=[[1] * rank, draw.sizes(rank, 1, 2)])
    if draw.has("auto_pad") and draw.chance(0.4):
        draw.set(auto_pad=draw.choice(["SAME_UPPER", "SAME_LOWER", "VALID"]))
    else:
        draw.vary(pads=[[draw.randrange(size) for size in kernel * 2]])
    return kernel


def count_windows(draw, image, kernel):
    rank = len(image)
    strides, dilations = (draw.attrs.get(name, [1] * rank) for name in ("strides", "dilations"))
    pads = draw.attrs.get("pads", [0] * 2 * rank)
    spans = [(size - 1) * dilation + 1 for size, dilation in zip(kernel, dilations, strict=True)]
    return [
        max((image[i] + pads[i] + pads[rank + i] - spans[i]) // strides[i] + 1, 1)
        for i in range(rank)
    ]


def pooled_shape(draw):
    rank = draw.randint(1, 3)
    draw.set(kernel_shape=window(draw, rank))
    draw.vary(ceil_mode=FLAG, count_include_pad=FLAG, storage_order=FLAG, p=[1, 2, 3])
    # A window that steps over the whole input has no maximum.
    least = draw.attrs.get("dilations", [1] * rank)
    return [*draw.sizes(2, 1, 2), *(draw.randint(size, 7) for size in least)]


@generates("AveragePool", "LpPool", "MaxPool", share=4)
def pool(draw):
    draw.outputs = draw.randint(1, draw.schema.max_output)
    return [draw.floats(*pooled_shape(draw))]


@generates("MaxUnpool")
def unpool(draw):
    rank = draw.randint(1, 3)
    draw.set(kernel_shape=window(draw, rank))
    x = draw.floats(1, 2, *draw.sizes(rank, 2, 4))
    larger = Weight(ints(1, 2, *draw.sizes(rank, 12, 14)))
    return [x, draw.integers(*x.shape, low=0, high=1), draw.maybe(larger)]


def convolution_shapes(draw, rank=None):
    """Of the input and the weights."""
    rank = rank or draw.randint(1, 3)
    kernel = window(draw, rank)
    groups, channels, filters = draw.sizes(3, 1, 3)
    draw.set(**({"group": groups} if groups > 1 else {}))
    draw.vary(kernel_shape=[kernel])
    x = [draw.randint(1, 2), groups * channels, *draw.sizes(rank, 1, 7)]
    return x, [groups * filters, channels, *kernel]


@generates("Conv")
def convolution(draw):
    x, w = convolution_shapes(draw)
    return [draw.floats(*x), Weight(draw.floats(*w)), draw.maybe(draw.floats(w[0]))]


@generates("ConvTranspose")
def transposed_convolution(draw):
    x, w = convolution_shapes(draw)
    x[1] = w[0]
    strides = draw.attrs.get("strides", [1] * len(x[2:]))
    draw.vary(output_padding=[[draw.randrange(stride) for stride in strides]])
    if draw.chance(0.3):
        sizes = zip(x[2:], strides, strict=True)
        draw.set(output_shape=[size * stride + draw.randint(-1, 1) for size, stride in sizes])
    bias = draw.floats(w[1] * draw.attrs.get("group", 1))
    return [draw.floats(*x), Weight(draw.floats(*w)), draw.maybe(bias)]


@generates("DeformConv")
def deformed_convolution(draw):
    x, w = convolution_shapes(draw, 2)
    x[2:] = [size + 2 * (taps - 1) for size, taps in zip(x[2:], w[2:], strict=True)]
    groups = draw.choice([1, x[1]])
    draw.set(offset_group=groups)
    taps, grid = groups * w[2] * w[3], count_windows(draw, x[2:], w[2:])
    inputs = [draw.floats(*x), draw.floats(*w), draw.floats(x[0], 2 * taps, *grid)]
    return [*inputs, draw.maybe(draw.floats(w[0])), draw.maybe(draw.floats(x[0], taps, *grid))]


@generates("Col2Im")
def columns_to_image(draw):
    rank = draw.randint(1, 3)
    kernel = window(draw, rank)
    image = [2 * size + draw.randrange(3) for size in kernel]
    x = draw.floats(2, 2 * math.prod(kernel), math.prod(count_windows(draw, image, kernel)))
    return [x, Weight(ints(*image)), Weight(ints(*kernel))]


@generates("Resize", since=10, share=30)
def resize(draw):
    x = draw.floats(*draw.choice([[], [2], [1, 2]]), *draw.sizes(2, 1, 20))
    draw.vary(mode=["nearest", "linear", "cubic"][: 2 + (draw.opset > 10)])
    draw.vary(coordinate_transformation_mode=TRANSFORMS, extrapolation_value=[7.0])
    draw.vary(nearest_mode=["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"])
    draw.vary(cubic_coeff_a=[-0.5], exclude_outside=FLAG, antialias=FLAG, axes=[[-2, -1], [-1, -2]])
    kept = [] if "axes" in draw.attrs else x.shape[:-2]
    scales = floats(*[1] * len(kept), *draw.choices([0.3, 0.5, 0.75, 1, 1.1, 1.5, 2, 7 / 3], k=2))
    if draw.opset == 10:
        return [x, Weight(scales)]
    starts, ends = draw.floats(2, low=-0.3, high=0.5), draw.floats(2, low=0.4, high=1.3)
    region = Weight(floats(*[0] * len(kept), *starts, *[1] * len(kept), *ends))
    if draw.chance():
        return [x, region, Weight(scales)]
    if not kept:
        draw.vary(keep_aspect_ratio_policy=["stretch", "not_larger", "not_smaller"])
    return [x, region, Weight(floats()), Weight(ints(*kept, *draw.sizes(2, 1, 20)))]


@generates("Upsample")
def upsample(draw):
    scales = [1.0, 1.0, *draw.choices([1.0, 1.1, 1.5, 2.0, 3.0], k=2)]
    draw.vary(mode=["nearest", "linear"])
    draw.set(scales=scales)
    return [draw.floats(*draw.sizes(4)), None if draw.has("scales") else Weight(floats(*scales))]


@generates("GridSample", since=16)
def grid_sample(draw):
    rank = 2 if draw.opset < 20 else draw.randint(2, 3)
    prefix = "bi" * (draw.opset < 20)
    draw.vary(mode=["nearest", f"{prefix}linear", f"{prefix}cubic"], align_corners=FLAG)
    draw.vary(padding_mode=["zeros", "border", "reflection"])
    return [draw.floats(2, 2, *draw.sizes(rank)), draw.floats(2, *draw.sizes(rank), rank)]


@generates("RoiAlign")
def regions(draw):
    draw.vary(mode=["avg", "max"], output_height=[2, 3], output_width=[2, 5])
    draw.vary(sampling_ratio=[0, 1, 2], spatial_scale=[0.5, 1.5])
    draw.vary(coordinate_transformation_mode=["half_pixel", "output_half_pixel"])
    corners = np.sort(draw.floats(3, 2, 2, low=-2, high=9), axis=1).reshape(3, 4)
    return [draw.floats(2, 2, *draw.sizes(2, 1, 8)), corners, draw.integers(3, low=0, high=1)]


@generates("DepthToSpace")
def depth_to_space(draw):
    block = draw.randint(1, 3)
    draw.set(blocksize=block)
    draw.vary(mode=["DCR", "CRD"])
    return [draw.floats(2, 2 * block * block, *draw.sizes(2))]
