"""Finding the daemon, losing it, and forking."""

import multiprocessing
import os
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import msgpack
import pytest
from numpy.testing import assert_array_equal

from oracle import floats, seeded
from private_daemon import Daemon
from test_client import LARGE, NEGATE, refusal
from tkclient import Client, Error, InferenceSession


@contextmanager
def frozen(daemon):
    daemon.process.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, daemon.process.pid, os.WSTOPPED)
    try:
        yield
    finally:
        daemon.process.send_signal(signal.SIGCONT)


@pytest.fixture
def listener(tmp_path):
    """A socket on which the test itself plays the daemon."""
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(tmp_path / "socket"))
        listener.listen()
        yield listener


def test_the_socket_is_the_argument_then_the_variable_then_the_users(daemon, monkeypatch, tmp_path):
    (tmp_path / "tkd").mkdir()
    users, chosen = tmp_path / "tkd/tkd.sock", tmp_path / "chosen"
    for link in (users, chosen):
        link.symlink_to(daemon.socket)
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(tmp_path))
    monkeypatch.setenv("TKD_SOCKET", str(chosen))
    assert Client(daemon.socket).socket == daemon.socket
    assert Client().socket == str(chosen)
    monkeypatch.setenv("TKD_SOCKET", "")
    assert Client().socket == str(users)


@pytest.mark.parametrize("name", ["absent", "long" * 40], ids=["absent", "too long"])
def test_no_daemon_is_not_an_oserror(tmp_path, name):
    with refusal("unavailable", f"cannot reach tkd at .*{name}") as raised:
        InferenceSession(NEGATE, socket=tmp_path / name)
    assert not isinstance(raised.value, OSError)


@pytest.mark.parametrize(
    ("for_client", "for_call", "sent"),
    [(None, {}, "low"), ("normal", {}, "normal"), ("normal", {"priority": "high"}, "high")],
)
def test_priority_defaults_to_the_variable(listener, monkeypatch, for_client, for_call, sent):
    monkeypatch.setenv("TKD_PRIORITY", "Low")
    with (
        Client(listener.getsockname(), priority=for_client) as client,
        listener.accept()[0] as peer,
    ):
        client.submit_op("Neg", [[1.0]], **for_call)
        assert msgpack.unpackb(peer.recv(4096))[3][0]["priority"] == sent


def test_a_mistyped_priority_names_its_origin(daemon, monkeypatch):
    monkeypatch.setenv("TKD_PRIORITY", "urgent")
    with refusal("invalid_argument", "TKD_PRIORITY .* 'urgent'"):
        Client(daemon.socket)


@pytest.mark.parametrize(
    "reply",
    [
        b"\xc1",
        msgpack.packb(7),
        msgpack.packb([1, 99, None, {}]),
        msgpack.packb([1, 0, "error", None]),
        msgpack.packb([1, 0, None, None]),
        msgpack.packb([1, 0, None, {"outputs": [{"dtype": "int8", "shape": [9], "data": b""}]}]),
    ],
)
def test_a_garbled_reply_is_an_error(listener, reply):
    with Client(listener.getsockname()) as client, listener.accept()[0] as peer:
        request = client.submit_op("Neg", [[1.0]])
        peer.sendall(reply)
        with pytest.raises(Error, match="bad reply"):
            request.result(timeout=60)


def test_a_closed_client_stays_closed(daemon):
    with Client(daemon.socket) as client:
        pass
    with refusal("unavailable", "closed"):
        client.ping()


def test_a_session_loads_its_model_into_a_new_daemon(own_daemon, tmp_path):
    (tmp_path / "model.onnx").write_bytes(NEGATE)
    sources = NEGATE, tmp_path / "model.onnx"
    sessions = [InferenceSession(source, socket=own_daemon.socket) for source in sources]
    x = seeded(LARGE)
    for _ in range(2):
        for session in sessions:
            assert_array_equal(session.run(["y"], {"x": x})[0], -x)
        own_daemon.restart()


@pytest.mark.parametrize("change", [os.remove, lambda path: path.write_bytes(b"other")])
def test_a_session_never_loads_a_different_file(own_daemon, tmp_path, change):
    path = tmp_path / "model.onnx"
    path.write_bytes(NEGATE)
    session = InferenceSession(path, socket=own_daemon.socket)
    change(path)
    own_daemon.restart()
    with refusal("unavailable", "again: .*model.onnx"):
        session.run(None, {"x": [1]})


