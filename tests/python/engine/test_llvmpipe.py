"""What tkd does for llvmpipe alone: tensors in place, threads on cores, and few compilations."""

import os
import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from onnx import helper

from oracle import Oracle, graph_model, seeded
from private_daemon import Daemon
from tkclient import Client

LARGE = 1 << 18  # Elements that travel in shared memory, and that kernels may use there.


@pytest.fixture(scope="module")
def daemon():
    with Daemon("--device", "llvmpipe") as daemon:
        yield daemon


@pytest.mark.parametrize("size", [LARGE, LARGE + 3])
def test_outputs_that_share_memory_or_feed_each_other(client, size):
    x = seeded(2, size)
    nodes = [
        helper.make_node("Neg", ["x"], ["negated"]),
        helper.make_node("Identity", ["negated"], ["again"]),
        helper.make_node("Split", ["negated"], ["top", "bottom"], num_outputs=2),
        helper.make_node("Sub", ["top", "bottom"], ["difference"]),
        helper.make_node("Identity", ["x"], ["same"]),
    ]
    outputs = {"top": -x[:1], "negated": -x, "again": -x, "bottom": -x[1:], "same": x}
    outputs["difference"] = x[1:] - x[:1]
    loaded = client.load(graph_model(nodes, {"x": x}, list(outputs)).SerializeToString())
    for _ in range(2):  # The second request offers room for all.
        for name, actual in client.infer(loaded, {"x": x}).items():
            assert_array_equal(actual, outputs[name], name)


def test_a_large_input_outlasts_a_pause(client):
    x = np.maximum(seeded(LARGE), 0)
    Oracle(client).check("NonZero", [x])


def test_weights_are_packed_from_their_file(client):
    x, weights = np.eye(3, 2100, dtype=np.float32), seeded(2100, 2100)
    nodes = [helper.make_node("MatMul", ["x", "w"], ["y"])]
    model = graph_model(nodes, {"x": x}, ["y"], {"w": weights})
    Oracle(client).check_model(model, {"x": x}, expected=[weights[:3]], rtol=0, atol=0)


def cores_of_workers(daemon):
    threads = Path(f"/proc/{daemon.process.pid}/task").iterdir()
    named = [thread for thread in threads if (thread / "comm").read_text() == "tkd-gpu\n"]
    return [os.sched_getaffinity(int(thread.name)) for thread in named]


@pytest.mark.skipif(
    not 1 < len(os.sched_getaffinity(0)) <= 16, reason="llvmpipe has no pool to fit"
)
def test_each_core_gets_a_compute_thread_unless_there_are_fewer(monkeypatch):
    cores = os.sched_getaffinity(0)
    for threads in (len(cores), len(cores) - 1):
        monkeypatch.setenv("LP_NUM_THREADS", str(threads))
        with Daemon("--device", "llvmpipe") as daemon, Client(daemon.socket) as client:
            client.ping()
            pinned = {min(own) for own in cores_of_workers(daemon) if own != cores}
            assert pinned == (cores if threads == len(cores) else set())


def compiled_bytes(daemon):
    """llvmpipe's machine code lies in executable memory that belongs to no file."""
    maps = Path(f"/proc/{daemon.process.pid}/maps").read_text()
    spans = re.findall(r"^(\w+)-(\w+) r.xp \w+ 00:00 0 *$", maps, re.MULTILINE)
    return sum(int(end, 16) - int(start, 16) for start, end in spans)


def test_the_driver_compiles_a_program_once_for_all_sizes():
    with Daemon("--device", "llvmpipe") as daemon, Client(daemon.socket) as client:
        client.op("Neg", [seeded(1000)])
        before = compiled_bytes(daemon)
        for size in (16, 1024, 4096, 12):
            client.op("Neg", [seeded(size)])
        assert compiled_bytes(daemon) == before > 0
