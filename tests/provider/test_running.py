"""A session on the provider, among threads, forks, restarts and bound tensors."""

import gc
import multiprocessing
import os
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from numpy.testing import assert_allclose

from oracle import floats, seeded
from private_daemon import DEFAULT_BUILD, Daemon
from small_models import DENSE, ENDLESS, dense, model, on_tkd
from tkclient import provider

FOR_EVER = {"x": floats(1), "turns": np.array(2**40)}


def check(session, rows=3, seed=0):
    x = seeded(rows, 256, seed=seed)
    assert_allclose(session.run(None, {"x": x})[0], dense(x), atol=1e-5)


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def step(session, value):
    binding = session.io_binding()
    binding.bind_ortvalue_input("x", value)
    binding.bind_output("y", "npu")
    session.run_with_iobinding(binding)
    return binding.get_outputs()[0], binding


def steps(session, x, count):
    value = onnxruntime.OrtValue.ortvalue_from_numpy(x)
    for _ in range(count):
        (value, binding), x = step(session, value), dense(x)
    return value, binding, x


def test_large_tensors_go_through_shared_memory(daemon, client):
    session = on_tkd(DENSE, daemon)
    for seed in range(3):
        check(session, 512, seed)
    assert client.stats()["shm_bytes"] > 0


def test_threads_share_a_session(daemon):
    session = on_tkd(DENSE, daemon)
    with ThreadPoolExecutor(6) as threads:
        list(threads.map(lambda n: check(session, 3 + n % 2 * 509, n), range(120)))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_runs_beside_its_parent(daemon):
    session = on_tkd(DENSE, daemon)

    def work(first):
        for seed in range(first, first + 20):
            check(session, 512, seed)

    work(0)
    with ThreadPoolExecutor(1) as thread:
        here = thread.submit(work, 0)
        child = multiprocessing.get_context("fork").Process(target=work, args=[100])
        child.start()
        child.join()
        here.result()
    assert child.exitcode == 0


def test_a_restarted_daemon_gets_each_part_again(own_daemon):
    graph = """g (float[1] x) => (float[1] y) {
        a = Neg(x) s = ai.onnx.ml.Scaler<offset = [1.0], scale = [3.0]>(a) y = Mul(s, s) }"""
    split, session = on_tkd(model(graph), own_daemon), on_tkd(DENSE, own_daemon)
    own_daemon.kill()
    with pytest.raises(Exception, match=r"tkd: unavailable: .*socket"):
        check(session)
    for _ in range(2):
        own_daemon.restart()
        check(session)
        assert split.run(None, {"x": floats(2)}) == [81]


def test_terminate_stops_the_work(daemon, client):
    session, options = on_tkd(ENDLESS, daemon), onnxruntime.RunOptions()

    def terminate():
        eventually(lambda: client.stats()["in_flight"])
        options.terminate = True

    threading.Thread(target=terminate).start()
    with pytest.raises(Exception, match="tkd: cancelled"):
        session.run(None, FOR_EVER, options)
    assert client.stats()["in_flight"] == 0
    assert session.run(None, FOR_EVER | {"turns": np.array(3)}) == [-1]


def test_a_timeout_ends_a_run(daemon):
    with pytest.raises(Exception, match="tkd: deadline_exceeded"):
        on_tkd(ENDLESS, daemon, timeout=0.05, priority="low").run(None, FOR_EVER)


@pytest.mark.parametrize("setting", ["priority=urgent", "timeout=-1", "timeout=", "sokcet=x"])
def test_a_wrong_option_is_named(daemon, setting):
    key, value = setting.split("=")
    with pytest.raises(Exception, match=f'the option {key}="{value}" must be'):
        on_tkd(DENSE, daemon, **{key: value})


def test_without_a_daemon_no_session_is_made(daemon, tmp_path):
    with pytest.raises(Exception, match=f"tkd: unavailable: .*{tmp_path}"):
        on_tkd(DENSE, daemon, socket=tmp_path / "absent")


def test_bound_tensors_stay_on_the_device(daemon, client):
    session, before = on_tkd(DENSE, daemon), client.stats()["requests"]
    value, binding, expected = steps(session, seeded(3, 256), 5)
    assert client.stats()["requests"] == before + 5
    assert client.stats()["resident_bytes"] >= expected.nbytes
    assert_allclose(binding.copy_outputs_to_cpu()[0], expected, atol=1e-4)
    del session, value, binding
    gc.collect()
    eventually(lambda: not client.stats()["resident_bytes"] and not client.stats()["models"])


def test_a_bound_tensor_serves_another_session_and_another_shape(daemon):
    first, second = on_tkd(DENSE, daemon), on_tkd(DENSE, daemon)
    value, _, x = steps(first, seeded(3, 256), 3)
    assert_allclose(step(second, value)[1].copy_outputs_to_cpu()[0], dense(x), atol=1e-4)

    value, binding, x = steps(first, seeded(3, 256), 3)
    binding = first.io_binding()
    binding.bind_input("x", "npu", 0, np.float32, [2, 256], value.data_ptr() + x[0].nbytes)
    binding.bind_output("y")
    first.run_with_iobinding(binding)
    assert_allclose(binding.copy_outputs_to_cpu()[0], dense(x[1:]), atol=1e-4)


def test_a_tensor_that_a_restart_has_lost_is_an_error(own_daemon):
    session = on_tkd(DENSE, own_daemon)
    value, _binding, _ = steps(session, seeded(3, 256), 3)
    own_daemon.restart()
    with pytest.raises(Exception, match="lost connection"):
        step(session, value)
    binding = session.io_binding()
    binding.bind_input("x", "npu", 0, np.float32, [2, 256], value.data_ptr())
    binding.bind_output("y")
    for _ in range(2):
        with pytest.raises(Exception, match="lost connection"):
            session.run_with_iobinding(binding)
    check(session)


def test_outputs_that_the_daemon_cannot_keep_come_back():
    with Daemon("--resident-memory", "1M") as daemon:
        _, binding, expected = steps(on_tkd(DENSE, daemon), seeded(1100, 256), 4)
        assert_allclose(binding.copy_outputs_to_cpu()[0], expected, atol=1e-4)


def test_a_c_program(daemon, client, tmp_path):
    sanitized = os.environ.get("TKD_TEST_SANITIZED")
    build, count = (Path(sanitized), 1000) if sanitized else (DEFAULT_BUILD, 20)
    (path := tmp_path / "shift.onnx").write_bytes(
        model(
            "g (float[256] x) => (float[256] y) { y = MatMul(x, w) }",
            w=np.roll(np.eye(256, dtype=np.float32), 1, axis=1),
        )
    )
    runtime = next(Path(onnxruntime.__file__).parent.glob("capi/libonnxruntime.so.*"))
    command = [build / "tests/sessions", runtime, build / provider.LIBRARY, path, str(count)]
    before = client.stats()["requests"]
    subprocess.run(command, env=os.environ | {"TKD_SOCKET": daemon.socket}, check=True)
    assert client.stats()["requests"] == before + 4 * count  # three runs, and fetching the last
