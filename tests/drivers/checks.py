"""What is run on a driver: the daemon's start, a proof of the validation layer, and workloads."""

import os
import re
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rig import BUILD, FOLDER, Driver, Duty, zink_without_barriers
from tkclient import Client, Error

TESTS = Path(__file__).resolve().parents[1]
START_PATIENCE = 300.0  # seconds: the self-test compiles its shaders
FAILED_SELF_TEST = re.compile(r"fails the self-test: (.*)")
HAZARD = re.compile(r"\[ SYNC-HAZARD-")
# The closing lines of Check, the conformance runner and pytest, and a row of the models' table.
COUNTS = re.compile(r"Checks: .*|^\w+: \d+ cases.*|^\d+ (?:passed|failed).*(?= in )", re.MULTILINE)
RIGHT_MODEL = re.compile(r"^\| .* ms \|$", re.MULTILINE)

Commands = list[list[str]]


@dataclass(frozen=True)
class Outcome:
    passed: bool
    detail: str
    serving: bool = True


def tfjs(suites: list[str]) -> Commands:
    suites = suites or ["vectors", "edges", "random"]
    return [["env", "CK_RUN_CASE=full", f"{BUILD}/tests/test_tfjs_{name}"] for name in suites]


def pytest(files: list[Path]) -> Commands:
    """Without the tests that choose their own limits or driver."""
    chosen = "not baseline and not reciprocal_client and not rough_driver"
    return [[sys.executable, "-m", "pytest", "-k", chosen, *map(str, files)]]


def ops(names: list[str]) -> Commands:
    named = [TESTS / f"python/ops/test_ops_{name}.py" for name in names]
    return pytest(named or sorted(TESTS.glob("python/ops/test_ops_*.py")))


def kernels(names: list[str]) -> Commands:
    names = names or ["variants", "math", "wide", "fusion", "lowering"]
    return pytest([TESTS / f"python/plan/test_{name}.py" for name in names])


def onnx(patterns: list[str]) -> Commands:
    return [[sys.executable, str(TESTS / "conformance/run.py"), *patterns]]


def models(names: list[str]) -> Commands:
    return [[sys.executable, str(TESTS / "models/run.py"), "--runs", "0", *names]]


WORKLOADS: dict[str, Callable[[list[str]], Commands]] = {
    workload.__name__: workload for workload in (tfjs, ops, kernels, onnx, models)
}


def count_hazards(messages: str) -> int:
    return len(HAZARD.findall(messages))


def tally(output: str) -> str:
    right = len(RIGHT_MODEL.findall(output))
    return "; ".join(COUNTS.findall(output) + ([f"{right} right"] if right else []))


def run_workload(driver: Driver, commands: Commands, log: Path) -> Outcome:
    messages = log.with_suffix(".stdout")
    messages.write_text("")
    environment = driver.environment(messages)
    with log.open("wb") as output:
        statuses = [
            subprocess.call(command, env=environment, stdout=output, stderr=output)
            for command in commands
        ]
    hazards = count_hazards(messages.read_text(errors="replace"))
    detail = tally(log.read_text(errors="replace"))
    if driver.validated:
        detail += f"; {hazards} hazards" + (f", in {messages.name}" if hazards else "")
    return Outcome(not any(statuses) and not hazards, detail)


def prove_layer(driver: Driver, log: Path) -> Outcome:
    """One program must have a hazard without Vulkan's barriers, and none with them."""
    counts = []
    with log.open("w") as output:
        for variant in (zink_without_barriers(), driver):
            command = variant.command(FOLDER / "hazard")
            run = subprocess.run(command, stdout=subprocess.PIPE, stderr=output, text=True)
            print(run.stdout, file=output, flush=True)
            if run.returncode != 0:
                return Outcome(False, f"the probe ended with status {run.returncode}")
            counts.append(count_hazards(run.stdout))
    without, control = counts
    return Outcome(without > 0 == control, f"hazards: {without} without barriers, {control} with")


def await_device(daemon: subprocess.Popen[bytes], socket: str) -> dict[str, Any] | None:
    """What `info` says of the device, or None if the daemon ends first or never answers."""
    deadline = time.monotonic() + START_PATIENCE
    while daemon.poll() is None and time.monotonic() < deadline:
        try:
            with Client(socket, timeout=START_PATIENCE, reconnect_for=0) as client:
                return dict(client.info()["device"])
        except Error:
            time.sleep(0.05)
    return None


def judge_service(driver: Driver, device: dict[str, Any]) -> Outcome:
    family = device.get("family")
    detail = f"serves as {family}: {device['renderer']}, {device['gl_version']}"
    return Outcome(driver.duty is not Duty.REFUSE and driver.family in ("", family), detail)


def judge_refusal(driver: Driver, status: int, log: str) -> Outcome:
    """A crash is no refusal, and nor is a driver that did not load."""
    reasons = FAILED_SELF_TEST.findall(log)
    if status > 0 and reasons:
        return Outcome(driver.duty is not Duty.SERVE, f"refuses: {reasons[-1]}", serving=False)
    return Outcome(False, f"ended with status {status}, and no failed self-test", serving=False)


def start(driver: Driver, log: Path) -> Outcome:
    with tempfile.TemporaryDirectory(prefix="tkd-") as folder, log.open("w") as output:
        socket = os.path.join(folder, "socket")
        command = [*driver.command(driver.daemon), *driver.flags(), "--socket", socket]
        print(shlex.join(command), file=output, flush=True)
        with subprocess.Popen(command, stdout=output, stderr=output) as daemon:
            try:
                device = await_device(daemon, socket)
            finally:
                daemon.kill()
    if device:
        return judge_service(driver, device)
    return judge_refusal(driver, daemon.returncode, log.read_text(errors="replace"))
