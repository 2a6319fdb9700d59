"""Times models on this build and another, request by request in turn, so that drift cancels."""

import statistics
import time
from argparse import ArgumentParser
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from fetch import model_path
from private_daemon import DEFAULT_BUILD, Daemon
from tables import MODELS
from tkclient import Client, InferenceSession, Model
from workloads import WORKLOADS, Tensors


class AnyBuildSession(InferenceSession):
    """Loads with none of the arguments that an earlier release would refuse."""

    def __init__(self, name: str, daemon: Daemon) -> None:
        self._client = Client(daemon.socket)
        file = model_path(name).read_bytes()
        self._model = Model(self._client.call("model.load", {"data": file}))


def warm_request(name: str, daemon: Daemon) -> Callable[[], float]:
    """Gives a function that times the workload's last request."""
    session = AnyBuildSession(name, daemon)
    names = [output.name for output in session.get_outputs()]
    latest: Tensors = {}

    def run(feeds: Tensors) -> Tensors:
        latest.update(feeds)
        return dict(zip(names, session.run(None, feeds), strict=True))

    def seconds() -> float:
        start = time.perf_counter()
        session.run(None, latest)
        return time.perf_counter() - start

    WORKLOADS[name].drive(run)
    seconds()
    return seconds


def compare(name: str, other: Path, rounds: int) -> str:
    with ExitStack() as stack:
        daemons = [stack.enter_context(Daemon(build=build)) for build in (other, DEFAULT_BUILD)]
        theirs, ours = (warm_request(name, daemon) for daemon in daemons)
        pairs = [(theirs(), ours()) if i % 2 else (ours(), theirs())[::-1] for i in range(rounds)]
    before, after = (statistics.median(times) * 1000 for times in zip(*pairs, strict=True))
    ratio = statistics.median(ours / theirs for theirs, ours in pairs)
    return f"| {MODELS.get(name, name)} | {before:.1f} ms | {after:.1f} ms | {ratio - 1:+.1%} |"


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path, help="the folder of the other tkd")
    parser.add_argument("names", nargs="*", default=list(MODELS))
    parser.add_argument("--rounds", type=int, default=60)
    options = parser.parse_args()
    print("| Model | Other build | This build | Median of the pairs |\n|---|---|---|---|")
    for name in options.names:
        print(compare(name, options.other, options.rounds), flush=True)


if __name__ == "__main__":
    main()
