"""Writes a request and its right answer as a folder that replay.c runs."""

import json
from pathlib import Path

import numpy as np

from samples import Array

Tensors = dict[str, Array]


def write_case(folder: Path, inputs: Tensors, outputs: Tensors, rtol: float, atol: float) -> None:
    """The caller adds the model, as model.onnx."""
    folder.mkdir(parents=True)
    for role, tensors in (("inputs", inputs), ("outputs", outputs)):
        for index, tensor in enumerate(tensors.values()):
            np.save(folder / f"{role}{index}.npy", tensor)
    manifest = {"inputs": list(inputs), "outputs": list(outputs), "rtol": rtol, "atol": atol}
    (folder / "case.json").write_text(json.dumps(manifest))
