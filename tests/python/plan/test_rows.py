"""Softmax, the norms and attention: each one dispatch, however a model spells it."""

import subprocess

import numpy as np
import pytest

from oracle import Oracle, node_model, seeded, text_model
from private_daemon import DEFAULT_BUILD, Daemon
from tkclient import Client


@pytest.fixture(scope="module", params=["llvmpipe", "amd", "mali"])
def any_family(request):
    with Daemon("--family", request.param) as daemon, Client(daemon.socket, timeout=300) as client:
        yield Oracle(client)


@pytest.fixture(scope="module", params=["amd", "mali"])
def gpu(request):
    with Daemon("--family", request.param) as daemon, Client(daemon.socket, timeout=300) as client:
        yield Oracle(client)


def kernels(oracle, model, feeds):
    loaded = oracle.client.call("model.load", {"data": model.SerializeToString()})
    inputs = {
        name: {"dtype": x.dtype.name, "shape": x.shape, "data": x.tobytes()}
        for name, x in feeds.items()
    }
    reply = oracle.client.call(
        "infer", {"model": loaded["model"], "inputs": inputs, "profile": True}
    )
    return [row["kernel"] for row in reply["profile"]]


def check(oracle, model, feeds, expected_kernels, **comparison):
    oracle.check_model(model, feeds, **comparison)
    assert kernels(oracle, model, feeds) == expected_kernels


@pytest.mark.parametrize(
    ("shape", "axis"),
    [((70, 384), 1), ((5, 77), 1), ((3, 2), 1), ((2, 16, 301), 1), ((3, 4100), 1), ((50257,), 0)],
)
def test_softmax(any_family, shape, axis):
    model, feeds = node_model("Softmax", [seeded(*shape) * 5], {"axis": axis})
    check(any_family, model, feeds, ["row"], atol=1e-9)


@pytest.mark.parametrize("op", ["Softmax", "LogSoftmax"])
def test_softmax_of_what_is_not_finite(any_family, op):
    x = seeded(4, 40)
    x[0, 39], x[1, 0], x[2, 3:], x[3] = np.nan, np.inf, -np.inf, -np.inf
    with np.errstate(all="ignore"):
        shifted = x - x.max(1, keepdims=True)
        logs = shifted - np.log(np.exp(shifted).sum(1, keepdims=True))
    any_family.check(op, [x], expected=[logs if op == "LogSoftmax" else np.exp(logs)])


@pytest.mark.parametrize("width", [384, 2048])
def test_layer_norm_far_from_zero(any_family, width):
    x, scale, bias = seeded(9, width) + 1000, seeded(width, seed=1), seeded(width, seed=2)
    model, feeds = node_model("LayerNormalization", [x, scale, bias])
    centred = x - x.mean(1, np.float64, keepdims=True)
    right = centred / np.sqrt(centred.var(1, keepdims=True) + 1e-5) * scale + bias
    check(any_family, model, feeds, ["row"], expected=[right.astype(np.float32)], atol=2e-3)


def test_a_norm_spelt_out_with_what_comes_before_and_after(any_family):
    model = text_model("""g (float[N, W] x, float[N, W] skip, float[W] gain) => (float[N, W] y) {
        last = Constant<value_ints = [-1]>()
        sum = Add(x, skip)
        squares = Mul(sum, sum)
        mean = ReduceMean(squares, last)
        size = Sqrt(mean)
        unit = Div(sum, size)
        scaled = Mul(unit, gain)
        y = Relu(scaled)
    }""")
    feeds = {"x": seeded(7, 96), "skip": seeded(7, 96, seed=1), "gain": seeded(96, seed=2)}
    check(any_family, model, feeds, ["row"])


def test_instance_norm(any_family):
    inputs = [seeded(2, 3, 6, 10), seeded(3, seed=1), seeded(3, seed=2)]
    check(any_family, *node_model("InstanceNormalization", inputs), ["row"])


def test_a_fold_that_others_read_is_still_stored(gpu):
    gpu.check("LayerNormalization", [seeded(6, 40), seeded(40, seed=1)], outputs=3)


def test_a_fold_of_columns_spread_along_rows(gpu):
    model = text_model("""g (float[N, N] x) => (float[N, N] y) {
        first = Constant<value_ints = [0]>()
        peaks = ReduceMax(x, first)
        turned = Transpose(peaks)
        y = Sub(x, turned)
    }""")
    gpu.check_model(model, {"x": seeded(12, 12)})


def test_a_long_row_takes_in_no_map_that_reads_across_memory(gpu):
    model = text_model("""g (float[K, N] x) => (float[M] y) {
        flat = Constant<value_ints = [-1]>()
        turned = Transpose(x)
        line = Reshape(turned, flat)
        y = Softmax(line)
    }""")
    gpu.check_model(model, {"x": seeded(40, 30)})


def exported_attention(weights="Identity(soft)"):
    return text_model(f"""
    g (float[B, H, Q, D] q, float[B, H, K, D] k, float[B, H, K, E] v, float[B, 1, Q, K] mask)
        => (float[B, H, Q, E] y) {{
        scale = Constant<value_float = 5.5>()
        zero = Constant<value_float = 0.0>()
        turned = Transpose<perm = [0, 1, 3, 2]>(k)
        dots = MatMul(q, turned)
        scaled = Div(dots, scale)
        scores = Add(scaled, mask)
        soft = Softmax(scores)
        undefined = IsNaN(soft)
        weights = {weights}
        y = MatMul(weights, v)
    }}""")


def attention_feeds(heads, queries, keys, depth, width):
    return {
        "q": seeded(2, heads, queries, depth) * 3,
        "k": seeded(2, heads, keys, depth, seed=1) * 3,
        "v": seeded(2, heads, keys, width, seed=2),
        "mask": seeded(2, 1, queries, keys, seed=3),
    }


