"""tkclient.Client against a daemon that stays up."""

import gc
import pickle
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from oracle import floats, seeded, text_model
from private_daemon import Daemon
from tkclient import Client, Error, Port, Resident

NEGATE = text_model("g (float[N] x) => (float[N] y, float[N] z) { y = Neg(x) z = Add(x, x) }")
NEGATE = NEGATE.SerializeToString()
DTYPES = ["bool", "float16", "float32", "float64"]
DTYPES += [f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)]
LARGE = 1 << 18  # elements


def own_stats(client):
    return next(entry for entry in client.stats()["clients"] if entry["self"])


def refusal(code, match=None):
    return pytest.raises(Error, match=match, check=lambda error: error.code == code)


def submit_long_job(client, **options):
    """Two teraflops: long enough on any device to be stopped before it ends."""
    steps = " ".join(f"x{step + 1} = MatMul(x{step}, x0)" for step in range(1000))
    graph = f"g (float[1024, 1024] x0) => (float[1024, 1024] x1000) {{ {steps} }}"
    model = client.load(text_model(graph).SerializeToString())
    return client.submit_infer(model, {"x0": np.eye(1024, dtype=np.float32)}, **options)


def test_info_lists_the_ops(client):
    info = client.info()
    assert info["protocol"] == 1
    assert {"cumsum", "MatMul"} <= set(info["ops"])


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", [(), (0, 3), (2, 3), (LARGE,)], ids=str)
def test_tensors_come_back_unchanged(client, dtype, shape):
    x = seeded(*shape, dtype=np.int8, low=-100, high=100).astype(dtype)
    x = x % 100 if x.dtype.kind == "u" else x
    (y,) = client.op("Identity", [x])
    assert_array_equal(y, x, strict=True)
    assert y.flags.writeable


@pytest.mark.parametrize("side", [4, 512])
@pytest.mark.parametrize(
    "arrange",
    [np.asfortranarray, lambda x: x[::-2, 1:], lambda x: x.astype(">f4"), lambda x: x[:, 0]],
    ids=["fortran", "strided", "big-endian", "column"],
)
def test_any_memory_layout_will_do(client, arrange, side):
    x = arrange(seeded(side, side))
    assert_array_equal(client.op("Neg", [x])[0], -x)


def test_lists_become_float32_or_int64(client):
    assert_array_equal(client.op("Neg", [[1, 2.5]])[0], floats(-1, -2.5), strict=True)
    assert_array_equal(client.op("Neg", [[1, 2]])[0], np.array([-1, -2]), strict=True)


def test_attributes_may_be_numpy_values(client):
    (sums,) = client.op("cumsum", [[[1.0, 2], [3, 4]]], {"axis": np.int64(1)})
    assert_array_equal(sums, [[1, 3], [3, 7]])
    (filled,) = client.op("ConstantOfShape", [[2]], {"value": floats(7)})
    assert_array_equal(filled, floats(7, 7), strict=True)


def test_opset_and_output_count_reach_the_daemon(client):
    parts = client.op("Split", [[1.0, 2, 3]], {"split": [1, 2]}, opset=11, num_outputs=2)
    assert [part.tolist() for part in parts] == [[1], [2, 3]]


@pytest.mark.parametrize(
    ("value", "code", "match"),
    [
        (np.array([1j]), "unsupported", "input 0: .* complex128"),
        (["one"], "invalid_argument", "input 0: expected numbers"),
        ([[1], [2, 3]], "invalid_argument", "input 0: .*inhomogeneous"),
    ],
)
def test_what_is_no_tensor_is_refused(client, value, code, match):
    with refusal(code, match):
        client.op("Neg", [value])


def test_slips_are_refused_and_the_connection_goes_on(client):
    with refusal("invalid_argument", "axes"):
        client.op("cumsum", [[1.0]], {"axes": 0})
    with refusal("invalid_argument", "priorty"):
        client.op("Neg", [[1.0]], priorty="high")
    with refusal("invalid_argument", "cannot send"):
        client.op("Neg", [[1.0]], {"axis": object()})
    assert client.op("Neg", [[1.0]])[0] == -1


def test_an_error_can_cross_to_another_process():
    copy = pickle.loads(pickle.dumps(Error("not_found", "no such model")))
    assert (copy.code, copy.message) == ("not_found", "no such model")


def test_a_private_model_is_one_clients(client, daemon):
    model = client.load(NEGATE)
    assert model.inputs == [Port("x", np.dtype(np.float32), ["N"])]
    assert client.infer(model, {"x": [3]}, ["z"]) == {"z": 6}
    with Client(daemon.socket) as other, refusal("not_found"):
        other.infer(model.name, {"x": floats(1)})
    client.unload(model)
    with refusal("not_found"):
        client.infer(model, {"x": floats(1)})


def test_a_named_model_outlives_its_loader(client, daemon):
    with Client(daemon.socket) as loader:
        loader.load(NEGATE, "negate")
    assert client.infer(client.models()["negate"], {"x": [3]}) == {"y": -3, "z": 6}
    client.unload("negate")
    assert "negate" not in client.models()


def test_reload_finds_new_files(tmp_path):
    with Daemon("--models", str(tmp_path)) as daemon, Client(daemon.socket) as client:
        assert client.models() == {}  # the first reading of the folder is over
        (tmp_path / "negate.onnx").write_bytes(NEGATE)
        assert client.reload()["loaded"] == ["negate"]
        assert client.infer("negate", {"x": [3.0]})["y"] == -3


