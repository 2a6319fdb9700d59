"""The executor on a device that works while the host goes on, and work that comes in slices."""

import time
from contextlib import ExitStack

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx import helper

from faulty_daemon import FaultyDaemon
from oracle import Weight, graph_model, node_model, seeded, text_model
from private_daemon import Daemon
from tkclient import Client, Error

PATIENCE = 300  # seconds, after which a request is taken to be stuck
DEVICES = {
    "persistent": ("async", "--family", "amd"),
    "mapped": ("async", "--family", "mali"),
    "baseline": ("async", "--baseline"),
    "hazards": ("hazards", "--family", "mali"),
    "unstaged": ("hazards", "--family", "llvmpipe"),
}


def connect(daemon, **options):
    client = Client(daemon.socket, timeout=PATIENCE, reconnect_for=0, **options)
    client.ping()
    return client


def await_stat(client, name, least):
    deadline = time.monotonic() + PATIENCE
    while client.stats()[name] < least:
        assert time.monotonic() < deadline
        time.sleep(0.002)


@pytest.fixture(scope="module", params=DEVICES)
def client(request):
    with FaultyDaemon(*DEVICES[request.param]) as daemon, connect(daemon) as connected:
        yield connected


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int8, np.int64])
def test_tensors_of_several_slices_arrive_whole(client, dtype):
    x = seeded(1_300_003, dtype=dtype, low=-99, high=99)
    assert_array_equal(client.op("Neg", [x])[0], -x)
    assert_array_equal(client.op("Identity", [x])[0], x)
    for op, wanted in ("Neg", -x), ("Identity", x):
        (kept,) = client.op(op, [x], keep=True)
        assert_array_equal(client.op("Identity", [kept])[0], wanted)
        kept.free()


def test_a_weight_of_several_slices_arrives_whole(client):
    x, w = seeded(1_300_003), seeded(1_300_003, seed=1)
    model = client.load(node_model("Add", [x, Weight(w)])[0].SerializeToString())
    assert_array_equal(*client.infer(model, {"x0": x}).values(), x + w)


@pytest.mark.parametrize("keep", [False, True])
def test_results_that_start_within_a_tensor(client, keep):
    model = text_model("""g (float[3,N] x) => (float[1,N] a, float[1,N] b, float[1,N] c) {
        n = Neg(x)  a, b, c = Split<num_outputs=3>(n) }""")
    loaded = client.load(model.SerializeToString())
    for x in seeded(3, 7), seeded(3, 200_001):
        outputs = client.infer(loaded, {"x": x}, keep=keep).values()
        for got, wanted in zip(outputs, -x, strict=True):
            assert_array_equal(client.op("Identity", [got])[0][0], wanted)


@pytest.mark.parametrize("length", [5, 70_001])
@pytest.mark.parametrize("device", ["mapped", "hazards", "unstaged"])
def test_a_batch_mixes_resident_inputs_with_others_and_with_faults(device, length):
    count = 600 if length == 5 else 24
    flags = "--max-batch", str(count), "--batch-delay", "1s"
    with FaultyDaemon(*DEVICES[device], *flags) as daemon, connect(daemon) as client:
        tables = [seeded(length, seed=i) for i in range(count)]
        given = [
            client.op("Identity", [table], keep=True, priority="high")[0] if i % 5 == 2 else table
            for i, table in enumerate(tables)
        ]
        places = np.arange(length, dtype=np.int32)[::-1]
        calls = [client.submit_op("Gather", [x, places + (i == 3)]) for i, x in enumerate(given)]
        with pytest.raises(Error, match=str(length)):
            calls.pop(3).result()
        for call, table in zip(calls, tables[:3] + tables[4:], strict=True):
            assert_array_equal(call.result()[0], table[::-1])
        assert calls[0].report["batch_size"] > 5


def test_the_next_batch_is_sent_while_one_is_in_flight():
    x = seeded(100)
    with FaultyDaemon("async") as daemon, connect(daemon) as client:
        for op in "Neg", "Abs":
            client.op(op, [x])
        before = client.stats()["dispatches"]
        daemon.order("hold-fences")
        calls = [client.submit_op(op, [x]) for op in ("Neg", "Abs")]
        await_stat(client, "dispatches", before + 2)
        assert client.stats()["in_flight"] == 2
        daemon.order("none")
        assert_array_equal([call.result()[0] for call in calls], [-x, abs(x)])


def test_a_request_can_end_while_its_slices_are_in_flight():
    x = seeded(100)
    with FaultyDaemon("async") as daemon, connect(daemon) as client:
        client.op("Neg", [x])
        daemon.order("hold-fences")
        with pytest.raises(Error) as refusal:
            client.op("Neg", [x + 1], timeout=0.2)
        assert refusal.value.code == "deadline_exceeded"
        call = client.submit_op("Neg", [x])
        daemon.order("none")
        assert_array_equal(call.result()[0], -x)


