"""The random ops' distributions. No bound is nearer than six standard deviations."""

import math

import numpy as np
import pytest

from oracle import node_model, seeded, text_model
from tkclient import Client, Error

COUNT = 200_000
NOISE = 6 / math.sqrt(COUNT)


def draw(oracle, op, inputs, attrs):
    return oracle.run(*node_model(op, inputs, attrs))[0]


def assert_unrelated(a, b):
    assert abs(np.corrcoef(a, b)[0, 1]) < NOISE


def assert_uniform(u):
    assert u.min() >= 0
    assert u.max() <= 1
    assert np.abs(np.sort(u) - np.linspace(0, 1, u.size)).max() < NOISE
    for lag in (1, 2, 16, 256, 4096):
        assert_unrelated(u[lag:], u[:-lag])


@pytest.mark.parametrize("seed", [{}, {"seed": 0.0}, {"seed": 7.0}])
def test_uniform(oracle, seed):
    x = draw(
        oracle, "RandomUniform", [], {"shape": [4, COUNT // 4], "low": -1.0, "high": 3.0} | seed
    )
    assert (x.dtype, x.shape) == (np.float32, (4, COUNT // 4))
    assert_uniform((x.ravel() + 1) / 4)


def test_normal(oracle):
    x = draw(oracle, "RandomNormalLike", [np.zeros(COUNT)], {"mean": 5.0, "scale": 2.0})
    assert x.dtype == np.float64
    assert_uniform((1 + np.vectorize(math.erf)((x - 5) / 2 / math.sqrt(2))) / 2)


def test_runs_and_nodes_differ(oracle):
    model = text_model("""g (float[N] x) => (float[N] a, float[N] b)
        { a = RandomUniformLike(x)  b = RandomUniformLike(x) }""")
    first, second = (oracle.run(model, {"x": seeded(COUNT)}) for _ in range(2))
    assert_unrelated(first[0], first[1])
    assert_unrelated(first[0], second[0])


def test_turns_of_a_loop_differ(oracle):
    model = text_model("""g (int64 n, bool go) => (float[N,4] y) {
        y = Loop(n, go) <body = b (int64 i, bool c) => (bool d, float[4] r)
            { d = Identity(c)  r = RandomNormal <shape = [4]> () }>
    }""")
    (y,) = oracle.run(model, {"n": np.array(6), "go": np.array(True)})
    assert len(np.unique(y, axis=0)) == 6


def test_a_seed_repeats(oracle):
    a, b, c = (
        draw(oracle, "RandomNormal", [], {"shape": [COUNT], "seed": seed})
        for seed in (1.0, 1.0, 2.0)
    )
    assert np.array_equal(a, b)
    assert_unrelated(a, c)


SEEDED = text_model("""g (float[N] x) => (float[N] y)
    { y = RandomUniformLike <seed = 3.0> (x) }""").SerializeToString()
FEW = {"x": seeded(8)}

# It draws in two loops, one within the other, and in a Scan.
SEEDED_LOOPS = text_model("""g (int64 n, float[3] x) => (float[N,N,4] y, float[3,4] z) {
    y = Loop(n, "") <body = outer (int64 i, bool c) => (bool d, float[N,4] rows) {
        d = Identity(c)
        rows = Loop(n, "") <body = inner (int64 j, bool e) => (bool f, float[4] r)
            { f = Identity(e)  r = RandomNormal <shape = [4], seed = 1.0> () }>
    }>
    z = Scan(x) <num_scan_inputs = 1, body = step (float item) => (float[4] s)
        { s = RandomUniform <shape = [4], seed = 2.0> () }>
}""").SerializeToString()


def runs(client, model, count, feeds=FEW):
    return np.array([client.infer(model, feeds)["y"] for _ in range(count)])


def fresh_runs(client, count):
    return runs(client, client.load(SEEDED), count)


def test_a_seed_advances_from_run_to_run(oracle):
    y = runs(oracle.client, oracle.client.load(SEEDED), 3, {"x": seeded(COUNT)})
    assert_uniform(y[2])
    for a, b in [(0, 1), (1, 2), (0, 2)]:
        assert_unrelated(y[a], y[b])
        assert not np.array_equal(np.sort(y[a]), np.sort(y[b]))


def test_a_sequence_is_uniform_along_its_runs(client):
    y = np.sort(fresh_runs(client, 400)[:, 0])
    assert np.abs(y - np.linspace(0, 1, y.size)).max() < 3 / math.sqrt(y.size)


@pytest.mark.parametrize(
    "node",
    [
        "RandomUniform <seed = 1.0, shape = [1, 64]> ()",
        "RandomNormal <seed = 1.0, shape = [1, 64]> ()",
        "RandomNormalLike <seed = 1.0> (x)",
        "Bernoulli <seed = 1.0> (x)",
        "Multinomial <seed = 1.0, sample_size = 64> (x)",
    ],
)
def test_each_load_starts_the_sequence_again(client, node):
    model = text_model(f"g (float[1,64] x) => (float[1,64] y) {{ r = {node} y = Cast<to=1>(r) }}")
    feeds = {"x": np.full((1, 64), 0.5, np.float32)}
    first, second = (runs(client, client.load(model.SerializeToString()), 3, feeds) for _ in "12")
    assert np.array_equal(first, second)
    assert len(np.unique(first, axis=0)) == 3


def test_a_seed_advances_in_loops(oracle):
    def rows():
        model, feeds = oracle.client.load(SEEDED_LOOPS), {"n": np.array(3), "x": seeded(3)}
        answers = [oracle.client.infer(model, feeds) for _ in range(2)]
        return np.concatenate([y.reshape(-1, 4) for answer in answers for y in answer.values()])

    first = rows()
    assert len(np.unique(first, axis=0)) == 2 * (9 + 3)
    assert np.array_equal(first, rows())


def test_nodes_with_one_seed_draw_alike_across_a_pause(oracle):
    model = text_model("""g (float[N] x) => (bool[N] same) {
        a = RandomUniformLike <seed = 5.0> (x)  where = NonZero(x)
        b = RandomUniformLike <seed = 5.0> (x)  same = Equal(a, b) }""")
    oracle.check_model(model, FEW)


def test_other_clients_do_not_move_a_sequence(daemon, client):
    expected = fresh_runs(client, 12)
    client.load(SEEDED, "dice")
    with Client(daemon.socket) as other:
        ahead = runs(other, "dice", 2)
        pending = [each.submit_infer("dice", FEW) for _ in range(10) for each in (client, other)]
        y = np.array([request.result()["y"] for request in pending])
    assert np.array_equal(y[0::2], expected[:10])
    assert np.array_equal(np.concatenate([ahead, y[1::2]]), expected)

    client.load(SEEDED, "dice")
    assert np.array_equal(runs(client, "dice", 2), expected[:2])
    client.unload("dice")


def test_a_sequence_outlasts_the_daemon(client, own_daemon):
    with Client(own_daemon.socket) as other:
        assert np.array_equal(fresh_runs(other, 3), fresh_runs(client, 3))


def test_runs_that_are_refused_or_time_out_do_not_count(client):
    text = text_model("""g (int64 n) => (float[4] y, float[N] spent) {
        y = RandomUniform <shape = [4], seed = 1.0> ()
        spent = Loop(n, "") <body = b (int64 i, bool c) => (bool d, float f)
            { d = Identity(c)  f = Cast <to = 1> (i) }>
    }""").SerializeToString()
    model, short = client.load(text), {"n": np.array(1)}
    first = runs(client, model, 1, short)
    with pytest.raises(Error, match="missing"):
        client.infer(model, {})
    with pytest.raises(Error, match="timeout_ms"):
        client.infer(model, {"n": np.array(250_000)}, timeout=0.02)
    expected = runs(client, client.load(text), 2, short)
    assert np.array_equal(np.concatenate([first, runs(client, model, 1, short)]), expected)


def test_a_single_op_is_a_first_run(client):
    for _ in range(2):
        (y,) = client.op("RandomUniformLike", [FEW["x"]], {"seed": 3.0})
        assert np.array_equal(y, fresh_runs(client, 1)[0])


def test_bernoulli(oracle):
    p = np.array([0, 0.1, 0.5, 1], np.float32)
    hits = draw(oracle, "Bernoulli", [np.tile(p, (COUNT, 1))], {"dtype": 9})
    assert hits.dtype == bool
    assert np.all(np.abs(hits.mean(axis=0) - p) <= NOISE * np.sqrt(p * (1 - p)))


def test_multinomial(oracle):
    p = np.array([[0, 0.5, 0.2, 0.3, 0], [0.1, 0, 0, 0.1, 0.8]])
    with np.errstate(divide="ignore"):
        logits = (np.log(p) + 100).astype(np.float32)
    classes = draw(oracle, "Multinomial", [logits], {"sample_size": COUNT})
    shares = np.array([np.bincount(row, minlength=5) for row in classes]) / COUNT
    assert classes.dtype == np.int32
    assert np.all(np.abs(shares - p) <= NOISE * np.sqrt(p * (1 - p)))


def test_bad_input(oracle):
    oracle.refuses("RandomUniform", [], {"shape": [2**40]}, match="elements", code="too_large")
    oracle.refuses("RandomUniformLike", [seeded(2, dtype=np.int32)], match="int32")
    oracle.refuses("Multinomial", [seeded(2, 0)], match="at least one class")
