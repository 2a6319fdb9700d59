"""Drops each dispatch of a real model's first request in turn, those that pack weights included."""

import itertools
import sys
from argparse import ArgumentParser
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path[:0] = [str(ROOT / "client/python"), str(ROOT / "tests/python"), str(ROOT / "tests/models")]

import onnxruntime

from faulty_daemon import FaultyDaemon
from fetch import model_path
from tkclient import Client, Error, Model
from workloads import WORKLOADS, Tensors


class Trial:
    def __init__(self, name: str, client: Client) -> None:
        self.name, self.client = name, client
        self.reference = onnxruntime.InferenceSession(model_path(name))
        WORKLOADS[name].drive(self.record)

    def record(self, feeds: Tensors) -> Tensors:
        names = [output.name for output in self.reference.get_outputs()]
        self.feeds = feeds
        self.expected = dict(zip(names, self.reference.run(None, feeds), strict=True))
        return self.expected

    def answers(self, model: Model) -> bool:
        """False for `unavailable`. A wrong answer or any other error ends the program."""
        try:
            outputs = self.client.infer(model, self.feeds)
        except Error as error:
            if error.code != "unavailable":
                raise
            return False
        for name, wanted in self.expected.items():
            if found := WORKLOADS[self.name].tolerance(outputs[name], wanted):
                sys.exit(f'{self.name}, output "{name}": {found}')
        return True


def count_refusals(daemon: FaultyDaemon, trial: Trial) -> int:
    """Ends at the first number past the request's dispatches."""
    warm = trial.client.load(model_path(trial.name))
    trial.answers(warm)  # Compiling runs dispatches that have nothing to lose.
    trial.client.unload(warm)
    for number in itertools.count(1):
        model = trial.client.load(model_path(trial.name))
        before = trial.client.stats()["dispatches"]
        daemon.order("drop", number)
        if trial.answers(model):
            if trial.client.stats()["dispatches"] - before >= number:
                sys.exit(f"{trial.name}: the loss of dispatch {number} went unnoticed")
            break
        if not trial.answers(model):
            sys.exit(f"{trial.name}: no answer after the loss of dispatch {number}")
        trial.client.unload(model)
    return number - 1


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=["mobilenetv2", "ppocr-cls", "silero-vad"])
    parser.add_argument("--family", default="llvmpipe", help="a GPU's is far slower")
    options = parser.parse_args()
    for name in options.names:
        with (
            FaultyDaemon("ordered", "--family", options.family) as daemon,
            Client(daemon.socket, reconnect_for=0) as client,
        ):
            count = count_refusals(daemon, Trial(name, client))
        print(f"{name}: {count} losses, each refused, and the next answer right", flush=True)


if __name__ == "__main__":
    main()
