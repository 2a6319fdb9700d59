"""Times TopK on tkd and on ONNX Runtime's CPU provider, from host arrays to host arrays."""

import statistics
import time
from collections.abc import Callable

import numpy as np
import onnxruntime
from onnx import parser

from private_daemon import Daemon
from tkclient import InferenceSession

TARGETED = (1, 1_000_000, 100)
MOST_RATIO = 10
CASES = (TARGETED, (1, 24_000, 300), (20_000, 64, 2))  # rows, their length, k
ROUNDS = 21


def model_for(rows: int, length: int, k: int) -> bytes:
    text = f"""<ir_version: 10, opset_import: ["" : 21]>
        g (float[{rows},{length}] x) => (float[{rows},{k}] best, int64[{rows},{k}] places)
        <int64[1] k = {{{k}}}> {{ best, places = TopK(x, k) }}"""
    return bytes(parser.parse_model(text).SerializeToString())


def median_ms(run: Callable[[], object]) -> float:
    seconds = []
    for _ in range(ROUNDS):
        start = time.perf_counter()
        run()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds) * 1000


def compare(rows: int, length: int, k: int, socket: str) -> str:
    feeds = {"x": np.random.default_rng(0).random((rows, length), np.float32)}
    model = model_for(rows, length, k)
    ours, theirs = InferenceSession(model, socket=socket), onnxruntime.InferenceSession(model)
    np.testing.assert_array_equal(ours.run(None, feeds), theirs.run(None, feeds))
    tkd = median_ms(lambda: ours.run(None, feeds))
    cpu = median_ms(lambda: theirs.run(None, feeds))
    target = f"; the target is {MOST_RATIO}" * ((rows, length, k) == TARGETED)
    return (
        f"TopK of {k} from {rows:,} x {length:,}: {tkd:.1f} ms, "
        f"{tkd / cpu:.1f} times ONNX Runtime's {cpu:.2f} ms{target}"
    )


def main() -> None:
    with Daemon() as daemon:
        for case in CASES:
            print(compare(*case, daemon.socket), flush=True)


if __name__ == "__main__":
    main()
