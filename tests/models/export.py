"""Exports one model from PyTorch: export.py KIND TARGET [WEIGHTS_FOLDER].

Runs in the environment of export-requirements.txt, which fetch.py makes.
"""

import json
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import onnx
import timm
import torch
import transformers

from detector import Detector

Axes = dict[str, dict[int, str]]


class Traced(torch.nn.Module):
    """Gives a model the flat, positional signature that tracing needs."""

    def __init__(self, model: torch.nn.Module, call: Callable[..., Any]) -> None:
        super().__init__()
        self.model, self.call = model, call

    def forward(self, *inputs: torch.Tensor) -> Any:
        return self.call(*inputs)


def write(
    model: torch.nn.Module,
    examples: list[Any],
    inputs: Axes,
    outputs: Axes,
    target: str,
    opset: int,
) -> None:
    torch.onnx.export(
        model.eval(),
        tuple(examples),
        target,
        input_names=list(inputs),
        output_names=list(outputs),
        dynamic_axes=inputs | outputs,
        opset_version=opset,
    )


def write_classifier(model: torch.nn.Module, target: str, opset: int) -> None:
    inputs, outputs = {"pixel_values": {0: "batch"}}, {"logits": {0: "batch"}}
    write(model, [torch.zeros(2, 3, 224, 224)], inputs, outputs, target, opset)


def export_timm(target: str, folder: str) -> None:
    architecture = json.loads(Path(folder, "config.json").read_text())["architecture"]
    model = timm.create_model(architecture, checkpoint_path=f"{folder}/model.safetensors")
    write_classifier(model, target, 17)


def calibrated(model: torch.nn.Module, side: int) -> torch.nn.Module:
    """Measures the batch norms of seeded weights, without which the output ignores the input."""
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = None
    model.train()(torch.nn.functional.interpolate(torch.randn(8, 3, 12, 12), side, mode="bicubic"))
    return model


def export_seeded_timm(target: str, architecture: str) -> None:
    write_classifier(calibrated(timm.create_model(architecture), 224), target, 17)


def export_yolo(target: str) -> None:
    example = torch.zeros(1, 3, 320, 320)
    write(calibrated(Detector(320), 320), [example], {"images": {}}, {"output0": {}}, target, 17)


def load(architecture: Any, folder: str, **options: Any) -> Any:
    return architecture.from_pretrained(folder, attn_implementation="eager", **options)


def export_vit(target: str, folder: str) -> None:
    model = load(transformers.ViTForImageClassification, folder)
    write_classifier(Traced(model, lambda pixels: model(pixels).logits), target, 17)


def export_detr(target: str, folder: str) -> None:
    model = load(transformers.DetrForObjectDetection, folder, use_pretrained_backbone=False)
    inputs = {"pixel_values": {0: "batch", 2: "height", 3: "width"}}
    outputs = {"logits": {0: "batch"}, "pred_boxes": {0: "batch"}}
    traced = Traced(model, lambda pixels: model(pixels)[:2])
    write(traced, [torch.zeros(2, 3, 256, 320)], inputs, outputs, target, 14)


def export_whisper(target: str, folder: str) -> None:
    encoder = load(transformers.WhisperModel, folder).encoder
    inputs, outputs = {"input_features": {0: "batch"}}, {"last_hidden_state": {0: "batch"}}
    traced = Traced(encoder, lambda features: encoder(features).last_hidden_state)
    write(traced, [torch.zeros(2, 80, 3000)], inputs, outputs, target, 14)


def export_gpt2(target: str, folder: str) -> None:
    """One graph for the prompt and for each later token: the prompt comes with an empty cache."""
    model = load(transformers.GPT2LMHeadModel, folder)

    def step(ids: Any, mask: Any, positions: Any, *cache: Any) -> Any:
        past = tuple(zip(cache[::2], cache[1::2], strict=True))
        result = model(ids, past_key_values=past, attention_mask=mask, position_ids=positions)
        return result.logits, *(tensor for layer in result.past_key_values for tensor in layer)

    slots = [f"{n}.{part}" for n in range(model.config.n_layer) for part in ("key", "value")]
    tokens = {0: "batch", 1: "sequence"}
    inputs = {"input_ids": tokens, "attention_mask": {0: "batch", 1: "total"}}
    inputs["position_ids"] = tokens
    inputs |= {f"past_key_values.{slot}": {0: "batch", 2: "past"} for slot in slots}
    outputs = {"logits": tokens} | {f"present.{slot}": {0: "batch", 2: "total"} for slot in slots}
    examples = [torch.ones(2, length, dtype=torch.int64) for length in (3, 8, 3)]
    examples += [torch.zeros(2, 12, 5, 64) for _ in slots]
    write(Traced(model, step), examples, inputs, outputs, target, 14)


def export_decoder(target: str, folder: str, precision: str) -> None:
    """With onnxruntime-genai's model builder, whose external data is then put into the file."""
    with tempfile.TemporaryDirectory(dir=Path(target).parent) as built:
        builder = [sys.executable, "-m", "onnxruntime_genai.models.builder"]
        options = ["-i", folder, "-o", built, "-c", f"{built}/cache", "-p", precision, "-e", "cpu"]
        options += ["--extra_options", "hf_token=false", "hf_remote=false"]
        subprocess.run([*builder, *options], check=True, stdout=subprocess.DEVNULL)
        onnx.save(onnx.load(f"{built}/model.onnx"), target)


EXPORTERS: dict[str, Callable[..., None]] = {
    "timm": export_timm,
    "mobilenetv2": partial(export_seeded_timm, architecture="mobilenetv2_100"),
    "mobilenetv3": partial(export_seeded_timm, architecture="mobilenetv3_small_100"),
    "yolo": export_yolo,
    "vit": export_vit,
    "detr": export_detr,
    "whisper": export_whisper,
    "gpt2": export_gpt2,
    "decoder": partial(export_decoder, precision="fp32"),
    "decoder-q4": partial(export_decoder, precision="int4"),
}

if __name__ == "__main__":
    warnings.simplefilter("ignore", torch.jit.TracerWarning)
    torch.manual_seed(0)
    with torch.no_grad():
        EXPORTERS[sys.argv[1]](*sys.argv[2:])
