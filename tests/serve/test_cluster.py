"""Three Ray nodes in network namespaces, each with a daemon behind a relay that takes a fixed time.

`make test-serve-cluster` runs this in an empty namespace, which is also the first node's and has no
route out. The tests share one cluster, and each leaves it whole.
"""

import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import onnx
import psutil
import pytest
from tritonclient.utils import InferenceServerException

from gateway import Gateway, eventually, scaling
from private_daemon import DEFAULT_BUILD, Daemon
from relay import Relay
from tkclient import Client

HEAD = "10.77.0.1:6379"
RETRY = {"503", "StatusCode.UNAVAILABLE"}
X = {"x": np.float32([1])}
PATIENCE = 180


def ip(command, *prefix):
    subprocess.run([*prefix, "ip", *command.split()], check=True)


class Node:
    """Its processes have a namespace for their ids too, so that they all end with the first."""

    def __init__(self, stack, number, folder):
        self.number, self.folder, self.host = number, folder, f"10.77.0.{number}"
        self.daemon = stack.enter_context(Daemon())
        self.relay = Relay(self.daemon.socket)
        self.enter = self._wire(stack) if number > 1 else []
        self.process = None
        stack.callback(self.kill)

    def _wire(self, stack):
        holder = stack.enter_context(
            subprocess.Popen(["unshare", "--net", "cat"], stdin=subprocess.PIPE)
        )
        eventually(
            lambda: os.readlink(f"/proc/{holder.pid}/ns/net") != os.readlink("/proc/self/ns/net")
        )
        enter = ["nsenter", f"--net=/proc/{holder.pid}/ns/net"]
        ip(f"link add node{self.number} up master lan type veth peer eth0 netns {holder.pid}")
        for command in "link set lo up", "link set eth0 up", f"addr add {self.host}/24 dev eth0":
            ip(command, *enter)
        return enter

    def start(self):
        contain = ["unshare", "--pid", "--mount-proc", "--kill-child"] if self.enter else []
        role = ["--join", HEAD, "--"] if self.enter else ["--", f"--temp-dir={self.folder}/ray"]
        node = ["ray-node", "--host", self.host, "--ray-token-file", f"{self.folder}/token", *role]
        with open(self.folder / f"node{self.number}.log", "wb") as log:
            self.process = subprocess.Popen(
                [
                    *self.enter,
                    *contain,
                    sys.executable,
                    "-m",
                    "tkclient",
                    *node,
                    "--object-store-memory=100000000",
                ],
                env=os.environ
                | {"TKD_SOCKET": self.relay.socket, "XDG_CACHE_HOME": str(self.folder)},
                stdout=log,
                stderr=log,
            )
        # Nodes that start together in one file system would pick the same names for their sockets.
        eventually(self.started, PATIENCE)

    def started(self):
        log = (self.folder / f"node{self.number}.log").read_text()
        assert self.process.poll() is None, log
        return "Ray runtime started" in log

    def kill(self):
        if self.process:
            self.process.kill() if self.enter else self.process.terminate()
            self.process.wait()

    def work(self):
        return len(self.relay.seen("infer"))

    def gets_work(self):
        before = self.work()
        eventually(lambda: self.work() > before + 5, PATIENCE)


class Cluster:
    def __init__(self, stack, folder):
        self.models = folder / "models"
        self.models.mkdir()
        (self.models / "double.onnx").write_bytes(scaling(2))
        (folder / "token").write_text(secrets.token_hex())
        self.nodes = [Node(stack, number, folder) for number in (1, 2, 3)]
        self.nodes[0].start()
        flags = "--ray", HEAD, "--ray-token-file", f"{folder}/token", "--models", str(self.models)
        self.gateway = stack.enter_context(Gateway("/nonexistent", *flags))
        self.caller = self.gateway.caller("grpc")
        eventually(self.caller.client.is_server_ready, PATIENCE)

    def pace(self, *delays):
        for node, delay in zip(self.nodes, delays, strict=True):
            node.relay.drain()
            node.relay.delay = delay

    @contextmanager
    def load(self, clients, model="double", factor=2):
        """Counts right answers and errors that say to retry. Anything else fails the test."""

        def ask(index):
            caller = self.gateway.caller(("http", "grpc")[index % 2])
            patience = {"client_timeout": 60} if index % 2 else {}  # as HTTP's is by default
            random = np.random.default_rng(index)
            while not done.is_set():
                x = random.random(4, np.float32)
                try:
                    y = caller.infer(model, {"x": x}, **patience).as_numpy("y")
                    assert y.tobytes() == (factor * x).tobytes()
                    outcomes.append("right")
                except InferenceServerException as error:
                    assert error.status() in RETRY
                    outcomes.append("retry")
                    time.sleep(0.1)

        outcomes, done = [], threading.Event()
        with ThreadPoolExecutor(clients) as pool:
            asking = [pool.submit(ask, index) for index in range(clients)]
            try:
                yield outcomes
            finally:
                done.set()
        for each in asking:
            each.result()

    def rate(self, delay=0.1, seconds=8):
        self.pace(delay, delay, delay)
        with self.load(18) as outcomes:
            time.sleep(2)
            before = len(outcomes)
            time.sleep(seconds)
            return outcomes[before:].count("right") / seconds


def keep_logs(folder):
    kept = DEFAULT_BUILD / "ray-logs"
    shutil.rmtree(kept, ignore_errors=True)
    shutil.copytree(folder, kept, symlinks=True, ignore=shutil.ignore_patterns("sockets", "token"))


