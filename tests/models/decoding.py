"""Compares SmolLM2, decoded with its cache in place, with ONNX Runtime."""

import os
import subprocess
import sys
from collections.abc import Callable, Sequence
from itertools import islice
from typing import Any

import chat
import numpy as np
import onnx
import onnxruntime
from tokenizers import Tokenizer

from agreement import difference
from fetch import SMOLLM2, hub_file, model_path
from samples import Array
from tkclient import Client
from workloads import Mismatch

QUESTION = "Why is the sky blue? Explain it at length."
TOKENS = 64
CAPACITY = 2048


class GrowingDecoder:
    """The usual way with ONNX Runtime's API: each step returns a cache that is one token longer."""

    def __init__(self, session: Any) -> None:
        self.session, self.length = session, 0
        self.cache = {
            port.name: np.zeros((1, port.shape[1], 0, port.shape[3]), np.float32)
            for port in session.get_inputs()
            if port.name.startswith("past_")
        }

    def feed(self, tokens: Sequence[int]) -> Array:
        self.length += len(tokens)
        feeds = {"input_ids": np.array([tokens]), "attention_mask": np.ones((1, self.length), int)}
        presents = [name.replace("past_key_values", "present") for name in self.cache]
        logits, *cache = self.session.run(["logits", *presents], feeds | self.cache)
        self.cache = dict(zip(self.cache, cache, strict=True))
        return np.asarray(logits[0, -1])


def tokenizer() -> Any:
    return Tokenizer.from_file(str(hub_file(SMOLLM2, "tokenizer.json"))).compile()


def prompt() -> list[int]:
    return list(tokenizer().encode(chat.SYSTEM + chat.TURN.format(QUESTION)).ids)


def greedy_logits(model: onnx.ModelProto, forced: Sequence[int] = ()) -> Array:
    """ONNX Runtime's at each step, after the `forced` tokens if given, or else after its own."""
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    decoder = GrowingDecoder(onnxruntime.InferenceSession(model.SerializeToString(), options))
    steps = [decoder.feed(prompt())]
    for step in range(TOKENS - 1):
        steps.append(decoder.feed([forced[step] if forced else int(steps[-1].argmax())]))
    return np.array(steps)


def check_text(socket: str) -> str:
    """The example itself, in float32."""
    path, words = model_path("smollm2"), hub_file(SMOLLM2, "tokenizer.json")
    expected = tokenizer().decode(greedy_logits(onnx.load(path)).argmax(-1), False)
    command: list[Any] = [sys.executable, chat.__file__, path, words, f"--answer={TOKENS}"]
    environment = os.environ | {"TKD_SOCKET": socket, "PYTHONPATH": os.pathsep.join(sys.path)}
    text = subprocess.check_output(command, input=QUESTION, text=True, env=environment)
    if text != f"{expected}\n":
        raise Mismatch(f"tkd wrote {text!r}, and ONNX Runtime {expected!r}")
    return f"SmolLM2 in float32 wrote ONNX Runtime's {TOKENS} tokens: {expected[:60]!r}..."


def with_float_activations(model: onnx.ModelProto) -> onnx.ModelProto:
    """The builder's accuracy_level lets ONNX Runtime round a product's activations to 8 bits."""
    for node in model.graph.node:
        for attribute in node.attribute:
            if attribute.name == "accuracy_level":
                attribute.i = 1
    return model


def check_four_bits(socket: str) -> str:
    path = model_path("smollm2-q4")
    with Client(socket) as client:
        decoder = chat.Decoder(client, client.load(path), CAPACITY)
        steps = [decoder.feed(prompt())]
        for step in range(1, TOKENS):
            steps.append(decoder.feed([int(steps[-1].argmax())]))
            if step == 2:
                plans = client.stats()["plans_built"]
        list(islice(decoder.generate([int(steps[-1].argmax())]), 100 - TOKENS))
        if built := client.stats()["plans_built"] - plans:
            raise Mismatch(f"{built} plans were built after the third token")
    ours = np.array(steps)
    tokens = ours.argmax(-1).tolist()
    rounded = greedy_logits(onnx.load(path), tokens)
    exact = greedy_logits(with_float_activations(onnx.load(path)), tokens)
    if found := difference(ours, exact, rtol=1e-3, atol=1e-3):
        raise Mismatch(f"logits: {found}")
    return (
        f"SmolLM2 in 4 bits, {TOKENS} steps: largest error {np.abs(ours - exact).max():.1e}, where "
        f"ONNX Runtime's own rounding moves a logit by up to {np.abs(rounded - exact).max():.1e}; "
        "100 tokens built no plan after the third"
    )


CHECKS: dict[str, Callable[[str], str]] = {"smollm2": check_text, "smollm2-q4": check_four_bits}
