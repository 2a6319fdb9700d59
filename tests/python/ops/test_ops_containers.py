"""Sequences and optionals within a graph."""

import numpy as np
import pytest

from oracle import Oracle, ints, seeded, text_model
from tkclient import Error

SPLIT = """g (float[A,B] x, int64 at{port}) => (int64 n, float[] item, float[] y) {{
    s = SplitToSequence <{attributes}> (x{split})
    n = SequenceLength(s)
    item = SequenceAt(s, at)
    y = ConcatFromSequence <{joining}> (s)
}}"""


@pytest.mark.parametrize(
    ("attributes", "split", "joining"),
    [
        ("axis = -1, keepdims = 0", None, "axis = 0"),
        ("axis = 1, keepdims = 0", None, "axis = -1, new_axis = 1"),
        ("axis = 0", None, "axis = 1, new_axis = 1"),
        ("axis = 1", np.array(2), "axis = 0"),
        ("axis = 1", np.array(4), "axis = 1"),
        ("axis = 1", np.array(9), "axis = 1"),
        ("axis = 1, keepdims = 0", ints(1, 1, 0, 0, 4), "axis = -1"),
    ],
)
def test_split_and_join(oracle, attributes, split, joining):
    feeds = {"x": seeded(3, 6), "at": np.array(-1)}
    parts = {"port": "", "split": ""}
    if split is not None:
        feeds["split"] = split
        parts = {"port": f", int64{'[S]' * split.ndim} split", "split": ", split"}
    model = text_model(SPLIT.format(attributes=attributes, joining=joining, **parts))
    oracle.check_model(model, feeds)


EDIT = """g (float[4,2] x, float[3,2] z, int64 put, int64 drop) => (float[] y) {
    s = SplitToSequence(x)
    more = SequenceInsert(s, z, put)
    fewer = SequenceErase(more, drop)
    same = Identity(fewer)
    longer = SequenceInsert(same, x)
    longest = SequenceInsert(longer, z)
    shorter = SequenceErase(longest)
    y = ConcatFromSequence <axis = 0> (shorter)
}"""


def edit_feeds(put, drop):
    return {"x": seeded(4, 2), "z": seeded(3, 2), "put": np.array(put), "drop": np.array(drop)}


def test_insert_and_erase_anywhere(oracle):
    for put, drop in [(0, 2), (2, 0), (4, -2), (-1, 3), (-4, -1)]:
        oracle.check_model(text_model(EDIT), edit_feeds(put, drop))


# What PyTorch exports for repeat_interleave, beside a sequence whose items have one shape.
REPEAT = """g (float[N] x, int64[N] counts) => (float[] y, float[] all) {
    xs = SplitToSequence(x)
    cs = SplitToSequence(counts)
    n = SequenceLength(xs)
    none = SequenceEmpty()
    first = SequenceConstruct(x)
    ragged, even = Loop(n, , first, none) <body = b
            (int64 i, bool c, seq(float[]) r, seq(float[]) e) =>
            (bool c2, seq(float[]) r2, seq(float[]) e2) {
        c2 = Identity(c)
        v = SequenceAt(xs, i)
        k = SequenceAt(cs, i)
        repeated = Expand(v, k)
        r2 = SequenceInsert(r, repeated)
        scaled = Mul(x, v)
        e2 = SequenceInsert(e, scaled) }>
    y = ConcatFromSequence <axis = 0> (ragged)
    all = ConcatFromSequence <axis = 1, new_axis = 1> (even)
}"""


@pytest.mark.parametrize("length", [1, 23])
def test_a_loop_grows_sequences(oracle, length):
    counts = seeded(length, dtype=np.int64, low=0, high=4)
    oracle.check_model(text_model(REPEAT), {"x": seeded(length), "counts": counts})


def test_a_loop_that_only_reads_a_sequence_replays_its_plan(client):
    model = text_model("""g (float[N,3] x, float[3] start) => (float[3] y) {
        xs = SplitToSequence <keepdims = 0> (x)
        n = SequenceLength(xs)
        y = Loop(n, , start) <body = b (int64 i, bool c, float[3] s) => (bool d, float[3] t) {
            d = Identity(c)
            item = SequenceAt(xs, i)
            t = Add(s, item) }>
    }""")
    before = client.stats()["plans_built"]
    Oracle(client).check_model(model, {"x": seeded(50, 3), "start": seeded(3)})
    assert client.stats()["plans_built"] - before <= 4


