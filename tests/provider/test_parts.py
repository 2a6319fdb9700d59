"""Which nodes the provider takes, and that the results stay ONNX Runtime's."""

import subprocess

import numpy as np
import onnx
import onnxruntime
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from packaging.version import Version

from oracle import floats, ints, seeded
from private_daemon import DEFAULT_BUILD
from small_models import DENSE, WEIGHT, dense, model, on_cpu, on_tkd, parts
from tkclient import Error, provider

SCALER = "ai.onnx.ml.Scaler<offset = [1.0], scale = [3.0]>"
X = {"x": seeded(2, 4)}
HEAD = "g (float[N,4] x) => (float[N,4] y)"
BRANCHES = """g (float[N,4] x, bool c) => (float[N,4] y) {{ a = Abs(x)
    y = If(c) <then_branch = t () => (float[N,4] u) {{ m = MatMul(a, w) u = {}(m) }},
               else_branch = e () => (float[N,4] v) {{ v = Add(a, a) }}> }}"""
SPLIT = {
    "round an op": (
        model(f"{HEAD} {{ a = Abs(x) s = {SCALER}(a) n = Neg(a) y = Add(s, n) }}"),
        X,
        [["Abs", "Neg"], ["Add"]],
    ),
    "between others": (
        model(f"{HEAD} {{ s = {SCALER}(x) a = Abs(x) b = Add(s, a) y = {SCALER}(b) }}"),
        X,
        [["Abs", "Add"]],
    ),
    "strings": (
        model(
            "g (float[N,4] x) => (string[N,1] y) { i = ArgMax<axis = 1>(x) y = Gather(names, i) }",
            names=np.array(list("abcd"), object),
        ),
        X,
        [["ArgMax"]],
    ),
    "sequences": (
        model(
            f"{HEAD} {{ n = Neg(x) s = SequenceConstruct(n) y = SequenceAt(s, i) }}", i=np.int64(0)
        ),
        X,
        [["Neg"]],
    ),
    "rank 9": (
        model(
            "g (float[2,4] x) => (float[?,?,?,?,?,?,?,?,?] y) { n = Neg(x) y = Reshape(n, s) }",
            s=ints(*[1] * 8, 8),
        ),
        X,
        [["Neg"]],
    ),
    "a limit that only planning meets": (
        model(
            "g (float[N,1,2,2,2,2] x) => (float[N,1,1,1,1,1] y) { n = Neg(x) y = Conv(n, w) }",
            w=seeded(1, 1, 2, 2, 2, 2),
        ),
        {"x": seeded(2, 1, 2, 2, 2, 2)},
        [["Neg"]],
    ),
    "a whole If": (
        model(BRANCHES.format("Neg"), w=seeded(4, 4)),
        X | {"c": np.array(True)},
        [["Abs", "If"]],
    ),
    "within an If": (
        model(BRANCHES.format(SCALER), w=seeded(4, 4)),
        X | {"c": np.array(True)},
        [["Abs"]]
        if Version(onnxruntime.__version__) < Version("1.24.4")
        else [["MatMul"], ["Add"], ["Abs"]],
    ),
    "a seed": (
        model(f"{HEAD} {{ r = RandomNormalLike<seed = 1.0>(x) y = Add(x, r) }}"),
        X,
        [["Add"]],
    ),
    "nothing": (model(f"{HEAD} {{ y = Neg(x) }}"), {"x": seeded(0, 4)}, [["Neg"]]),
}


@pytest.mark.parametrize(("onnx_file", "feeds", "expected"), SPLIT.values(), ids=SPLIT)
def test_a_model_is_split(daemon, client, onnx_file, feeds, expected):
    session, before = on_tkd(onnx_file, daemon, random=1), client.stats()["requests"]
    (ours,), (theirs,) = session.run(None, feeds), on_cpu(onnx_file).run(None, feeds)
    if theirs.dtype == object:
        assert_array_equal(ours, theirs)
    else:
        assert_allclose(ours, theirs, atol=1e-5, strict=True)
    assert sorted(parts(session)) == sorted(expected)
    untaken = expected.count(["Add"]) if "c" in feeds else 0  # the other branch
    assert client.stats()["requests"] == before + len(expected) - untaken


