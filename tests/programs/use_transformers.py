"""Programs that know nothing of tkd. The first argument names one, which prints its result."""

import json
import sys
from pathlib import Path

import numpy as np


def embed(model: str) -> object:
    from sentence_transformers import SentenceTransformer

    encoder = SentenceTransformer(model, backend="onnx", device="cpu")
    return encoder.encode(["The ferry leaves at eight.", "Knead the dough."]).tolist()


def generate(model: str) -> object:
    import torch
    from optimum.onnxruntime import ORTModelForCausalLM

    generator = ORTModelForCausalLM.from_pretrained(model, use_io_binding=True)
    assert generator.use_io_binding
    prompt = torch.tensor([[464, 3139, 286, 4881, 318]])  # The capital of France is
    mask = torch.ones_like(prompt)
    return generator.generate(prompt, attention_mask=mask, max_new_tokens=8).tolist()


def transcribe(model: str, samples: str) -> object:
    import onnx_asr

    whisper = onnx_asr.load_model("whisper", model)
    return whisper.recognize(np.load(samples).astype(np.float32), language="en")


def export(source: str, task: str, target: str) -> None:
    from optimum.exporters.onnx import main_export

    main_export(source, Path(target), task, do_validation=False)


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
