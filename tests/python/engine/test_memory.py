"""The daemon keeps within the machine's memory, and gives it back."""

import re
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from onnx import TensorProto, helper, numpy_helper

from oracle import text_model
from private_daemon import Daemon
from tkclient import Client, Error

MIB = 1 << 20
PATIENCE = 300  # seconds
ONE = np.ones(1, np.float32)


def connect(daemon):
    client = Client(daemon.socket, timeout=PATIENCE, reconnect_for=0)
    client.ping()
    return client


def figure(daemon, file, key):
    text = Path(f"/proc/{daemon.process.pid}/{file}").read_text()
    number, unit = re.search(rf"^{key}:\s+(\d+)( kB)?", text, re.MULTILINE).groups()
    return int(number) * (1024 if unit else 1)


def filled(mib, value, dtype=np.float32):
    return np.full(mib * MIB // np.dtype(dtype).itemsize, value, dtype)


def model_of(mib, value):
    """Its answer to ONE is `value`."""
    model = text_model("g (float[1] x) => (float[1] y) { p = Mul(x, w)  y = ReduceMax(p) }")
    model.graph.initializer.append(numpy_helper.from_array(filled(mib, value), "w"))
    return model.SerializeToString()


def expand(client, mib, dtype=np.float32):
    """A small request with a large reply."""
    wanted = filled(mib, 7, dtype)
    (y,) = client.op("Expand", [wanted[:1], np.array(wanted.shape)])
    assert_array_equal(y, wanted)


def load_and_run(client, number):
    model = client.load(model_of(12 + number % 4 * 16, number))
    try:
        assert client.infer(model, {"x": ONE})["y"] == number
    finally:
        if number % 3:
            client.unload(model)


def sum_up(client, number):
    x = filled(24 + number % 3 * 24, 1, np.int32)
    assert client.op("cumsum", [x])[0][-1] == x.size


def test_floods_get_answers_or_overloaded_within_the_memory():
    kinds = [load_and_run, sum_up, lambda client, _: expand(client, 96, np.int64)]

    def work(worker):
        outcomes = Counter()
        with connect(daemon) as client:
            for number in range(worker * 6, worker * 6 + 6):
                try:
                    kinds[worker % 3](client, number)
                    outcomes["answered"] += 1
                except Error as error:
                    outcomes[error.code] += 1
        return outcomes

    with Daemon("--memory", "1G") as daemon, ThreadPoolExecutor(12) as pool:
        outcomes = sum(pool.map(work, range(12)), Counter())
        peak = figure(daemon, "status", "VmHWM")
        print(f"{dict(outcomes)}; at most {peak // MIB} MiB resident")
        assert set(outcomes) == {"answered", "overloaded"}
        assert peak < 1024 * MIB


def test_one_client_can_use_much_of_a_small_machine():
    with Daemon("--memory", "1G") as daemon, connect(daemon) as client:
        limits = client.info()["limits"]
        assert limits["pool_bytes"] + limits["device_bytes"] == 768 * MIB
        model = client.load(model_of(128, 3))
        assert client.infer(model, {"x": ONE})["y"] == 3
        client.unload(model)
        expand(client, 160)


def test_models_leave_room_for_requests():
    with Daemon("--memory", "256M") as daemon, connect(daemon) as client:
        with pytest.raises(Error, match="--memory") as refusal:
            for number in range(100):
                client.load(model_of(1, number), name=f"m{number}")
        assert refusal.value.code == "overloaded"
        expand(client, 4)


def test_a_flag_takes_its_budget_out_of_the_pool():
    flags = "--memory", "1G", "--model-memory", "128M", "--device-memory", "256M"
    with Daemon(*flags) as daemon, connect(daemon) as client:
        assert client.info()["limits"]["pool_bytes"] == (768 - 128 - 256) * MIB
    flags = "--memory", "256M", "--model-memory", "1G", "--request-memory", "1G"
    with Daemon(*flags) as daemon, connect(daemon) as client:
        assert client.infer(client.load(model_of(40, 3)), {"x": ONE})["y"] == 3


def test_what_would_swell_past_the_memory_is_refused_before_it_does():
    sparse = text_model("g (float[1] x) => (float[N] y) { y = Mul(x, w) }")
    values, indices = numpy_helper.from_array(ONE, "w"), numpy_helper.from_array(np.array([0]))
    sparse.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [50 * MIB]))
    dense = text_model("g (float[1] x) => (float[1] y) { y = Neg(x) }")
    dense.graph.initializer.extend(TensorProto(name=f"{i}", data_type=1) for i in range(300000))
    with Daemon("--memory", "256M", "--device-memory", "1G") as daemon, connect(daemon) as client:
        before = figure(daemon, "status", "VmHWM")
        for model in sparse, dense:
            with pytest.raises(Error, match=r"-memory|out of memory"):
                client.load(model.SerializeToString())
        with pytest.raises(Error, match="--request-memory") as refusal:
            client.op("ConstantOfShape", [np.array([10 * MIB])])
        assert refusal.value.code == "too_large"
        assert figure(daemon, "status", "VmHWM") < before + 128 * MIB


