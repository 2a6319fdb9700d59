"""What tkd does when its driver drops work, runs out of memory, is slow, or is wrong."""

import contextlib
import ctypes
import itertools
import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx import numpy_helper

from faulty_daemon import FaultyDaemon
from oracle import Weight, node_model, onnx_runtime, seeded, text_model
from tkclient import Client, Error

MIB = 1 << 20
FAMILIES = ["llvmpipe", "amd", "mali"]


def network():
    """Has weights that the device packs, every kind of kernel, and a pause for NonZero."""
    model = text_model("""g (float[1,8,12,12] x) => (float[1,10] y, int64[2,?] where) {
        c = Conv<pads=[1,1,1,1]>(x, w)  r = Relu(c)  p = MaxPool<kernel_shape=[2,2]>(r)
        f = Flatten(p)  one = Constant<value_int=1>()  s = CumSum(f, one)  m = MatMul(s, v)
        y = Softmax(m)  positive = Relu(m)  where = NonZero(positive) }""")
    weights = {"w": seeded(24, 8, 3, 3), "v": seeded(24 * 121, 10) * 1e-6}
    model.graph.initializer.extend(numpy_helper.from_array(a, n) for n, a in weights.items())
    return model


def check(client, loaded, seed):
    """Each seed has its own answer, so one that is left over from another is wrong."""
    feeds = {"x": seeded(1, 8, 12, 12, seed=seed)}
    actual = client.infer(loaded, feeds).values()
    for got, wanted in zip(actual, onnx_runtime(network(), feeds), strict=True):
        assert_allclose(got, wanted, rtol=1e-3)


def connect(daemon):
    client = Client(daemon.socket, timeout=300, reconnect_for=0)
    client.ping()
    return client


def dispatches_of_first_run(client):
    for _ in range(2):  # The first round compiles.
        loaded = client.load(network().SerializeToString())
        before = client.stats()["dispatches"]
        check(client, loaded, 0)
        count = client.stats()["dispatches"] - before
        client.unload(loaded)
    return count


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("failure", ["drop", "cut"])
def test_each_lost_dispatch_fails_its_request_and_spoils_no_weight(family, failure):
    with FaultyDaemon("ordered", "--family", family) as daemon, connect(daemon) as client:
        count = dispatches_of_first_run(client)
        assert count >= 15
        for number in range(1, count + 1):
            loaded = client.load(network().SerializeToString())
            daemon.order(failure, number)
            with pytest.raises(Error, match="left work undone") as refusal:
                check(client, loaded, number)
            assert refusal.value.code == "unavailable"
            check(client, loaded, -number)
            client.unload(loaded)
        assert "warning: the device left work undone" in daemon.log()


@pytest.mark.parametrize("family", ["amd", "mali"])
def test_a_lost_copy_or_report_hands_out_no_old_memory(family):
    with FaultyDaemon("async", "--family", family) as daemon, connect(daemon) as client:
        kernels = dispatches_of_first_run(client)
        for number in itertools.count(1):
            loaded = client.load(network().SerializeToString())
            daemon.order("drop-any", number)
            try:
                check(client, loaded, number)
                break
            except Error as refusal:
                assert "left work undone" in str(refusal)
            check(client, loaded, -number)
            client.unload(loaded)
        assert number > kernels + 6


def test_a_loss_fails_its_whole_batch():
    flags = "--max-batch", "4", "--batch-delay", "2s"
    with FaultyDaemon("ordered", *flags) as daemon, connect(daemon) as client:
        for pending in [client.submit_op("Neg", [seeded(100)]) for _ in range(4)]:
            pending.result()
        daemon.order("cut", 1)
        for pending in [client.submit_op("Neg", [seeded(100)]) for _ in range(4)]:
            with pytest.raises(Error, match="left work undone"):
                pending.result()


def test_a_lost_result_is_not_kept():
    with FaultyDaemon("ordered") as daemon, connect(daemon) as client:
        client.op("Neg", [seeded(100)])
        daemon.order("drop", 1)
        with pytest.raises(Error, match="left work undone"):
            client.op("Neg", [seeded(100)], keep=True)
        assert client.stats()["resident_bytes"] == 0