def attended(q, k, v, mask, drop_nan=False):
    with np.errstate(all="ignore"):
        scores = q @ k.swapaxes(2, 3) / np.float32(5.5) + mask
        powers = np.exp(scores - scores.max(3, keepdims=True))
        weights = powers / powers.sum(3, keepdims=True)
        return (np.nan_to_num(weights) if drop_nan else weights) @ v


@pytest.mark.parametrize(
    "sizes",
    [
        *[(3, 67, 67, 32, 32), (2, 1, 301, 64, 64), (2, 5, 2, 8, 20), (40, 33, 130, 16, 16)],
        *[(2, 9, 70, 256, 128), (2, 6, 21, 7, 5)],
    ],
)
def test_attention_as_exported(gpu, sizes):
    model, feeds = exported_attention(), attention_feeds(*sizes)
    gpu.check_model(model, feeds)
    copies = 3 * (sizes[3] % 4 != 0)  # into aligned rows
    assert kernels(gpu, model, feeds) == ["map"] * copies + ["attention"]


@pytest.mark.parametrize("drop_nan", [False, True])
def test_attention_to_what_is_not_finite(gpu, drop_nan):
    feeds = attention_feeds(2, 9, 150, 32, 32)
    mask, values = feeds["mask"], feeds["v"]
    mask[0, 0, 0], mask[0, 0, 1, :149], mask[0, 0, 2, 1:] = -np.inf, -np.inf, -np.inf
    mask[0, 0, 3, 77], mask[0, 0, 4, 149], mask[1, 0, 5, 40] = np.nan, np.inf, -np.inf
    values[1, 0, 40, 3], values[1, 1, :, 7] = np.inf, 3e38
    model = exported_attention("Where(undefined, zero, soft)" if drop_nan else "Identity(soft)")
    check(gpu, model, feeds, ["attention"], expected=[attended(**feeds, drop_nan=drop_nan)])


def test_weights_that_are_no_softmax_are_not_taken_for_one(gpu):
    model, feeds = exported_attention("Mul(soft, soft)"), attention_feeds(2, 20, 20, 32, 32)
    gpu.check_model(model, feeds)
    assert "attention" not in kernels(gpu, model, feeds)


def test_scores_from_a_product_of_integers(gpu):
    model = text_model("""g (uint8[Q, D] q, uint8[D, K] k, float[K, E] v) => (float[Q, E] y) {
        dots = MatMulInteger(q, k)
        scores = Cast<to = 1>(dots)
        weights = Softmax(scores)
        y = MatMul(weights, v)
    }""")
    q, k = (seeded(8, 8, dtype=np.uint8, low=0, high=3, seed=i) for i in range(2))
    gpu.check_model(model, {"q": q, "k": k, "v": seeded(8, 8)})


def test_queries_that_repeat_one_column_of_a_projection(gpu):
    model = text_model("""g (float[Q, D] x, float[D, K] k, float[K, E] v) => (float[Q, E] y) {
        zero = Constant<value_ints = [0]>()
        one = Constant<value_ints = [1]>()
        shape = Shape(x)
        w = Constant<value = float[2, 4] {1, 2, 3, 4, 5, 6, 7, 8}>()
        projected = MatMul(x, w)
        column = Slice(projected, zero, one, one)
        q = Expand(column, shape)
        dots = MatMul(q, k)
        weights = Softmax(dots)
        y = MatMul(weights, v)
    }""")
    gpu.check_model(model, {"x": seeded(5, 2), "k": seeded(2, 8, seed=1), "v": seeded(8, 4)})


@pytest.mark.parametrize("attrs", [{"is_causal": 1}, {"softcap": 2.0}])
def test_the_attention_op_with_shared_heads(gpu, attrs):
    inputs = [seeded(2, heads, 37, 32, seed=i) for i, heads in enumerate((6, 2, 2))]
    check(gpu, *node_model("Attention", inputs, attrs, opset=23), ["attention"])


def test_a_query_that_sees_no_key_gets_zeros(gpu):
    mask = seeded(11, 11, seed=4) > 0
    mask[3] = False
    inputs = [*(seeded(1, 2, 11, 32, seed=i) for i in range(3)), mask]
    model, feeds = node_model("Attention", inputs, opset=23)
    assert not gpu.check_model(model, feeds)[0][:, :, 3].any()
    assert kernels(gpu, model, feeds) == ["attention"]


@pytest.mark.parametrize("width", [16, 32, 64])
def test_a_query_sees_the_last_keys_of_the_longest_cache(client, width):
    keys = 32768
    q, k = np.zeros((1, 1, 1, width), np.float32), np.zeros((1, 1, keys, width), np.float32)
    v = k.copy()
    v[:, :, -1] = keys
    inputs = [q, k, v, None, None, None, np.int64([keys])]
    model, feeds = node_model("Attention", inputs, opset=24)
    oracle = Oracle(client)
    oracle.check_model(model, feeds, expected=[q + 1])
    assert "attention" in kernels(oracle, model, feeds)


def test_attention_takes_memory_linear_in_the_length(tmp_path):
    shape = "float[1, 8, 8192, 64]"
    graph = f"g ({shape} q, {shape} k, {shape} v) => ({shape} y) {{ y = Attention(q, k, v) }}"
    (tmp_path / "long.onnx").write_bytes(text_model(graph, 23).SerializeToString())
    for family in ("llvmpipe", "amd", "mali"):
        command = [DEFAULT_BUILD / "tkplan", "--family", family, tmp_path / "long.onnx"]
        assert f"in {4 * 8 * 8192 * 64 * 4} bytes" in subprocess.check_output(command, text=True)