@pytest.fixture(scope="module")
def growing():
    """A cluster of one node so far."""
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "use make test-serve-cluster"
    for command in "link set lo up", "link add lan up type bridge", "addr add 10.77.0.1/24 dev lan":
        ip(command)
    with ExitStack() as stack:
        # Ray's sockets go in it, so its path must be short.
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="tkd-")))
        stack.callback(keep_logs, folder)
        yield Cluster(stack, folder)


@pytest.fixture(scope="module")
def rate_of_one(growing):
    return growing.rate()


@pytest.fixture(scope="module")
def cluster(growing, rate_of_one):
    with growing.load(4):
        growing.pace(0.2, 0.2, 0.2)
        for node in growing.nodes[1:]:
            node.start()
        for node in growing.nodes:
            node.gets_work()
    return growing


def test_nodes_that_join_all_get_work(cluster, rate_of_one):
    rate = cluster.rate()
    work = [node.work() for node in cluster.nodes]
    print(f"\nAt 100 ms each, one node: {rate_of_one:.1f}/s; three: {rate:.1f}/s, shared as {work}")
    assert min(work) > sum(work) / 6
    print(f"With no delay: {cluster.rate(0, 3):.0f}/s")


def test_fast_nodes_get_more_work(cluster):
    cluster.pace(0.4, 0.05, 0.4)
    with cluster.load(12):
        eventually(lambda: sum(node.work() for node in cluster.nodes) > 150)
    slow, fast, other = (node.work() for node in cluster.nodes)
    print(f"\nNodes that take 400, 50 and 400 ms got {slow}, {fast} and {other} requests")
    assert fast > 2 * max(slow, other)


def test_no_node_answers_with_a_stale_model(cluster):
    def answer():
        ready = cluster.caller.client.is_model_ready("changing")
        return ready and cluster.caller.infer("changing", X).as_numpy("y")[0]

    path = cluster.models / "changing.onnx"
    with Client(cluster.nodes[1].daemon.socket) as client:
        client.load(scaling(-1), "changing")  # a node's own model of that name does not count
    external = {"save_as_external_data": True, "location": "weights", "size_threshold": 0}
    for factor, change in [
        (3, lambda: path.write_bytes(scaling(3))),
        (4, lambda: onnx.save(onnx.load_from_string(scaling(4)), path, **external)),
        (5, lambda: path.with_name("weights").write_bytes(np.float32(5).tobytes())),
    ]:
        change()
        eventually(lambda wanted=factor: answer() == wanted)
        cluster.pace(0.02, 0.02, 0.02)
        with cluster.load(6, "changing", factor):
            for node in cluster.nodes:
                node.gets_work()
    path.write_bytes(b"not a model")
    eventually(lambda: "changing.onnx:" in cluster.gateway.log().rpartition('"changing" is')[2])
    assert answer() == 5
    path.unlink()
    eventually(lambda: not cluster.caller.client.is_model_ready("changing"))


def test_priorities_deadlines_cancels_and_causes_cross_the_cluster(cluster):
    def seen(method):
        return [call for node in cluster.nodes for call in node.relay.seen(method)]

    cluster.pace(0, 0, 0)
    cluster.caller.infer("double", X, priority=1, timeout=20_000_000)
    (call,) = seen("infer")
    assert call["priority"] == "high"
    assert 0 < call["timeout_ms"] <= 20_000
    with pytest.raises(InferenceServerException, match=r"INVALID_ARGUMENT.*int32"):
        cluster.caller.infer("double", {"x": np.int32([1])})
    cluster.pace(3, 3, 3)
    call = cluster.caller.client.async_infer("double", cluster.caller.tensors(X), lambda **_: None)
    eventually(lambda: seen("infer"))
    call.cancel()
    eventually(lambda: seen("cancel"))


def test_a_node_and_then_a_daemon_are_killed_under_load_and_return(cluster):
    first, second, third = cluster.nodes
    cluster.pace(0.1, 0.1, 0.1)
    with cluster.load(6) as outcomes:
        third.gets_work()
        third.kill()
        second.gets_work()
        second.daemon.kill()
        first.gets_work()
        third.start()
        third.gets_work()
        second.daemon.start()
        second.gets_work()
    print(f"\nWhile a node and a daemon were killed and returned: {dict(Counter(outcomes))}")


def test_without_any_daemon_requests_are_told_to_retry(cluster):
    cluster.pace(0.1, 0.1, 0.1)
    with cluster.load(4) as outcomes:
        for node in cluster.nodes:
            node.daemon.kill()
        eventually(lambda: "retry" in outcomes and not cluster.caller.client.is_server_ready())
        for node in cluster.nodes:
            node.daemon.start()
        for node in cluster.nodes:
            node.gets_work()
    assert outcomes[-1] == "right"


def test_ray_opens_no_way_round_the_gateway(cluster):
    listening = [each for each in psutil.net_connections() if each.status == psutil.CONN_LISTEN]
    for each in listening:
        print(f"{each.laddr.ip}:{each.laddr.port}", psutil.Process(each.pid).name())
    assert not {8000, 8265, 9000} & {each.laddr.port for each in listening}


def test_nothing_tried_to_leave_the_cluster(cluster):
    """The namespaces have no route out, and count each attempt to use one."""
    for node in cluster.nodes:
        table = subprocess.check_output([*node.enter, "cat", "/proc/net/snmp"], text=True)
        names, counts = (line.split() for line in table.splitlines()[:2])
        assert counts[names.index("OutNoRoutes")] == "0"
