"""Attention, with masks, caches and rotary positions."""

import numpy as np

from oracle import Weight

from .draw import FLAG, generates

WIDTH = 16


def int32(values):
    return np.array(values, np.int32)


def either(draw, *sizes):
    """A shape that broadcasts to these sizes."""
    return [draw.choice([1, size]) for size in sizes]


def waves(draw, *shape):
    angles = draw.floats(*shape)
    return [np.cos(angles), np.sin(angles)]


@generates("Attention", share=3)
def attention(draw):
    batch, shared, group = draw.sizes(3, 1, 2)
    heads, queries, keys, past = shared * group, *draw.sizes(2, 1, 5), draw.choice([0, 0, 3])
    draw.vary(is_causal=FLAG, scale=[0.5], softcap=[1.5], softmax_precision=[1])
    draw.vary(qk_matmul_output_mode=range(4), left_window_size=[0, 2], right_window_size=[-1, 0, 1])
    shapes = [(heads, queries, WIDTH), (shared, keys, WIDTH), (shared, keys, 4)]
    if draw.chance():
        draw.set(q_num_heads=heads, kv_num_heads=shared)
        shapes = [(tokens, count * width) for count, tokens, width in shapes]
    inputs = [draw.floats(batch, *shape) for shape in shapes]
    mask = draw.floats(*either(draw, batch, heads)[draw.randint(0, 2) :], queries, past + keys)
    inputs.append(draw.choice([None, mask, mask > -1]))
    if not past and draw.opset >= 24 and draw.chance():
        return [*inputs, None, None, draw.integers(batch, low=0, high=keys)]
    draw.outputs = draw.choice([3, 4] if past else [1, 4])
    return inputs + [draw.floats(batch, shared, past, width) for width in (WIDTH, 4) if past]


def padding_mask(draw, batch, queries, keys):
    lengths = draw.sizes(batch, 0, keys)
    flags = [[batch, keys], [batch, queries, keys]]
    masks = [draw.integers(*shape, low=0, high=1, dtype=np.int32) for shape in flags]
    return draw.choice(
        [None, None, int32(lengths), int32(lengths + draw.sizes(batch, 0, 1)), *masks]
    )


def vary_fused(draw, heads):
    draw.set(num_heads=heads)
    # A row that is all padding would lose its scores' last digits to the default of -10000.
    draw.set(mask_filter_value=draw.choice([-3.0, -50.0]))
    draw.vary(unidirectional=FLAG, scale=[0.5])


@generates("com.microsoft.Attention")
def self_attention(draw):
    batch, heads, tokens, past = *draw.sizes(2, 1, 2), draw.randint(1, 4), draw.choice([0, 3])
    vary_fused(draw, heads)
    draw.vary(qkv_hidden_sizes=[[4 * heads, 4 * heads, width * heads] for width in (2, 4)])
    columns = sum(draw.attrs.get("qkv_hidden_sizes", [12 * heads]))
    draw.outputs = 2 if past else 1
    return [
        draw.floats(batch, tokens, 5),
        Weight(draw.floats(5, columns) / 4),
        draw.floats(columns),
        padding_mask(draw, batch, tokens, past + tokens),
        draw.floats(2, batch, heads, past, 4) if past else None,
        draw.maybe(draw.floats(*either(draw, batch, heads), tokens, past + tokens), 0.3),
    ]


@generates("com.microsoft.MultiHeadAttention")
def multi_head_attention(draw):
    batch, heads, queries, keys = *draw.sizes(2, 1, 2), *draw.sizes(2, 1, 5)
    past = draw.choice([0, 0, 3])
    vary_fused(draw, heads)
    draw.outputs = 3 if past else 1
    shape = (heads, keys, 4) if not past and draw.chance(0.3) else (keys, heads * 4)
    return [
        draw.floats(batch, queries, heads * 4),
        *(draw.floats(batch, *shape) for _ in range(2)),
        draw.maybe(draw.floats(3 * heads * 4)),
        padding_mask(draw, batch, queries, past + keys),
        draw.maybe(draw.floats(*either(draw, batch, heads), queries, past + keys), 0.3),
        *(draw.floats(batch, heads, past, 4) for _ in range(2) if past),
    ]


@generates("com.microsoft.GroupQueryAttention", share=3)
def group_query_attention(draw):
    batch, shared, group, tokens = *draw.sizes(3, 1, 2), draw.randint(1, 4)
    heads, past, fresh = shared * group, draw.choice([0, 3]), draw.choice([0, tokens, tokens, 2])
    total = past + tokens
    cached = draw.choice([total - fresh, total, total + 2]) if fresh <= total else 0
    draw.set(num_heads=heads, kv_num_heads=shared)
    draw.vary(causal=[0, 1, 1], do_rotary=FLAG, rotary_interleaved=FLAG, smooth_softmax=FLAG)
    draw.vary(local_window_size=[-1, 1, 2], scale=[0.5], softcap=[1.5])
    draw.outputs = 3
    inputs = [draw.floats(batch, tokens, heads * WIDTH)]
    inputs += [draw.floats(batch, fresh, shared * WIDTH) for _ in range(2)]
    if fresh == tokens and draw.chance(0.3):
        inputs = [np.concatenate(inputs, axis=2), None, None]
    inputs += [draw.floats(batch, shared, cached, WIDTH) if cached else None for _ in range(2)]
    # What the padding of a prompt sees through a window is unspecified.
    shortest = tokens if draw.attrs.get("local_window_size", -1) > 0 else 1
    inputs += [int32([total, draw.randint(shortest, total)][:batch]) - 1, int32(total)]
    inputs += waves(draw, 12, WIDTH // 2) if draw.attrs.get("do_rotary") else [None, None]
    bias = draw.floats(
        *either(draw, batch, heads), tokens, draw.choice([total, max(total, cached)])
    )
    optional = [draw.integers(batch, tokens, low=0, high=7), bias, draw.floats(heads)]
    return inputs + [draw.maybe(x, 0.3) for x in optional]


@generates("RotaryEmbedding", "com.microsoft.RotaryEmbedding")
def rotary_embedding(draw):
    batch, heads, tokens = draw.sizes(3, 1, 3)
    draw.vary(interleaved=FLAG, rotary_embedding_dim=[4, WIDTH], num_heads=[heads])
    pairs = draw.attrs.get("rotary_embedding_dim", WIDTH) // 2
    x = draw.floats(batch, *draw.choice([(heads, tokens, WIDTH), (tokens, heads * WIDTH)]))
    positions = draw.integers(batch, tokens, low=0, high=5)
    if draw.op != "RotaryEmbedding":
        return [x, draw.choice([positions, positions[0, :1]]), *waves(draw, 9, pairs)]
    if draw.chance():
        return [x, *waves(draw, 9, pairs), positions]
    return [x, *waves(draw, batch, tokens, pairs)]