MAP = """g (float[N] x, int64[S] sizes, float bias) => (int64 n, float[] y, int64[] found) {
    xs = SplitToSequence(x, sizes)
    ys, places = SequenceMap(xs, bias, xs) <body = b (float[] p, float q, float[] r) =>
            (float[] sum, int64[] where) {
        product = Mul(p, r)
        sum = Add(product, q)
        positive = Relu(p)
        where = NonZero(positive) }>
    n = SequenceLength(ys)
    padded = SequenceInsert(ys, x)
    y = ConcatFromSequence <axis = 0> (padded)
    own = NonZero(x)
    all = SequenceInsert(places, own)
    found = ConcatFromSequence <axis = 1> (all)
}"""


def test_a_map_whose_body_pauses(oracle):
    feeds = {"x": seeded(12), "sizes": ints(3, 3, 1, 5), "bias": np.array(2, np.float32)}
    oracle.check_model(text_model(MAP), feeds)


def test_a_map_of_nothing(oracle):
    feeds = {"x": seeded(0), "sizes": ints(), "bias": np.array(2, np.float32)}
    oracle.check_model(text_model(MAP), feeds, expected=[0, seeded(0), np.zeros((1, 0), np.int64)])


OPTIONAL = """g (float[3] x, bool give, int64 turns) => (bool has, float[] y) {
    first = If(give) <
        then_branch = a () => (optional(seq(float[])) p) {
            s = SequenceConstruct(x, x)
            p = Optional(s) },
        else_branch = b () => (optional(seq(float[])) q) { q = Optional <type = seq(float[])> () }>
    has = OptionalHasElement(first)
    last = Loop(turns, , first) <body = c (int64 i, bool go, optional(seq(float[])) old) =>
            (bool on, optional(seq(float[])) new) {
        on = Identity(go)
        there = OptionalHasElement(old)
        list = If(there) <
            then_branch = d () => (seq(float[]) u) { u = OptionalGetElement(old) },
            else_branch = e () => (seq(float[]) v) { v = SequenceEmpty() }>
        minus = Neg(x)
        longer = SequenceInsert(list, minus)
        new = Optional(longer) }>
    items = OptionalGetElement(last)
    y = ConcatFromSequence <axis = 0> (items)
}"""


def optional_feeds(give, turns):
    return {"x": seeded(3), "give": np.array(give), "turns": np.array(turns)}


@pytest.mark.parametrize(("give", "turns"), [(True, 0), (True, 2), (False, 3)])
def test_optionals_pass_through_branches_and_loops(oracle, give, turns):
    oracle.check_model(text_model(OPTIONAL), optional_feeds(give, turns))


@pytest.mark.parametrize(
    ("graph", "feeds", "match"),
    [
        (EDIT, edit_feeds(5, 0), "position 5 is outside a sequence of 4"),
        (EDIT, edit_feeds(0, -6), "position -6 is outside a sequence of 5"),
        (OPTIONAL, optional_feeds(False, 0), "the optional is empty"),
    ],
    ids=["insert", "erase", "optional"],
)
def test_bad_values(oracle, graph, feeds, match):
    with pytest.raises(Error, match=match):
        oracle.run(text_model(graph), feeds)


BODY = "<body = b (int64 j, bool c) => (bool d, float[] t) { d = Identity(c)  t = Identity(s) }>"


@pytest.mark.parametrize(
    ("nodes", "match"),
    [
        ("y = Neg(s)", "input 0 must be a tensor, not a sequence"),
        ("y = Identity(s)", "replies hold only tensors"),
        ("y = SequenceAt(x, i)", "must be a sequence, not a tensor"),
        ("y = SequenceAt(s, s)", "the position must be a tensor"),
        ("y = SequenceAt(s, i)", r"7 is outside \[-3, 2\]"),
        ("t = SequenceInsert(s, i)  y = SequenceLength(t)", "both float32 and int64"),
        ("t = SequenceInsert(s, s)  y = SequenceLength(t)", "the new item must be a tensor"),
        ("t = SequenceEmpty()  y = ConcatFromSequence <axis = 0> (t)", "the sequence is empty"),
        ("t = SequenceEmpty()  u = SequenceErase(t)  y = SequenceLength(u)", "a sequence of 0"),
        (f"y = Loop(i) {BODY}", "a scan output must be a tensor"),
        (f"y = Loop(s) {BODY}", "the trip count must be a tensor"),
    ],
)
def test_misuse(oracle, nodes, match):
    model = text_model(
        f"g (float[3] x, int64 i) => (float[] y) {{ s = SplitToSequence(x) {nodes} }}"
    )
    with pytest.raises(Error, match=match):
        oracle.run(model, {"x": seeded(3), "i": np.array(7)})
