"""Prints what one request of each model asks of a GPU. Only what planning waits for is run."""

import os
import tempfile
from argparse import ArgumentParser, Namespace
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

from fetch import model_path
from private_daemon import Daemon
from tables import MODELS
from tkclient import Client
from workloads import WORKLOADS, Tensors

MOST_DISPATCHES = {"resnet50": 70, "squeezenet": 36, "yolo": 100, "minilm": 60, "piper": 450}
LARGE_FLOPS = 20_000_000
FEWEST_INVOCATIONS = 8192  # that a large dispatch may launch
MB = 10**6
# Architectures that come with the onnx package, without their weights.
LIGHT_FOLDER = Path(onnx.__file__).parent / "backend/test/data/light"
LIGHT = ("squeezenet", "shufflenet", "densenet121", "inception_v2")
TITLES = MODELS | {"squeezenet": "SqueezeNet"}
KNOWN = (*WORKLOADS, *LIGHT)


@dataclass(frozen=True)
class Dispatch:
    kernel: str
    invocations: int
    flops: int
    bytes: int
    nodes: str

    @classmethod
    def parse(cls, line: str) -> "Dispatch":
        kernel, invocations, flops, traffic, nodes = line.split(" ", 4)
        return cls(kernel, int(invocations), int(flops), int(traffic), nodes)


class Answer(Tensors):
    """Computed on the CPU, and only if a workload looks at it."""

    def __init__(self, name: str, feeds: Tensors) -> None:
        self._name, self._feeds = name, feeds

    def __missing__(self, key: str) -> object:
        session = onnxruntime.InferenceSession(model_path(self._name))
        names = [output.name for output in session.get_outputs()]
        self.update(zip(names, session.run(None, self._feeds), strict=True))
        return self.get(key)


def last_request(name: str) -> Tensors:
    requests: list[Tensors] = []

    def record(feeds: Tensors) -> Tensors:
        requests.append(feeds)
        return Answer(name, feeds)

    WORKLOADS[name].drive(record)
    return requests[-1]


def light_request(path: Path) -> Tensors:
    graph = onnx.load(path).graph
    weights = {weight.name for weight in graph.initializer}
    return {
        given.name: np.zeros(
            [dim.dim_value for dim in given.type.tensor_type.shape.dim], np.float32
        )
        for given in graph.input
        if given.name not in weights
    }


def plan(name: str, socket: str, listing: Path) -> list[Dispatch]:
    path = LIGHT_FOLDER / f"light_{name}.onnx" if name in LIGHT else model_path(name)
    feeds = light_request(path) if name in LIGHT else last_request(name)
    listing.write_text("")
    with Client(socket) as client:
        client.infer(client.load(path), feeds)
    return [Dispatch.parse(line) for line in listing.read_text().splitlines()]


def row(name: str, dispatches: list[Dispatch]) -> str:
    most = MOST_DISPATCHES.get(name)
    fewest = min((one.invocations for one in dispatches if one.flops >= LARGE_FLOPS), default=None)
    cells = (
        TITLES.get(name, name),
        f"{len(dispatches)}{' (missed)' * bool(most and len(dispatches) > most)}",
        str(most or ""),
        f"{sum(one.bytes for one in dispatches) / MB:,.2f} MB",
        f"{fewest:,}{' (missed)' * (fewest < FEWEST_INVOCATIONS)}" if fewest else "",
    )
    return f"| {' | '.join(cells)} |"


def details(dispatches: list[Dispatch]) -> str:
    return "\n".join(
        f"  {one.kernel:<16}{one.invocations:>10} invocations{one.flops / 1e6:>10.1f} MFLOP"
        f"{one.bytes / MB:>9.2f} MB  {one.nodes}"
        for one in dispatches
    )


def parse_options() -> Namespace:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the folder of the tkd that captures its plans")
    parser.add_argument("names", nargs="*", default=list(MOST_DISPATCHES), help="models, or all")
    parser.add_argument("--family", default="amd")
    parser.add_argument("--each", action="store_true", help="list every dispatch too")
    options = parser.parse_args()
    if options.names == ["all"]:
        options.names = list(KNOWN)
    if unknown := set(options.names) - set(KNOWN):
        parser.error(f"no model named {', '.join(sorted(unknown))}; try {', '.join(KNOWN)}")
    return options


def main() -> None:
    options = parse_options()
    fewest = f"Fewest invocations for {LARGE_FLOPS // 10**6} MFLOP or more"
    print(f"| Model | Dispatches | At most | Memory traffic | {fewest} |\n{'|---' * 5}|")
    with tempfile.TemporaryDirectory() as folder:
        os.environ["TKD_CAPTURE"] = folder
        with Daemon("--family", options.family, build=options.build) as daemon:
            with Client(daemon.socket) as client:
                client.info()  # Answered only after the self-test.
            Path(folder, "idle").touch()
            for name in options.names:
                dispatches = plan(name, daemon.socket, Path(folder, "dispatches"))
                print(row(name, dispatches), flush=True)
                if options.each:
                    print(details(dispatches))


if __name__ == "__main__":
    main()
