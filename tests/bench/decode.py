"""Times SmolLM2's tokens beside other engines', and a detector's latency while it writes."""

import json
import os
import statistics
import subprocess
import tempfile
import threading
import time
from argparse import ArgumentParser
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from chat import Decoder

from compare import AnyBuildSession
from decoding import CAPACITY, GrowingDecoder, prompt
from fetch import SMOLLM2, hub_file, model_path
from private_daemon import Daemon
from samples import Array, picture
from tkclient import Client

MODELS = {"smollm2-q4": "Q4_0", "smollm2": "F32"}  # and their like in GGUF
WARM_UP = 3
FRAMES = 40
Feed = Callable[[Sequence[int]], Array]


@contextmanager
def in_place(name: str) -> Iterator[Feed]:
    with Daemon() as daemon, Client(daemon.socket) as client:
        yield Decoder(client, client.load(model_path(name)), CAPACITY).feed


@contextmanager
def on_other_build(build: Path, name: str) -> Iterator[Feed]:
    with Daemon(build=build) as daemon:
        yield GrowingDecoder(AnyBuildSession(name, daemon)).feed


@contextmanager
def on_onnx_runtime(name: str) -> Iterator[Feed]:
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.force_spinning_stop", "1")  # others run in between
    yield GrowingDecoder(onnxruntime.InferenceSession(model_path(name), options)).feed


def step_times(feed: Feed) -> Iterator[float]:
    tokens = prompt()
    while True:
        start = time.perf_counter()
        tokens = [int(feed(tokens).argmax())]
        yield time.perf_counter() - start


def rates(engines: list[AbstractContextManager[Feed]], tokens: int) -> list[float]:
    """The engines take a step each in turn, so that drift cancels."""
    with ExitStack() as stack:
        writers = [step_times(stack.enter_context(engine)) for engine in engines]
        rounds = [[next(writer) for writer in writers] for _ in range(WARM_UP + tokens)]
    return [1 / statistics.median(times) for times in zip(*rounds[WARM_UP:], strict=True)]


def llama_tensors(config: dict[str, int]) -> Iterator[tuple[str, Array]]:
    """The float32 ONNX file's weights, by llama.cpp's names and in its layout."""
    initializers = onnx.load(model_path("smollm2")).graph.initializer
    weights = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in initializers}
    layers, width = config["num_hidden_layers"], config["hidden_size"]
    head = width // config["num_attention_heads"]
    yield "token_embd", weights["lm_head.MatMul.weight"].T  # the two are tied
    yield "output_norm", weights[f"model.layers.{layers}.final_norm_layernorm.weight"]
    for layer in range(layers):
        ours, theirs = f"model.layers.{layer}", f"blk.{layer}"
        packed = weights[f"{ours}.attn.qkv_proj.MatMul.weight"].T
        *rotated, values = np.split(packed, [width, (len(packed) + width) // 2])
        for part, rows in zip("qk", rotated, strict=True):  # it turns neighbours, not halves
            paired = rows.reshape(-1, 2, head // 2, width).swapaxes(1, 2)
            yield f"{theirs}.attn_{part}", paired.reshape(rows.shape)
        yield f"{theirs}.attn_v", values
        yield f"{theirs}.attn_output", weights[f"{ours}.attn.o_proj.MatMul.weight"].T
        yield f"{theirs}.attn_norm", weights[f"{ours}.input_layernorm.weight"]
        yield f"{theirs}.ffn_norm", weights[f"{ours}.post_attention_layernorm.weight"]
        for part in ("gate", "up", "down"):
            yield f"{theirs}.ffn_{part}", weights[f"{ours}.mlp.{part}_proj.MatMul.weight"].T


def write_gguf(path: Path, kind: str) -> None:
    import gguf

    config = json.loads(hub_file(SMOLLM2, "config.json").read_bytes())
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model("none")  # llama-bench feeds ids
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    for name, weight in llama_tensors(config):
        stored = gguf.GGMLQuantizationType[kind if weight.ndim == 2 else "F32"]
        data = gguf.quantize(np.ascontiguousarray(weight), stored)
        writer.add_tensor(f"{name}.weight", data, raw_dtype=stored)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def llama_rate(program: Path, kind: str, tokens: int) -> float:
    """Its Vulkan back end passes over a software device unless told its number."""
    with tempfile.TemporaryDirectory() as folder:
        write_gguf(path := Path(folder, "model.gguf"), kind)
        options = f"-dev Vulkan0 -ngl 99 -p 0 -n {tokens} -r 1 -o json".split()
        environment = {"GGML_VK_VISIBLE_DEVICES": "0", **os.environ}
        report = subprocess.check_output([program, "-m", path, *options], env=environment)
    return float(json.loads(report)[0]["avg_ts"])


def latencies(detect: Callable[[], object]) -> list[float]:
    """With pauses, in which a writer gets going again."""
    times = []
    for _ in range(FRAMES // 4):
        time.sleep(0.1)
        start = time.perf_counter()
        detect()
        times.append(time.perf_counter() - start)
    return times


def detect_beside_writer() -> str:
    with Daemon() as daemon, Client(daemon.socket) as writing, Client(daemon.socket) as urgent:
        decoder = Decoder(writing, writing.load(model_path("smollm2-q4")), CAPACITY)
        tokens, stop = decoder.generate(prompt()), threading.Event()
        frame = {"images": picture(320, 320)}
        detect = partial(urgent.infer, urgent.load(model_path("yolo")), frame, priority="high")
        for _ in range(WARM_UP):
            detect()
            next(tokens)

        def write() -> None:
            while not stop.is_set():
                next(tokens)

        alone, beside, before = [], [], decoder.length
        for _ in range(4):
            alone += latencies(detect)
            stop.clear()
            writer = threading.Thread(target=write)
            writer.start()
            beside += latencies(detect)
            stop.set()
            writer.join()
    first, second = (statistics.median(times) * 1000 for times in (alone, beside))
    return (
        f"A detector at high priority: {first:.0f} ms alone, and {second:.0f} ms while "
        f"{decoder.length - before} tokens were written: {second / first:.2f} times (target 1.5)"
    )


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--other", type=Path, help="the folder of another tkd")
    parser.add_argument("--llama", type=Path, help="llama.cpp's llama-bench, built with Vulkan")
    parser.add_argument("--tokens", type=int, default=32)
    options = parser.parse_args()
    engines: dict[str, Callable[[str], AbstractContextManager[Feed]]] = {"tkd": in_place}
    if options.other:
        engines["Other tkd"] = partial(on_other_build, options.other)
    engines["ONNX Runtime CPU"] = on_onnx_runtime
    found = rates([start(name) for start in engines.values() for name in MODELS], options.tokens)
    rows = dict(zip(engines, zip(found[::2], found[1::2], strict=True), strict=True))
    print("| Tokens a second | 4 bits | float32 |\n|---|---|---|")
    for engine, (packed, plain) in rows.items():
        print(f"| {engine} | {packed:.1f} | {plain:.1f} |", flush=True)
    if options.llama:
        packed, plain = (
            llama_rate(options.llama, kind, options.tokens) for kind in MODELS.values()
        )
        print(f"| llama.cpp Vulkan | {packed:.1f} | {plain:.1f} |", flush=True)
    print(f"\n{detect_beside_writer()}")


if __name__ == "__main__":
    main()
