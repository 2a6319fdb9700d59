"""Requests that each fit the device's memory, but not together."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx import helper

from faulty_daemon import FaultyDaemon
from oracle import graph_model, seeded, text_model
from private_daemon import Daemon
from tkclient import Client, Error

MIB = 1 << 20
PATIENCE = 300  # seconds, after which a request is taken to be stuck

# Carries the whole of x from turn to turn.
COUNTER = """g (float[N] x, int64 turns) => (float[N] y) {
    y = Loop(turns, "", x) <body = b (int64 i, bool c, float[N] s) => (bool d, float[N] t) {
        d = Identity(c)  one = Constant<value_float=1.0>()  t = Add(s, one) }> }"""

# Carries x past a pause, and then needs several times as much.
SWELLING = """g (float[N] x, int64[1] times) => (float[M] y) {
    n = Neg(x)  longer = Tile(n, times)  zero = Constant<value_int=0>()
    y = CumSum(longer, zero) }"""


def connect(daemon, **options):
    return Client(daemon.socket, timeout=PATIENCE, reconnect_for=0, **options)


def together(function, arguments):
    with ThreadPoolExecutor(len(arguments)) as pool:
        list(pool.map(function, arguments))


def multiply_in_turn(daemon, side, requests):
    """Clients of low and high priority, each with a model of six matrices."""

    def work(priority):
        weights = {f"w{i}": seeded(side, side, seed=i + len(priority) * 6) / 32 for i in range(6)}
        nodes = [helper.make_node("MatMul", [f"x{i}", f"w{i}"], [f"x{i + 1}"]) for i in range(6)]
        feeds = {"x0": seeded(64, side)}
        wanted = np.linalg.multi_dot([feeds["x0"], *weights.values()])
        with connect(daemon, priority=priority) as client:
            model = client.load(graph_model(nodes, feeds, ["x6"], weights).SerializeToString())
            for _ in range(requests):
                assert_allclose(client.infer(model, feeds)["x6"], wanted, atol=1e-4 * wanted.max())

    together(work, ["low", "high"])


def test_two_models_that_do_not_fit_together_take_turns():
    with Daemon("--device-memory", "160M") as daemon:
        multiply_in_turn(daemon, side=2048, requests=10)


def test_they_also_take_turns_when_it_is_the_driver_that_runs_out():
    with FaultyDaemon("ordered", "--family", "mali") as daemon:
        daemon.order("memory", 10 * MIB)
        multiply_in_turn(daemon, side=512, requests=5)


@pytest.mark.parametrize("keep", [False, True])
def test_a_crowd_with_room_for_one_is_all_served(keep):
    x = seeded(MIB, dtype=np.int32, low=-9, high=9)

    def work(number):
        with connect(daemon, priority=["low", "normal", "high"][number % 3]) as client:
            for _ in range(3):
                (y,) = client.op("Neg", [x[number:]], keep=keep and number == 0)
                if isinstance(y, np.ndarray):
                    assert_array_equal(y, -x[number:])
                else:
                    y.free()

    with Daemon("--device-memory", "15M", "--resident-memory", "12M") as daemon:
        together(work, range(6))


def test_paused_requests_do_not_wait_for_each_other():
    def work(number):
        x = seeded(MIB // 4 - number, dtype=np.int32, low=-2, high=3).astype(np.float32)
        with connect(daemon) as client:
            model = client.load(text_model(SWELLING).SerializeToString())
            for _ in range(3):
                y = client.infer(model, {"x": x, "times": np.array([4])})["y"]
                assert_array_equal(y, np.cumsum(np.tile(-x, 4)))

    with Daemon("--device-memory", "11M") as daemon:
        together(work, range(8))


def start_endless(client, elements):
    model = client.load(text_model(COUNTER).SerializeToString())
    pending = client.submit_infer(model, {"x": seeded(elements), "turns": np.array(1 << 30)})
    while (stats := client.stats())["batches"] < 10:
        assert stats["in_flight"] == 1, pending.result()
        time.sleep(0.01)


def test_one_that_waits_holds_nobody_up_and_can_time_out():
    x = seeded(MIB)
    with Daemon("--device-memory", "9M") as daemon, connect(daemon) as client:
        with connect(daemon, priority="low") as holder, connect(daemon) as bystander:
            start_endless(holder, MIB * 3 // 8)
            waiting = client.submit_op("Neg", [x], priority="high")
            with pytest.raises(Error) as refusal:
                bystander.op("Abs", [x], timeout=1)
            assert refusal.value.code == "deadline_exceeded"
            assert_array_equal(bystander.op("Neg", [x[:8]], priority="low")[0], -x[:8])
            assert bystander.stats()["in_flight"] == 2
        assert_array_equal(waiting.result()[0], -x)


def test_it_does_not_wait_for_memory_that_clients_keep():
    x = seeded(MIB)
    flags = "--device-memory", "10M", "--resident-memory", "10M"
    with Daemon(*flags) as daemon, connect(daemon) as client, connect(daemon) as looper:
        kept = [client.op("Neg", [x[: MIB // 4]], keep=True)[0] for _ in range(4)]
        start_endless(looper, 16)
        with pytest.raises(Error, match="device memory") as refusal:
            client.op("Neg", [x])
        assert refusal.value.code == "overloaded"
        for tensor in kept:
            tensor.free()
        assert_array_equal(client.op("Neg", [x])[0], -x)


def test_what_can_never_be_kept_is_too_large():
    with Daemon("--device-memory", "16M") as daemon, connect(daemon) as client:
        with pytest.raises(Error) as refusal:
            client.op("Identity", [seeded(5 * MIB)], keep=True)
        assert refusal.value.code == "too_large"


def test_a_request_that_starts_again_may_end_in_other_shapes():
    """The older request grows at its end, and takes the memory of one in its last segment."""
    older = text_model("""g (float[1] x, int64 turns, int64[1] n) => (float[M] y) {
        s, size = Loop(turns, "", x, n) <body = b (int64 i, bool c, float[1] a, int64[1] m)
            => (bool d, float[1] t, int64[1] l) { d = Identity(c)  t = Abs(a)  l = Identity(m) }>
        e = Expand(s, size)  y = Neg(e) }""")
    younger = text_model("""g (float[N] x) => (float[K] y, int64[1] k, double slow) {
        n = Neg(x)  r = RandomUniform<shape=[1], low=100.0, high=10000.0>()  k = Cast<to=7>(r)
        z = Constant<value_ints=[0]>()  part = Slice(n, z, k)  y = Abs(part)
        a = Cast<to=11>(n)  b = Erf(a)  slow = ReduceSum<keepdims=0>(b) }""")
    feeds = {"x": np.zeros(1, np.float32), "turns": np.array(1000), "n": np.array([19 * MIB // 2])}
    x = {"x": np.full(MIB, 0.25, np.float32)}
    with Daemon("--device-memory", "40M") as daemon, connect(daemon) as a, connect(daemon) as b:
        first, second = a.load(older.SerializeToString()), b.load(younger.SerializeToString())
        for _ in range(3):
            calls = a.submit_infer(first, feeds), b.submit_infer(second, x)
            _, outputs = (call.result() for call in calls)
            assert_array_equal(outputs["y"], np.full(outputs["k"][0], 0.25))