def test_only_large_tensors_use_shared_memory_and_they_reuse_it(client):
    client.op("Neg", [seeded(100)])
    assert own_stats(client)["shm_bytes"] == 0
    inputs = [seeded(LARGE, seed=seed) for seed in range(5)]
    outputs = [client.op("Neg", [inputs[0]])[0]]
    shared = own_stats(client)["shm_bytes"]
    assert shared >= 2 * inputs[0].nbytes
    outputs += [client.op("Neg", [x])[0] for x in inputs[1:]]
    assert own_stats(client)["shm_bytes"] == shared
    assert_array_equal(outputs, np.negative(inputs))


def test_large_outputs_of_small_inputs_use_shared_memory_once_seen(client):
    for side in (500, 501, 2000):  # the last outgrows the room, and comes inline
        column, row = seeded(side, 1), seeded(1, side)
        assert_array_equal(client.op("Add", [column, row])[0], column + row)
    assert own_stats(client)["shm_bytes"] >= 501 * 501 * 4


def test_failed_and_growing_requests_do_not_hoard_shared_memory(client):
    for size in (LARGE, 2 * LARGE, 4 * LARGE):
        x = seeded(size)
        for _ in range(5):
            with refusal("invalid_argument"):
                client.op("Add", [x, seeded(3)])
    assert x.nbytes < own_stats(client)["shm_bytes"] <= 4 * x.nbytes


@pytest.mark.parametrize(("count", "size"), [(3000, 1), (80, LARGE)])
def test_pipelined_requests_get_their_own_answers(client, count, size):
    x = np.zeros(size, np.float32)
    requests = []
    for number in range(count):
        x[:] = number
        requests.append(client.submit_op("Neg", [x]))
    for number, request in enumerate(requests):
        assert (request.result()[0] == -number).all()


def test_threads_share_a_client(client):
    def negate(number):
        x = seeded(LARGE if number % 3 == 0 else 5, seed=number)
        assert_array_equal(client.op("Neg", [x])[0], -x)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(negate, range(200)))


def test_a_report_has_timings_and_the_profile(client):
    request = client.submit_op("MatMul", [seeded(8, 8), seeded(8, 8)], profile=True)
    request.result()
    assert request.report["batch_size"] == 1
    assert sum(row["flops"] for row in request.report["profile"]) > 0
    assert all(row["groups"] > 0 and row["group_size"] > 0 for row in request.report["profile"])


def test_cancel_and_timeouts_end_a_request(client):
    request = submit_long_job(client)
    request.cancel()
    with refusal("cancelled"):
        request.result()
    with refusal("deadline_exceeded"):
        submit_long_job(client, timeout=0.05).result()
    request = submit_long_job(client)
    with refusal("deadline_exceeded"):
        request.result(timeout=0.05)
    with refusal("cancelled"):
        request.result()
    x = seeded(1024, 1024)
    assert_array_equal(client.op("Neg", [x])[0], -x)


def test_memory_that_a_cancelled_request_may_still_write_is_given_up(client):
    request = submit_long_job(client)
    assert own_stats(client)["shm_bytes"] > 0
    request.cancel()
    with refusal("cancelled"):
        request.result()
    deadline = time.monotonic() + 60
    while own_stats(client)["shm_bytes"] > 0:
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_resident_tensors_chain_requests(client):
    model = client.load(NEGATE)
    (state,) = client.op("Neg", [floats(1, 2)], keep=True)
    for _ in range(3):
        outputs = client.infer(model, {"x": state}, keep=["z"])
        state = outputs["z"]
    assert isinstance(state, Resident)
    assert (state.dtype, state.shape) == (np.float32, (2,))
    assert_array_equal(outputs["y"], [4, 8])
    assert_array_equal(state.numpy(), floats(-8, -16), strict=True)


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.uint8, np.int64, np.bool_])
def test_a_part_of_an_input_can_be_kept(client, dtype):
    x, rows = seeded(9, 50, dtype=dtype), "g (T[9, 50] x) => (T[6, 50] y, T[50, 9] z)"
    body = """<int64[1] from = {3}, int64[1] to = {9}> {
        y = Slice(x, from, to) z = Transpose(x) }"""
    name = "float" if dtype is np.float32 else np.dtype(dtype).name
    model = client.load(text_model(rows.replace("T", name) + body).SerializeToString())
    (resident,) = client.op("Identity", [x], keep=True)
    for source in (x, resident):
        kept = client.infer(model, {"x": source}, keep=True)
        assert_array_equal(kept["y"].numpy(), x[3:], strict=True)
        assert_array_equal(kept["z"].numpy(), x.T, strict=True)


def test_resident_tensors_are_freed_on_request_or_when_dropped(client):
    (first,) = client.op("Neg", [seeded(1000)], keep=True)
    each = own_stats(client)["resident_bytes"]
    (second,) = client.op("Neg", [first], keep=[0])
    first.free()
    first.free()
    assert own_stats(client)["resident_bytes"] == each > 0
    with refusal("not_found", "freed"):
        first.numpy()
    del second
    gc.collect()
    assert own_stats(client)["resident_bytes"] == 0


def test_a_resident_tensor_is_not_mistaken_for_another_clients(client, daemon):
    (ours,) = client.op("Neg", [floats(1)], keep=True)
    with Client(daemon.socket) as other:
        (_theirs,) = other.op("Neg", [floats(2)], keep=True)
        with refusal("not_found", "another client"):
            other.op("Neg", [ours])