def shared_memory():
    """The floats of all that this process shares with daemons."""
    spans = re.findall(r"^(\w+)-(\w+) rw-s .*/memfd:", Path("/proc/self/maps").read_text(), re.M)
    parts = [ctypes.string_at(int(a, 16), int(b, 16) - int(a, 16)) for a, b in spans]
    return np.frombuffer(b"".join(parts), np.float32)


@pytest.mark.parametrize("failure", ["drop", "starve-dispatch"])
def test_no_old_memory_is_left_where_outputs_are_written_in_place(failure, monkeypatch):
    retired = []  # A client that looks at its memory after an error.
    monkeypatch.setattr("tkclient._shared.Pool.retire", lambda _, segment: retired.append(segment))
    model = text_model("""g (float[65536,4] x) => (float[65536,4] y) {
        one = Constant<value_int=1>()  t = CumSum(x, one)  y = CumSum<reverse=1>(t, one) }""")
    secret, zeros = np.full((65536, 4), 12345, np.float32), np.zeros((65536, 4), np.float32)
    with FaultyDaemon("ordered", "--device", "llvmpipe") as daemon, connect(daemon) as client:
        loaded = client.load(model.SerializeToString())
        client.infer(loaded, {"x": zeros})
        client.infer(loaded, {"x": secret}, keep=True)
        daemon.order(failure, 1)
        with contextlib.suppress(Error):
            assert not client.infer(loaded, {"x": zeros})["y"].any()
        assert shared_memory().size > zeros.size
        assert not (shared_memory() == 12345 * 10).any()


def test_a_stopped_device_is_noticed_by_a_request_without_dispatches():
    daemon = FaultyDaemon("ordered")
    with connect(daemon) as client:
        (kept,) = client.op("Neg", [seeded(100)], keep=True)
        daemon.order("drop-all")
        with pytest.raises(Error):
            client.op("Identity", [kept], keep=True)
    assert "the GPU was lost" in daemon.last_words()


def test_a_device_that_stops_working_ends_the_daemon():
    daemon = FaultyDaemon("ordered")
    with connect(daemon) as client:
        daemon.order("drop-all")
        with pytest.raises(Error) as refusal:
            client.op("Neg", [seeded(100)])
    assert refusal.value.code == "unavailable"
    assert "the GPU was lost" in daemon.last_words()


def test_a_device_that_runs_nothing_is_not_served():
    log = FaultyDaemon("ordered", order="drop-all").last_words(3)
    assert "fails the self-test: no answer came: the device runs none of the work" in log
    assert "listening" not in log


@pytest.mark.parametrize(
    ("family", "victim", "op"),
    [
        ("amd", "// Folds terms over", "ReduceSum"),
        ("amd", "// scan.comp for lines", "cumsum"),
        ("amd", "in which a group stages", r"MatMul on \[40, 24\]"),
        ("amd", "take turns along the depth of each tile", r"MatMul on \[1, 320\]"),
        ("amd", "// A running fold", r"cumsum on \[9, 32\]"),
        ("amd", "in which each invocation loads", r"MatMul on \[6, 8\]"),
        ("mali", "// A running fold", "cumsum"),
        ("mali", "in which each invocation loads", r"MatMul on \[40, 24\]"),
    ],
)
def test_a_miscompiled_kernel_is_named_and_not_served(family, victim, op):
    log = FaultyDaemon("miscompile", "--family", family, victim=victim).last_words(3)
    assert re.search(rf"fails the self-test: element \d+ of {op}.* is -\d+, and should be \d+", log)
    assert "listening" not in log


def test_tuned_variants_that_fail_are_set_aside(tmp_path, monkeypatch):
    monkeypatch.setenv("CACHE_DIRECTORY", str(tmp_path))
    flags = "--family", "mali"
    with FaultyDaemon("none", *flags) as daemon, connect(daemon) as client:
        client.call("tune", {"matmul": "shared", "remember": True})
    victim = "in which a group stages"
    with FaultyDaemon("miscompile", *flags, victim=victim) as daemon, connect(daemon) as client:
        assert client.call("tune")["variants"]["matmul"] == "registers"
        assert "setting the tuned variants aside" in daemon.log()