def test_a_refused_load_writes_no_weights():
    with Daemon("--model-memory", "60M") as daemon, connect(daemon) as client:
        start = figure(daemon, "io", "wchar")
        client.load(model_of(20, 1))
        accepted = figure(daemon, "io", "wchar")
        with pytest.raises(Error, match="--model-memory"):
            client.load(model_of(20, 2))
        assert accepted - start >= 20 * MIB
        assert figure(daemon, "io", "wchar") - accepted < MIB


def await_return(daemon, start, meanwhile=lambda: None, allowed=64 * MIB):
    began = time.monotonic()
    while (size := figure(daemon, "status", "VmRSS")) > start + allowed:
        assert time.monotonic() < began + 30, f"{(size - start) // MIB} MiB are still held"
        meanwhile()
        time.sleep(0.1)


@pytest.mark.parametrize("family", ["llvmpipe", "amd"])
def test_memory_comes_back_when_the_clients_have_left(family):
    def work(worker):
        with connect(daemon) as client:
            for number in range(worker * 4, worker * 4 + 4):
                load_and_run(client, number)
            sum_up(client, worker)

    with Daemon("--family", family) as daemon, ThreadPoolExecutor(4) as pool:
        connect(daemon).close()
        start = figure(daemon, "status", "VmRSS")
        list(pool.map(work, range(4)))
        with connect(daemon) as client:
            expand(client, 128)
        await_return(daemon, start)


def test_memory_comes_back_while_small_requests_go_on(own_daemon):
    with connect(own_daemon) as client:
        start = figure(own_daemon, "status", "VmRSS")
        with connect(own_daemon) as other:
            sum_up(other, 2)
        await_return(own_daemon, start, lambda: client.op("Neg", [ONE]))


def test_no_thread_s_heap_keeps_what_middling_replies_took(own_daemon):
    with connect(own_daemon) as client:
        start = figure(own_daemon, "status", "VmRSS")
        for mib in (31, 31, 20, 22, 24):  # Sent in the message, so the daemon allocates them.
            fill = {"dtype": "float32", "shape": [1], "data": [7]}
            size = {"dtype": "int64", "shape": [1], "data": [mib * MIB // 4]}
            client.call("op", {"op": "Expand", "inputs": [fill, size]})
    await_return(own_daemon, start, allowed=24 * MIB)


def test_nor_what_the_workers_read_models_into(own_daemon):
    def work(worker):
        model = text_model("g (float[1] x) => (float[1] y) { y = Neg(x) }")
        weight = np.full(200, worker, np.float32)
        model.graph.initializer.extend(
            numpy_helper.from_array(weight, f"w{i}") for i in range(15000)
        )
        with connect(own_daemon) as client:
            client.load(model_of(12, worker))
            client.load(model.SerializeToString())

    connect(own_daemon).close()
    start = figure(own_daemon, "status", "VmRSS")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(8)))
    await_return(own_daemon, start, allowed=24 * MIB)
