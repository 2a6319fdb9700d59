"""Large external data goes as descriptors, of which the daemon trusts none."""

import os
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import numpy as np
import pytest
from onnx import helper

from oracle import graph_model, seeded
from private_daemon import DEFAULT_BUILD, Daemon
from test_external_data import external
from tkclient import Client, Error

WEIGHT = seeded(1 << 19)
X = {"x": np.float32([1])}


@pytest.fixture
def path(tmp_path):
    """y = x + w, where w is 2 MiB in w.bin. The input's shape is free, so plans can differ."""
    model = graph_model([helper.make_node("Add", ["x", "w"], ["y"])], X, ["y"])
    model.graph.input[0].type.tensor_type.ClearField("shape")
    model.graph.initializer.append(external(tmp_path, "w.bin", WEIGHT, "w"))
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    return tmp_path / "model.onnx"


def register(client, descriptor, file=1):
    client._open().connection.call("file.register", {"file": file}, descriptor)


def load_registered(client, path):
    return client.call("model.load", {"data": path.read_bytes(), "files": {"w.bin": {"file": 1}}})


def open_files(daemon):
    return len(os.listdir(f"/proc/{daemon.process.pid}/fd"))


def test_both_clients_load_more_than_a_message_holds(path):
    with Daemon("--max-message", "1M") as daemon, Client(daemon.socket) as client:
        client.ping()
        before = open_files(daemon)
        model = client.load(path)
        client.ping()
        assert open_files(daemon) == before
        tkctl = [DEFAULT_BUILD / "tkctl", "--socket", daemon.socket, "load", path]
        subprocess.run(tkctl, check=True, timeout=60, stdout=subprocess.DEVNULL)
        for loaded in (model, "model"):
            np.testing.assert_array_equal(client.infer(loaded, X)["y"], WEIGHT + 1)


@pytest.mark.parametrize("contents", [b"", bytes(WEIGHT.nbytes)], ids=["truncated", "rewritten"])
def test_a_file_that_changes_later_changes_no_model(daemon, client, path, contents):
    mine = client.load(path)
    with Client(daemon.socket) as other:
        theirs = other.load(path.read_bytes(), files={"w.bin": WEIGHT.tobytes()})
        path.with_name("w.bin").write_bytes(contents)
        np.testing.assert_array_equal(other.infer(theirs, X)["y"], WEIGHT + 1)
    np.testing.assert_array_equal(client.infer(mine, {"x": np.float32(2)})["y"], WEIGHT + 2)


def test_a_file_that_shrinks_before_it_is_read_fails_its_load(client, path):
    with path.with_name("w.bin").open("r+b") as file:
        register(client, file.fileno())
        file.truncate(1000)
    with pytest.raises(Error, match=r"has changed since it was passed.*invalid_argument"):
        load_registered(client, path)
    client.call("file.unregister", {"file": 1})
    with pytest.raises(Error, match="no registered file 1"):
        load_registered(client, path)


def test_a_file_that_is_rewritten_while_it_is_read_fails_its_load(client, path):
    def rewrite():
        for version in count():
            os.pwrite(file.fileno(), np.full_like(WEIGHT, version), 0)
            if done.wait(0.001):
                return

    done = threading.Event()
    with path.with_name("w.bin").open("r+b") as file, ThreadPoolExecutor(1) as thread:
        register(client, file.fileno())
        thread.submit(rewrite)
        try:
            with pytest.raises(Error, match="has changed since"):
                for _ in range(2000):
                    client.call("model.unload", {"model": load_registered(client, path)["model"]})
        finally:
            done.set()


def test_a_sparse_file_is_weighed_before_it_is_read(client, path):
    with path.with_name("w.bin").open("r+b") as file:
        file.truncate(1 << 43)
        register(client, file.fileno())
        with pytest.raises(Error, match="bytes of models") as refusal:
            load_registered(client, path)
        file.truncate(0)
    assert refusal.value.code == "too_large"


def test_only_a_readable_regular_file_is_taken(client, path):
    opened = [os.open(path, flags) for flags in (os.O_WRONLY, os.O_PATH)]
    for descriptor in [*opened, os.open(path.parent, os.O_RDONLY), *os.pipe()]:
        with pytest.raises(Error, match="regular file"):
            register(client, descriptor)
        os.close(descriptor)
    with pytest.raises(Error, match="no descriptor came"):
        register(client, None)


def test_files_are_counted_and_end_with_their_connection(own_daemon, path):
    with Client(own_daemon.socket) as other, path.open("rb") as file:
        other.ping()
        before = open_files(own_daemon)
        with Client(own_daemon.socket) as client:
            with pytest.raises(Error, match="registered files"):
                for number in range(1 << 20, 2 << 20):
                    register(client, file.fileno(), number)
            np.testing.assert_array_equal(client.infer(client.load(path), X)["y"], WEIGHT + 1)
        while other.stats()["connections"] > 1:
            pass
        assert open_files(own_daemon) <= before + 4  # the driver's cache may have been opened