def test_calls_begun_during_a_restart_succeed_and_load_once(own_daemon):
    client = Client(own_daemon.socket, reconnect_for=60)
    model = client.load(NEGATE)
    own_daemon.kill()
    with ThreadPoolExecutor(4) as pool:
        answers = pool.map(lambda x: client.infer(model, {"x": [x]})["y"].item(), range(4))
        own_daemon.start()
        assert list(answers) == [0, -1, -2, -3]
    assert len(client.models()) == 1


def test_a_call_that_a_stopping_daemon_turns_away_goes_to_the_next(listener):
    client = Client(listener.getsockname(), timeout=60)
    with listener.accept()[0] as stopping, ThreadPoolExecutor(1) as pool:
        stopping.shutdown(socket.SHUT_RD)
        answer = pool.submit(client.call, "ping")
        listener.settimeout(60)
        with listener.accept()[0] as successor:
            _, request, method, _ = msgpack.unpackb(successor.recv(1024))
            successor.sendall(msgpack.packb([1, request, None, {"method": method}]))
            assert answer.result() == {"method": "ping"}


def test_a_draining_daemon_finishes_a_call_and_its_successor_takes_the_next():
    with Daemon("--batch-delay", "300ms") as daemon:
        client = Client(daemon.socket, reconnect_for=60)
        model, x = client.load(NEGATE), seeded(LARGE)
        accepted = client.submit_infer(model, {"x": x})
        daemon.process.terminate()
        assert_array_equal(accepted.result(60)["y"], -x)
        with ThreadPoolExecutor(1) as pool:
            later = pool.submit(client.infer, model, {"x": -x})
            assert daemon.process.wait(60) == 0
            daemon.start()
            assert_array_equal(later.result()["y"], x)


def test_work_in_flight_fails_and_is_not_sent_again(own_daemon):
    client = Client(own_daemon.socket)
    (kept,) = client.op("Neg", [floats(1)], keep=True)
    with frozen(own_daemon):
        request = client.submit_op("Neg", [floats(1)])
        own_daemon.restart()
    with refusal("unavailable"):
        request.result()
    with refusal("not_found", "lost"):
        client.op("Neg", [kept])
    stats = client.stats()
    assert stats["requests"] == stats["in_flight"] == 0


def test_a_daemon_that_stays_away_is_unavailable(own_daemon):
    client = Client(own_daemon.socket, reconnect_for=0.1)
    own_daemon.kill()
    with refusal("unavailable", "cannot reach"):
        client.ping()
    own_daemon.start()
    assert client.op("Neg", [[1.0]])[0] == -1


def test_a_frozen_daemon_cannot_hold_a_client_with_a_timeout(own_daemon):
    client = Client(own_daemon.socket, timeout=0.2)
    with frozen(own_daemon):
        with refusal("deadline_exceeded"):
            client.op("Neg", [floats(1)])
        with refusal("unavailable"):
            client.load(bytes(8 << 20))
    assert client.op("Neg", [[1.0]], timeout=None)[0] == -1


def test_a_session_works_on_both_sides_of_a_fork(daemon):
    session = InferenceSession(NEGATE, socket=daemon.socket)
    stop = threading.Event()

    def negate(seed, times=10):
        x = seeded(LARGE, seed=seed)
        for _ in range(times):
            assert_array_equal(session.run(["y"], {"x": x})[0], -x)

    def keep_busy():
        while not stop.is_set():
            negate(0, times=1)

    negate(0)
    fork = multiprocessing.get_context("fork")
    children = [fork.Process(target=negate, args=(seed,), daemon=True) for seed in range(1, 5)]
    with ThreadPoolExecutor() as pool:
        parent = pool.submit(keep_busy)
        for child in children:
            child.start()
        for child in children:
            child.join(120)
        stop.set()
        parent.result()
    assert [child.exitcode for child in children] == [0] * 4


def test_a_child_leaves_the_parents_connection_alone(client):
    (kept,) = client.op("Neg", [floats(1)], keep=True)

    def tidy_up():
        kept.free()
        client.close()

    child = multiprocessing.get_context("fork").Process(target=tidy_up)
    child.start()
    child.join()
    assert child.exitcode == 0
    assert kept.numpy() == -1


def test_a_fork_leaves_another_threads_client_connected(daemon):
    local = threading.local()

    def connect():
        local.client = Client(daemon.socket)
        return local.client.op("Neg", [floats(1)], keep=True)[0]

    with ThreadPoolExecutor(1) as pool:
        kept = pool.submit(connect).result()
        child = multiprocessing.get_context("fork").Process()
        child.start()
        child.join()
        assert kept.numpy() == -1
