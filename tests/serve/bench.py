"""Checks real models through the gateway against the socket, and times both."""

import argparse
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from gateway import PROTOCOLS, Gateway
from private_daemon import Daemon
from tkclient import Array, Client

TINY = Path(__file__).parents[2] / "client/demo/digits.onnx"
MOST_OVERHEAD = 0.10


def seconds(call: Callable[[], Any]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def compare(
    client: Client, gateway: Gateway, name: str, inputs: dict[str, Array], rounds: int
) -> float:
    """Takes turns, so that all meet the same load. Returns the worse protocol's overhead."""
    calls: dict[str, Callable[[], Any]] = {"socket": partial(client.infer, name, inputs)}
    wanted = calls["socket"]()
    for protocol in PROTOCOLS:
        calls[protocol] = partial(gateway.caller(protocol).infer, name, inputs)
        result = calls[protocol]()
        for output, array in wanted.items():
            got = result.as_numpy(output)
            if (got.dtype, got.shape, got.tobytes()) != (array.dtype, array.shape, array.tobytes()):
                sys.exit(f"{name}: {output} over {protocol} differs from the socket's")
    times = zip(*([seconds(call) for call in calls.values()] for _ in range(rounds)), strict=True)
    medians = dict(zip(calls, map(statistics.median, times), strict=True))
    shown = ", ".join(f"{way} {1000 * median:.1f} ms" for way, median in medians.items())
    overhead: float = max(medians[protocol] for protocol in PROTOCOLS) / medians["socket"] - 1
    print(f"{name}: equal to the bit; {shown}; overhead {overhead:.1%}", flush=True)
    return overhead


def rate(gateway: Gateway, protocol: str, inputs: dict[str, Array], clients: int) -> float:
    def ask(until: float) -> int:
        caller, count = gateway.caller(protocol), 0
        while time.monotonic() < until:
            caller.infer("tiny", inputs)
            count += 1
        return count

    with ThreadPoolExecutor(clients) as pool:
        for duration in 0.3, 2:  # the first warms up
            count = sum(pool.map(ask, [time.monotonic() + duration] * clients))
    return count / duration


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("resnet50", type=Path)
    parser.add_argument("minilm", type=Path)
    parser.add_argument("--rounds", type=int, default=15)
    options = parser.parse_args()
    random = np.random.default_rng(1)
    peer = [f"PEER_MODEL={TINY}", sys.executable, str(Path(__file__).with_name("peer.py")), "serve"]
    with (
        Daemon() as daemon,
        Client(daemon.socket) as client,
        Gateway(daemon.socket) as ours,
        Gateway(daemon.socket, command=peer) as theirs,
    ):
        (port,) = client.load(options.resnet50, "resnet50").inputs
        pixels = {port.name: random.standard_normal((1, 3, 224, 224), np.float32)}
        overhead = compare(client, ours, "resnet50", pixels, options.rounds)

        client.load(options.minilm, "minilm")
        ids = random.integers(1000, 30000, (1, 128))
        text = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        compare(client, ours, "minilm", text, options.rounds)

        (port,) = client.load(TINY, "tiny").inputs
        shape = [size if isinstance(size, int) else 1 for size in port.shape or []]
        digit = {port.name: random.random(shape).astype(port.dtype)}
        client.infer("tiny", digit)
        for protocol in PROTOCOLS:
            for clients in 1, 16:
                tkd, runtime = (rate(each, protocol, digit, clients) for each in (ours, theirs))
                print(
                    f"tiny, {protocol} x {clients}: tkd {tkd:.0f}/s, ONNX Runtime {runtime:.0f}/s"
                )
    if overhead > MOST_OVERHEAD:
        sys.exit(f"ResNet-50's overhead is over {MOST_OVERHEAD:.0%}")


if __name__ == "__main__":
    main()
