"""Transposes, extents that fill no vec4, and packed inputs, in each way that a family has."""

import numpy as np
import pytest
from onnx import TensorProto, helper

from oracle import Oracle, Weight, graph_model, ints, node_model, seeded, text_model
from private_daemon import Daemon
from tkclient import Client

FLAGS = ["--family=llvmpipe", "--family=amd", "--family=mali", "--family=amd --baseline"]
EXACT = {"rtol": 0, "atol": 0}


@pytest.fixture(scope="module", params=FLAGS)
def family(request):
    with Daemon(*request.param.split()) as daemon, Client(daemon.socket) as client:
        yield Oracle(client)


def counting(*shape, dtype=np.float32):
    return np.arange(np.prod(shape)).reshape(shape).astype(dtype)


def profile(client, model, feeds):
    pending = client.submit_infer(client.load(model.SerializeToString()), feeds, profile=True)
    pending.result()
    return pending.report["profile"]


def check_tiled(family, model, feeds):
    family.check_model(model, feeds, **EXACT)
    assert [row["kernel"] for row in profile(family.client, model, feeds)] == ["transpose"]


@pytest.mark.parametrize(
    ("shape", "perm"),
    [
        *[((64, 96), (1, 0)), ((65, 97), (1, 0)), ((126, 92), (1, 0)), ((92, 126), (1, 0))],
        *[((2, 1001, 3), (0, 2, 1)), ((9, 1021), (1, 0)), ((61, 3, 5, 63), (3, 1, 2, 0))],
    ],
)
def test_transposes(family, shape, perm):
    check_tiled(family, *node_model("Transpose", [counting(*shape)], {"perm": perm}))


def test_a_transpose_keeps_every_bit(family):
    bits = seeded(61, 63, dtype=np.uint32, low=0x7F700000, high=2**32)
    turned = family.run(*node_model("Transpose", [bits.view(np.float32)]))[0]
    np.testing.assert_array_equal(turned.view(np.uint32), bits.T)


@pytest.mark.parametrize(
    "nodes",
    [
        ["c = Add a b", "y = Transpose c"],
        ["c = Transpose a", "d = Sub z c", "y = Mul d c"],
        ["c = Neg a", "d = Max c b", "e = Transpose d", "f = Transpose a", "y = Add e f"],
        ["c = Slice a last first both back", "d = Transpose c", "y = Sub z d"],
        ["c = Less a b", "d = Transpose c", "y = Where d z zero"],
    ],
)
def test_what_is_fused_into_a_transpose(family, nodes):
    feeds = {"a": seeded(61, 127), "b": seeded(61, 127, seed=1), "z": seeded(127, 61)}
    weights = {"last": ints(-1, -1), "first": ints(-999, -999), "both": ints(0, 1)}
    weights |= {"back": ints(-1, -1), "zero": np.float32(0)}
    words = [node.split() for node in nodes]
    nodes = [helper.make_node(op, inputs, [output]) for output, _, op, *inputs in words]
    family.check_model(graph_model(nodes, feeds, ["y"], weights), feeds, **EXACT)


@pytest.mark.parametrize("shape", [(1,), (3,), (1001,), (1002,), (7, 5), (7, 39), (3, 7, 2)])
def test_ragged_rows(family, shape):
    family.check("Sub", [counting(*shape), seeded(shape[-1])], **EXACT)


@pytest.mark.parametrize(
    ("start", "end", "step"), [(0, 13, 1), (1, 14, 1), (15, 1, -1), (14, 0, -1)]
)
def test_ragged_slices_of_whole_rows(family, start, end, step):
    bounds = [Weight(ints(each)) for each in (start, end, 1, step)]
    family.check("Slice", [counting(5, 16), *bounds], **EXACT)


def test_lanes_past_the_end_raise_no_fault(family):
    indices = np.array([[3, 1, 4, 1, 5, 99, 99, 99]] * 2, np.int32)
    nodes = [
        helper.make_node("Slice", ["indices", "start", "end", "axis"], ["some"]),
        helper.make_node("GatherElements", ["x", "some"], ["y"], axis=1),
    ]
    feeds = {"x": counting(2, 6), "indices": indices}
    weights = {"start": ints(0), "end": ints(5), "axis": ints(1)}
    family.check_model(graph_model(nodes, feeds, ["y"], weights), feeds, **EXACT)


@pytest.mark.parametrize("width", [5, 39])
def test_folds_down_ragged_rows(family, width):
    x = counting(3, 50, width)
    family.check("ReduceSum", [x, Weight(ints(1))], **EXACT)
    family.check("CumSum", [x, Weight(np.int64(1))], **EXACT)


def every_value(dtype):
    return (
        np.arange(256 ** np.dtype(dtype).itemsize)
        .astype(f"u{np.dtype(dtype).itemsize}")
        .view(dtype)
    )


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.uint16, np.int16, np.float16])
@pytest.mark.parametrize("step", [1, -1, 3])
def test_narrow_inputs_are_widened_exactly(family, dtype, step):
    x = every_value(dtype)[:-1]
    nodes = [
        helper.make_node("Slice", ["x", "start", "end", "axis", "step"], ["some"]),
        helper.make_node("Cast", ["some"], ["y"], to=TensorProto.FLOAT),
    ]
    start, end = (0, x.size) if step > 0 else (-1, -2 * x.size)
    weights = {"start": ints(start), "end": ints(end), "axis": ints(0), "step": ints(step)}
    model = graph_model(nodes, {"x": x}, ["y"], weights)
    wanted = x[::step].astype(np.float32)
    got = family.check_model(model, {"x": x}, expected=[wanted], **EXACT)[0]
    np.testing.assert_array_equal(np.signbit(got), np.signbit(wanted))
    assert profile(family.client, model, {"x": x})[0]["bytes"] == got.size * (x.itemsize + 4)


def test_any_byte_but_0_is_true(family):
    x = every_value(np.uint8)
    family.check("Not", [x.view(bool)], expected=[x == 0])


def test_a_packed_picture_is_turned_padded_and_looked_up(family):
    picture = seeded(1, 150, 151, 3, dtype=np.uint8, high=256)
    family.check("Transpose", [picture], {"perm": (0, 3, 1, 2)}, **EXACT)
    family.check("MaxPool", [picture], {"kernel_shape": (3, 3), "pads": (1, 1, 1, 1)}, **EXACT)
    family.check("Gather", [picture, ints(149, 0, 77)], {"axis": 1}, **EXACT)
    family.check("MatMulInteger", [picture[0, :, :148, 0], picture[0, :148, :, 1]], **EXACT)


def test_packed_inputs_in_a_batch_and_beside_resident_ones():
    a, b, *others = (seeded(1003, dtype=np.uint8, high=256, seed=i) for i in range(6))
    with Daemon("--batch-delay", "200ms") as daemon, Client(daemon.socket) as client:
        (kept,) = client.op("Identity", [b], keep=True)
        given = [b, kept, *others]
        calls = [client.submit_op("Sub", [a, x]) for x in given]
        for call, x in zip(calls, [b, b, *others], strict=True):
            np.testing.assert_array_equal(call.result()[0], a - x)
        assert calls[0].report["batch_size"] > 1


def test_a_part_that_is_also_split_and_joined_again(family):
    model = text_model("""g (float[N, N] x) => (float[M, N] y, float[N, N] z) {
        part = MatMul(x, x)
        y = Concat<axis = 0>(x, part)
        upper, lower = Split<num_outputs = 2>(part)
        whole = Concat<axis = 0>(upper, lower)
        z = MatMul(whole, x)
    }""")
    family.check_model(model, {"x": seeded(8, 8)})
