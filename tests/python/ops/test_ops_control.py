"""If, Loop and Scan."""

import numpy as np
import pytest

from oracle import Oracle, ints, seeded, text_model
from tkclient import Error

NESTED_IF = """g (float[N] x) => (float[M] y) {
    sum = ReduceSum <keepdims = 0> (x)
    zero = Constant <value_float = 0.0> ()
    positive = Greater(sum, zero)
    y = If(positive) <
        then_branch = a () => (float[M] p) {
            top = ReduceMax(x)
            one = Constant <value_float = 1.0> ()
            large = Greater(top, one)
            p = If(large) <
                then_branch = b () => (float[M] q) { q = Concat <axis = 0> (x, x) },
                else_branch = c () => (float[M] r) { r = Exp(x) }>
        },
        else_branch = d () => (float[M] n) { n = Neg(x) }>
}"""

COUNTED_LOOP = """g (int64 most, bool go, float[3] x) =>
        (float[3] y, float[T,3] all, int64[T] turns) {
    y, all, turns = Loop(most, go, x) <body = b (int64 i, bool c, float[3] s) =>
            (bool d, float[3] t, float[3] u, int64 j) {
        d = Identity(c)
        wave = Sin(s)
        t = Sub(x, wave)
        u = Identity(s)
        j = Identity(i)
    }>
}"""

GROWING_LOOP = """g (bool go, float[N] x, float limit) => (float[M] y, float[T] sums) {
    y, sums = Loop("", go, x) <body = b (int64 i, bool c, float[K] s) =>
            (bool d, float[L] t, float sum) {
        t = Concat <axis = 0> (s, x)
        sum = ReduceSum <keepdims = 0> (t)
        d = Less(sum, limit)
    }>
}"""

# The body pauses planning for NonZero, and holds a second loop.
NESTED_LOOP = """g (int64 most, bool go, float[N,4] x) => (float[T] y) {
    y = Loop(most, go) <body = b (int64 i, bool c) => (bool d, float total) {
        d = Identity(c)
        row = Gather(x, i)
        positive = Relu(row)
        found = NonZero(positive)
        count = Size(found)
        first = ReduceSum <keepdims = 0> (row)
        total = Loop(count, go, first) <body = e (int64 j, bool f, float s) => (bool h, float t) {
            h = Identity(f)
            t = Add(s, s)
        }>
    }>
}"""

UNSTEADY_LOOP = """g (int64 most, bool go, float[N] x) => (float[M] y, float[T,M] all) {
    y, all = Loop(most, go, x) <body = b (int64 i, bool c, float[K] s) =>
            (bool d, float[L] t, float[L] u) {
        d = Identity(c)
        t = Concat <axis = 0> (s, x)
        u = Identity(t)
    }>
}"""

ENDLESS_LOOP = """g (bool go, float x) => (float y) {
    y = Loop("", go, x) <body = b (int64 i, bool c, float s) => (bool d, float t) {
        d = Identity(c)
        t = Neg(s)
    }>
}"""

SCAN_BODY = """num_scan_inputs = 2, body = b (float[3] s, float[3] p, float[3] q) =>
        (float[3] t, float[3] u) {
    product = Mul(s, p)
    sum = Add(product, q)
    t = Tanh(sum)
    u = Sub(t, p)
}"""

TRUE = np.array(True)


@pytest.mark.parametrize("x", [[1, 2], [0.5, 0.25], [-3, 1]])
def test_if_takes_the_branch_that_the_device_chose(oracle, x):
    oracle.check_model(text_model(NESTED_IF), {"x": np.array(x, np.float32)})


@pytest.mark.parametrize(
    ("most", "go"), [(0, True), (-1, True), (5, False), (1, True), (8, True), (9, True), (70, True)]
)
def test_counted_loop(oracle, most, go):
    feeds = {"most": np.array(most), "go": np.array(go), "x": seeded(3, low=0, high=1)}
    oracle.check_model(text_model(COUNTED_LOOP), feeds)


def test_loop_whose_state_grows(oracle):
    feeds = {"go": TRUE, "x": seeded(2, low=1), "limit": np.array(60, np.float32)}
    oracle.check_model(text_model(GROWING_LOOP), feeds)


@pytest.mark.parametrize("rows", [0, 1, 11])
def test_nested_loops_that_pause(oracle, rows):
    feeds = {"most": np.array(rows), "go": TRUE, "x": seeded(rows, 4)}
    oracle.check_model(text_model(NESTED_LOOP), feeds)


def test_scan_output_may_not_change_shape(oracle):
    with pytest.raises(Error, match="changes between turns"):
        oracle.run(text_model(UNSTEADY_LOOP), {"most": np.array(3), "go": TRUE, "x": seeded(2)})


def test_endless_loop_is_cut_off(client):
    with pytest.raises(Error, match=r"limit of \d+ turns") as refusal:
        Oracle(client).run(text_model(ENDLESS_LOOP), {"go": TRUE, "x": seeded()})
    assert refusal.value.code == "too_large"


def scan_model(attributes):
    return text_model(f"""g (float[3] h, float[A,B] x, float[C,D] z) => (float[3] y, float[E,F] all)
        {{ y, all = Scan(h, x, z) <{attributes} {SCAN_BODY}> }}""")


@pytest.mark.parametrize("steps", [1, 2, 37])
def test_scan_along_any_axis_and_direction(oracle, steps):
    model = scan_model("""scan_input_axes = [0, -1], scan_input_directions = [0, 1],
                          scan_output_axes = [1], scan_output_directions = [1],""")
    oracle.check_model(model, {"h": seeded(3), "x": seeded(steps, 3), "z": seeded(3, steps)})


def test_scan_of_nothing(oracle):
    feeds = {"h": seeded(3), "x": seeded(0, 3), "z": seeded(0, 3)}
    oracle.check_model(scan_model(""), feeds, expected=[feeds["h"], feeds["x"]])


def test_scan_of_unequal_sequences(oracle):
    with pytest.raises(Error, match="have 4 and 5 steps"):
        oracle.run(scan_model(""), {"h": seeded(3), "x": seeded(4, 3), "z": seeded(5, 3)})


@pytest.mark.parametrize(("lengths", "directions"), [((4, 4), "0, 1"), ((4, 2), "0, 0")])
def test_scan_with_a_batch_axis(oracle, lengths, directions):
    model = text_model(
        f"""g (int64[2] n, float[2,3] h, float[2,4,3] x, float[2,4,3] z) =>
                (float[2,3] y, float[2,4,3] all)
        {{ y, all = Scan(n, h, x, z) <directions = [{directions}], {SCAN_BODY}> }}""",
        opset=8,
    )
    x, z = seeded(2, 4, 3), seeded(2, 4, 3, seed=1)
    oracle.check_model(model, {"n": ints(*lengths), "h": seeded(2, 3), "x": x, "z": z})