def test_idle_models_give_way_when_the_driver_is_out_of_memory():
    x = seeded(1, MIB)
    models = [
        node_model("Add", [x, Weight(seeded(1, MIB, seed=seed))])[0] for seed in range(6)
    ]  # 4 MiB each, and 9 to work in.
    with FaultyDaemon("ordered", "--family", "amd") as daemon, connect(daemon) as client:
        daemon.order("memory", 20 * MIB)
        loaded = [client.load(model.SerializeToString()) for model in models]
        for seed in [*range(6), 0]:
            (y,) = client.infer(loaded[seed], {"x0": x}).values()
            assert_array_equal(y, x + seeded(1, MIB, seed=seed))
        with pytest.raises(Error, match="device is out of memory") as refusal:
            client.op("Neg", [seeded(3 * MIB)])
        assert refusal.value.code == "overloaded"
        assert_array_equal(client.op("Neg", [x])[0], -x)


@pytest.mark.parametrize("call", ["dispatch", "map", "buffer"])
def test_a_passing_lack_of_memory_is_ridden_out(call):
    with FaultyDaemon("ordered", "--family", "mali") as daemon, connect(daemon) as client:
        for number in range(1, dispatches_of_first_run(client) + 1):
            loaded = client.load(network().SerializeToString())
            daemon.order(f"starve-{call}", number)
            check(client, loaded, number)
            client.unload(loaded)


def test_a_shader_that_lacked_memory_is_compiled_again():
    with FaultyDaemon("ordered") as daemon, connect(daemon) as client:
        daemon.order("starve-link", 1)
        assert_array_equal(client.op("Abs", [-np.ones(8, np.float32)])[0], 1)


def test_a_lasting_lack_of_memory_is_an_error():
    with FaultyDaemon("ordered") as daemon, connect(daemon) as client:
        daemon.order("starve-dispatches")
        with pytest.raises(Error, match="out of memory"):
            client.op("Neg", [seeded(100)])
        daemon.order("none")
        assert_array_equal(client.op("Neg", [seeded(100)])[0], -seeded(100))


def test_a_failed_copy_is_made_again():
    with FaultyDaemon("ordered") as daemon, connect(daemon) as client:
        daemon.order("starve-copy", 1)
        model = text_model("g (float[9] x) => (float[9] y, float[9] z) { y = Neg(x) z = Abs(x) }")
        kept = client.infer(client.load(model.SerializeToString()), {"x": seeded(9)}, keep=True)
        assert_array_equal(client.op("Identity", [kept["y"]])[0], -seeded(9))
        assert_array_equal(client.op("Identity", [kept["z"]])[0], abs(seeded(9)))


def test_a_slow_compiler_is_not_a_hung_gpu():
    with FaultyDaemon("ordered", "--hang-timeout", "1s") as daemon, connect(daemon) as client:
        daemon.order("slow-link", 4)
        assert_array_equal(client.op("Abs", [-np.ones(8, np.float32)])[0], 1)


@pytest.mark.parametrize("family", FAMILIES)
def test_barriers_cover_batches_weights_pauses_and_residents(family):
    with FaultyDaemon("hazards", "--family", family) as daemon, connect(daemon) as client:
        loaded = client.load(network().SerializeToString())
        check(client, loaded, 0)
        (x,) = client.op("Neg", [seeded(1, 8, 12, 12)], keep=True)
        calls = [client.submit_infer(loaded, {"x": x}, keep=["y"]) for _ in range(8)]
        for first, second in itertools.pairwise([call.result() for call in calls]):
            assert_array_equal(first["where"], second["where"])


@pytest.mark.parametrize(
    ("bit", "use"), [("0x2000", "a (read|write)"), ("0x8", "a fetch"), ("0x200", "a map")]
)
def test_the_stand_in_sees_a_missing_barrier(bit, use):
    daemon = FaultyDaemon("hazards", "--family", "llvmpipe", ignores=bit)
    assert re.search(f"HAZARD: {use}", daemon.last_words())