def test_a_fence_that_never_signals_is_a_hang_however_busy_the_host():
    daemon = FaultyDaemon("async", "--hang-timeout", "1s")
    with connect(daemon) as client, pytest.raises(Error) as refusal:
        client.op("Neg", [seeded(100)])
        daemon.order("hold-fences")
        while True:
            with pytest.raises(Error) as brief:
                client.op("Neg", [seeded(100)], timeout=0.05)
            if brief.value.code != "deadline_exceeded":
                raise brief.value
    assert refusal.value.code != "deadline_exceeded"
    assert "the GPU has hung" in daemon.last_words()


def test_all_of_a_plans_programs_compile_at_once_while_others_run():
    model = text_model("""g (float[5,9] x) => (float[5,9] a, float[5,9] b, float[5,9] c) {
        a = Sin(x)  b = Cosh(x)  c = Atan(x) }""")
    x = seeded(5, 9)
    with FaultyDaemon("async") as daemon, connect(daemon) as client, connect(daemon) as other:
        other.op("Neg", [x])
        before = client.stats()["programs_compiled"]
        daemon.order("hold-links")
        call = client.submit_infer(client.load(model.SerializeToString()), {"x": x})
        await_stat(other, "programs_compiled", before + 3)
        assert_array_equal(other.op("Neg", [x])[0], -x)
        assert other.stats()["in_flight"] == 1
        daemon.order("none")
        assert_allclose(call.result()["c"], np.arctan(x), rtol=1e-5)


@pytest.mark.parametrize("flags", [(), ("--baseline",)])
def test_a_profile_has_the_devices_time(flags):
    group_ns = 50_000
    with FaultyDaemon("async", *flags, group_ns=str(group_ns)) as daemon, connect(daemon) as client:
        call = client.submit_op("Neg", [seeded(1 << 19)], profile=True)
        call.result()
        (row,) = call.report["profile"]
        assert row["groups"] * row["group_size"] >= 1 << 12
        assert row["ns"] >= row["groups"] * group_ns
        if not flags:  # By timer queries, it is exact but for the launches.
            assert row["ns"] <= row["groups"] * group_ns * 1.05


def test_slices_follow_the_devices_time():
    """The same op goes in more launches on a slower device."""

    def launches(group_ns):
        with FaultyDaemon("async", group_ns=str(group_ns)) as daemon, connect(daemon) as client:
            (x,) = client.op("Identity", [seeded(1 << 20)], keep=True)
            for _ in range(4):
                before = client.stats()
                client.op("Neg", [x], keep=True)[0].free()
            after = client.stats()
        return [after[name] - before[name] for name in ("dispatches", "device_busy_ns")]

    assert launches(100)[0] == 1
    count, busy_ns = launches(100_000)
    assert count > 4
    assert 2e6 < busy_ns / count < 8e6


def long_chain(nodes, first="Neg", last="Neg"):
    ops = [first] + ["Neg"] * (nodes - 2) + [last]
    chain = [helper.make_node(op, [f"x{i}"], [f"x{i + 1}"]) for i, op in enumerate(ops)]
    return graph_model(chain, {"x0": seeded(100)}, [f"x{nodes}"], {}).SerializeToString()


def test_requests_share_a_plan_that_another_thread_makes():
    feeds = {"x0": seeded(100)}
    with Daemon() as daemon, connect(daemon) as first, connect(daemon) as second:
        models = {client: client.load(long_chain(5000)) for client in (first, second)}
        calls = [client.submit_infer(model, feeds) for client, model in [*models.items()] * 3]
        for call in calls:
            assert_array_equal(*call.result().values(), feeds["x0"])
        assert first.stats()["plans_built"] == 1


def test_large_plans_go_on_from_one_pause_at_once():
    with Daemon() as daemon, ExitStack() as stack:
        clients = [stack.enter_context(connect(daemon)) for _ in range(6)]
        models = [client.load(long_chain(5001, first="NonZero")) for client in clients]
        inputs = [np.float32(np.arange(100) <= count) for count in range(6)]
        calls = map(Client.submit_infer, clients, models, [{"x0": x} for x in inputs])
        for call, x in zip(list(calls), inputs, strict=True):
            assert_array_equal(*call.result().values(), np.nonzero(x))


def test_a_large_plan_can_fail_or_be_left_behind():
    feeds = {"x0": seeded(100)}
    with Daemon() as daemon, connect(daemon) as client:
        with pytest.raises(Error, match="Det"):
            client.infer(client.load(long_chain(5000, last="Det")), feeds)
        for nodes in range(20_000, 20_006):
            with connect(daemon) as quitter:
                quitter.submit_infer(quitter.load(long_chain(nodes)), feeds)
                quitter.ping()
        assert_array_equal(client.op("Neg", [feeds["x0"]])[0], -feeds["x0"])