def test_a_small_part_stays_on_the_cpu(daemon):
    assert parts(on_tkd(model(f"{HEAD} {{ y = Neg(x) }}"), daemon, min_elements=65536)) == []
    assert parts(on_tkd(DENSE, daemon, min_elements=65536)) == [["MatMul", "Tanh"]]


def test_random_numbers_are_drawn_only_on_request(daemon):
    noise = model(f"{HEAD} {{ y = RandomNormalLike(x) }}")
    assert parts(on_tkd(noise, daemon)) == []
    assert parts(on_tkd(noise, daemon, random=1)) == [["RandomNormalLike"]]


def test_an_initializer_that_is_an_input_can_be_replaced(daemon):
    scale = model("g (float[1] x, float[1] w) => (float[1] y) { y = Mul(x, w) }", w=floats(2))
    session = on_tkd(scale, daemon)
    assert session.run(None, {"x": floats(3)}) == [6]
    assert session.run(None, {"x": floats(3), "w": floats(5)}) == [15]
    assert parts(session) == [["Mul"]]


def test_weights_that_the_provider_cannot_see_are_refused():
    weight = onnxruntime.OrtValue.ortvalue_from_numpy(WEIGHT)
    first, second = onnxruntime.SessionOptions(), onnxruntime.SessionOptions()
    provider.add_to(first)
    with pytest.raises(Error, match="add_initializer"):
        first.add_initializer("w", weight)
    second.add_initializer("w", weight)
    with pytest.raises(Error, match="add_initializer"):
        provider.add_to(second)


def test_external_data_is_read_and_equal_parts_share_a_copy(daemon, client, tmp_path):
    path, x = tmp_path / "dense.onnx", seeded(3, 256)
    onnx.save(onnx.load_from_string(DENSE), path, save_as_external_data=True)
    sessions = [on_tkd(path, daemon)]
    before = client.stats()["model_bytes"]
    sessions.append(on_tkd(DENSE, daemon))
    assert client.stats()["model_bytes"] - before < WEIGHT.nbytes / 8
    for session in sessions:
        assert_allclose(session.run(None, {"x": x})[0], dense(x), atol=1e-5)


def test_statistics_name_the_file_and_the_program(daemon, client, tmp_path):
    (path := tmp_path / "dense.onnx").write_bytes(DENSE)
    _kept = on_tkd(path, daemon, program="tagger\033"), client.load(path)
    command = [DEFAULT_BUILD / "tkctl", "--socket", daemon.socket, "stats"]
    lines = subprocess.check_output(command, text=True).splitlines()
    rows = [line for line in lines if f" {tmp_path.name}/dense.onnx " in line]
    assert sorted(" private to tagger? " in row for row in rows) == [False, True]


def test_the_daemon_says_why_it_refuses(client):
    files = {"good": DENSE, "junk": b"\xff", "scaler": model(f"{HEAD} {{ y = {SCALER}(x) }}")}
    refused = client.call("model.check", {"files": files})["refused"]
    assert refused.keys() == {"junk", "scaler"}
    assert refused["scaler"] == "unsupported ops: ai.onnx.ml.Scaler"
    for arguments in ({}, {"files": [DENSE]}, {"files": {"text": "no"}}, {"files": {1: DENSE}}):
        with pytest.raises(Error, match="invalid_argument"):
            client.call("model.check", arguments)


def test_the_subgraph_of_a_function_is_left_until_that_is_inlined(daemon):
    mapped = model("""g (seq(float[N,4]) xs) => (seq(float[N,4]) ys) {
        ys = SequenceMap(xs) <body = b (float[N,4] x) => (float[N,4] y) { y = Neg(x) }> }""")
    xs = [seeded(2, 4), seeded(3, 4)]
    (ys,) = on_tkd(mapped, daemon).run(None, {"xs": xs})
    for x, y in zip(xs, ys, strict=True):
        assert_array_equal(y, -x)
