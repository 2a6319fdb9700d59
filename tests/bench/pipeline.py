"""Measures how busy two clients keep an asynchronous device, and how long urgent work waits."""

import itertools
import os
import random
import shlex
import threading
import time
from argparse import ArgumentParser
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from unittest import mock

import numpy as np
from onnx import TensorProto, helper, numpy_helper

import rig
from faulty_daemon import FaultyDaemon
from private_daemon import Daemon
from tkclient import Client, shared_array

PATIENCE = 600  # seconds
MOST_IDLE = 0.05
LONGEST_WAIT = 0.050
TINY = np.arange(128, dtype=np.int32)

Job = Callable[[], object]
Device = Callable[[], AbstractContextManager[Daemon]]


def zink() -> rig.Driver:
    """Without the validation layer, which would be most of the host's work."""
    driver = rig.zink()
    kept = {name: value for name, value in driver.settings.items() if "VK_INSTANCE" not in name}
    return replace(driver, settings=kept, family="amd")


@contextmanager
def daemon_on(driver: rig.Driver) -> Iterator[Daemon]:
    settings = {
        "TKD_TEST_DAEMON": shlex.join(driver.command(driver.daemon)),
        "TKD_TEST_FLAGS": shlex.join(driver.flags()),
    }
    with mock.patch.dict(os.environ, settings), Daemon() as daemon:
        yield daemon


@contextmanager
def stand_in() -> Iterator[Daemon]:
    """Its kernels take time but compute nothing, so that the device does not use the cores."""
    with FaultyDaemon("async", "--family", "amd", group_ns="250000") as daemon:
        with connect(daemon) as client:
            client.ping()  # The self-test needs answers.
        daemon.order("skip-items")
        yield daemon


DEVICES: dict[str, Device] = {
    "zink": lambda: daemon_on(zink()),
    "stand-in": stand_in,
    "llvmpipe": lambda: daemon_on(rig.host()),
}


def connect(daemon: Daemon) -> Client:
    return Client(daemon.socket, timeout=PATIENCE)


def chain(ops: list[str], shape: list[int], weight: np.ndarray) -> bytes:
    """Each op takes the result of the last, and the weight."""
    nodes = [helper.make_node(op, [f"x{i}", "w"], [f"x{i + 1}"]) for i, op in enumerate(ops)]
    x = helper.make_tensor_value_info("x0", TensorProto.FLOAT, [d or None for d in shape])
    y = helper.make_tensor_value_info(f"x{len(ops)}", TensorProto.FLOAT, None)
    graph = helper.make_graph(nodes, "chain", [x], [y], [numpy_helper.from_array(weight, "w")])
    return bytes(helper.make_model(graph).SerializeToString())


def small_network(client: Client) -> Job:
    model = client.load(chain(["MatMul", "Max"] * 4, [128, 128], np.eye(128, dtype=np.float32)))
    feeds = {"x0": np.ones((128, 128), np.float32)}
    return lambda: client.infer(model, feeds)


def deep_matmul(client: Client) -> Job:
    client.call("tune", {"matmul": "shared"})
    shapes = (128, 65536), (65536, 128)
    operands = [client.op("Identity", [np.ones(s, np.float32)], keep=True)[0] for s in shapes]
    return lambda: client.op("MatMul", operands)


def large_transfer(client: Client) -> Job:
    """Up and down again, with no kernel between."""
    x = shared_array((32 << 20,), np.float32)
    x[:] = 1

    def job() -> None:
        (kept,) = client.op("Identity", [x], keep=True)
        client.op("Identity", [kept])
        kept.free()

    return job


def large_plan(client: Client) -> Job:
    """Each run has a new length, and so a new plan."""
    model = client.load(chain(["Mul"] * 20_000, [0], np.ones(1, np.float32)))
    lengths = itertools.count(128, 4)
    return lambda: client.infer(model, {"x0": np.ones(next(lengths), np.float32)})


LONG_JOBS = {
    "A `shared` matmul, 65,536 deep": deep_matmul,
    "128 MiB up and down": large_transfer,
    "Planning 20,000 nodes": large_plan,
}


@contextmanager
def repeating(jobs: list[Job]) -> Iterator[None]:
    """Runs each job once, which compiles it, and then over and over."""
    stop = threading.Event()

    def repeat(job: Job) -> None:
        while not stop.is_set():
            job()

    for job in jobs:
        job()
    with ThreadPoolExecutor(len(jobs)) as pool:
        running = [pool.submit(repeat, job) for job in jobs]
        try:
            yield
        finally:
            stop.set()
        for future in running:
            future.result()


@dataclass(frozen=True)
class Bench:
    device: Device
    seconds: float

    def idle_share(self, clients: int) -> float:
        with self.device() as daemon, connect(daemon) as watcher:
            jobs = [small_network(connect(daemon)) for _ in range(clients)]
            with repeating(jobs):
                time.sleep(self.seconds / 5)
                before = watcher.stats()
                time.sleep(self.seconds)
                after = watcher.stats()
        busy, whole = (after[name] - before[name] for name in ("device_busy_ns", "uptime_ns"))
        return float(1 - busy / whole)

    def urgent_waits(self, make_job: Callable[[Client], Job]) -> list[float]:
        """Ops are sent at random moments, whether or not the last has been answered."""
        with self.device() as daemon, connect(daemon) as other, connect(daemon) as urgent:
            urgent.op("Neg", [TINY])
            with repeating([make_job(other)]):
                calls = []
                for _ in range(int(self.seconds * 50)):
                    time.sleep(random.uniform(0, 0.04))
                    calls.append(urgent.submit_op("Neg", [TINY], priority="high"))
                for call in calls:
                    np.testing.assert_array_equal(call.result()[0], -TINY)
        return [(call.report["queue_ns"] + call.report["compute_ns"]) / 1e9 for call in calls]


def verdict(met: bool) -> str:
    return "" if met else ": missed"


def report(name: str, bench: Bench) -> None:
    if name != "llvmpipe":
        alone, shared = (bench.idle_share(clients) for clients in (1, 2))
        target = f"Under {MOST_IDLE:.0%}{verdict(shared < MOST_IDLE)}"
        print(
            f"| {name} | Idle with two clients | {shared:.1%} ({alone:.1%} with one) | {target} |"
        )
    for job, make_job in LONG_JOBS.items() if name != "stand-in" else ():
        p95, longest = np.percentile(bench.urgent_waits(make_job), [95, 100])
        figure = f"{p95 * 1000:.1f} ms (longest {longest * 1000:.0f})"
        target = f"Under {LONGEST_WAIT * 1000:.0f} ms{verdict(p95 < LONGEST_WAIT)}"
        print(f"| {name} | {job} | {figure} | {target} |", flush=True)


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("devices", nargs="*", default=list(DEVICES), help=", ".join(DEVICES))
    parser.add_argument("--seconds", type=float, default=5, help="for each measurement")
    options = parser.parse_args()
    print("| Device | Case | Measured | Target |\n|---|---|---|---|")
    for name in options.devices:
        report(name, Bench(DEVICES[name], options.seconds))


if __name__ == "__main__":
    main()
