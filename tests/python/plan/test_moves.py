"""Transposes, and lanes at extents that fill no vec4, for each way that a family does them."""

import numpy as np
import pytest
from onnx import helper

from oracle import Oracle, Weight, graph_model, ints, node_model, seeded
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


@pytest.mark.parametrize(("start", "end", "step"), [(0, 13, 1), (1, 14, 1), (15, 1, -1), (14, 0, -1)])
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
