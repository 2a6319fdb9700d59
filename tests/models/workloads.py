"""What each model is asked, and how closely its answers must match ONNX Runtime's."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import onnxruntime

from agreement import difference
from fetch import GPT2, MINILM, PIPER, PIPER_VOICE, hub_file, model_path
from samples import Array, picture, printed

Tensors = dict[str, Array]
Infer = Callable[[Tensors], Tensors]
Tolerance = Callable[[Array, Array], str | None]


class Mismatch(Exception):
    pass


def in_norm(share: float, actual: Array, expected: Array) -> str | None:
    """For quantised activations, where a last-bit difference can round a value the other way."""
    if found := difference(actual, expected, atol=np.finfo(np.float32).max.item()):
        return found
    error = np.linalg.norm(actual - expected) / np.linalg.norm(expected)
    return f"the error is {error:.1%} of the output's norm" if error > share else None


# docs/models.md gives the grounds for each.
FLOAT32 = partial(difference, rtol=1e-3, atol=1e-3)
FLOAT16 = partial(difference, rtol=1e-2, atol=1e-2)
STATIC_INT8 = partial(in_norm, 0.02)
DYNAMIC_INT8 = partial(in_norm, 0.15)

SENTENCES = (
    "A daemon shares one graphics card among all the programs on a machine.",
    "The weather turned cold before the apples were in.",
    "Is this short?",
)
PHONEMES = "ðə wˈɛðɚ tˈɜːnd kˈoʊld."  # noqa: RUF001 ("The weather turned cold.")


@dataclass(frozen=True)
class Workload:
    input: str  # of its last request, which is the one that is timed
    drive: Callable[[Infer], object]
    tolerance: Tolerance = FLOAT32


def token_ids(repository: str, words: list[str]) -> list[int]:
    """The texts here use only words that are single tokens."""
    vocabulary = json.loads(hub_file(repository, "tokenizer.json").read_bytes())["model"]["vocab"]
    return [vocabulary[word] for word in words]


def bert_feeds(ids: Array) -> Tensors:
    mask = (ids != 0).astype(np.int64)
    return {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}


def embed(infer: Infer) -> None:
    texts = (re.findall(r"\w+|\S", sentence.lower()) for sentence in SENTENCES)
    rows = [token_ids(MINILM, ["[CLS]", *words, "[SEP]"]) for words in texts]
    length = max(map(len, rows))
    infer(bert_feeds(np.array([row + [0] * (length - len(row)) for row in rows])))
    infer(bert_feeds(np.resize(np.concatenate(rows), (1, 128))))


def look(name: str, height: int, width: int, infer: Infer) -> None:
    infer({name: picture(height, width, seed=7)})


def read(text: str, height: int, width: int, infer: Infer) -> None:
    infer({"x": printed(text, height, width)})


def generate(infer: Infer) -> None:
    """A prompt, then four tokens, each from the cache and the choice of the step before."""
    prompt = ["The", "Ġcapital", "Ġof", "ĠFrance", "Ġis"]  # Ġ is GPT-2's space
    ids, seen = np.array([token_ids(GPT2, prompt)]), 0
    slots = [f"{layer}.{part}" for layer in range(12) for part in ("key", "value")]
    cache = {slot: np.zeros((1, 12, 0, 64), np.float32) for slot in slots}
    for _ in range(5):
        positions = np.arange(seen, seen + ids.size)[None]
        seen += ids.size
        mask = np.ones((1, seen), np.int64)
        feeds = {"input_ids": ids, "attention_mask": mask, "position_ids": positions}
        outputs = infer(feeds | {f"past_key_values.{slot}": cache[slot] for slot in slots})
        cache = {slot: outputs[f"present.{slot}"] for slot in slots}
        ids = outputs["logits"][:, -1:].argmax(-1)


def listen(infer: Infer) -> None:
    infer({"input_features": picture(80, 3000)[:, 0]})


def piper_feeds() -> Tensors:
    """With both noise scales at 0, so that the voice is repeatable."""
    voice = json.loads(hub_file(PIPER, f"{PIPER_VOICE}.json").read_bytes())
    ids = [voice["phoneme_id_map"][symbol][0] for symbol in "_".join(f"^{PHONEMES}$")]
    scales = np.array([0, 1, 0], np.float32)
    return {"input": np.array([ids]), "input_lengths": np.array([len(ids)]), "scales": scales}


def speak(infer: Infer) -> None:
    infer(piper_feeds())


def detect_speech(infer: Infer) -> None:
    """Silence and then Piper's speech, in chunks that carry the state, at both sample rates."""
    speech = onnxruntime.InferenceSession(model_path("piper")).run(None, piper_feeds())[0].ravel()
    for rate, context, step in ((8000, 32, 256), (16000, 64, 512)):
        times = np.arange(-4 * step, 12 * step + context) * 22050 / rate
        audio = np.interp(times, np.arange(speech.size), speech, left=0).astype(np.float32)
        state = np.zeros((2, 1, 128), np.float32)
        for start in range(0, 16 * step, step):
            chunk = audio[None, start : start + context + step]
            state = infer({"input": chunk, "state": state, "sr": np.array(rate)})["stateN"]


classify = partial(look, "pixel_values", 224, 224)

WORKLOADS = {
    "minilm": Workload("128 tokens", embed),
    "minilm-fp16": Workload("128 tokens", embed, FLOAT16),
    "minilm-int8": Workload("128 tokens", embed, DYNAMIC_INT8),
    "minilm-q4": Workload("128 tokens", embed),
    "minilm-fused": Workload("128 tokens", embed),
    "minilm-fused-mha": Workload("128 tokens", embed),
    "resnet18": Workload("224 x 224", classify),
    "resnet18-qdq": Workload("224 x 224", classify, STATIC_INT8),
    "resnet50": Workload("224 x 224", classify),
    "mobilenetv2": Workload("224 x 224", classify),
    "mobilenetv3": Workload("224 x 224", classify),
    "vit": Workload("224 x 224", classify),
    "detr": Workload("480 x 640", partial(look, "pixel_values", 480, 640)),
    "yolo": Workload("320 x 320", partial(look, "images", 320, 320)),
    "gpt2": Workload("1 token after 8", generate),
    "whisper-encoder": Workload("30 s", listen),
    "piper": Workload("4 words", speak),
    "silero-vad": Workload("32 ms", detect_speech),
    "ppocr-det": Workload("320 x 640", partial(read, "\n".join(SENTENCES), 320, 640)),
    "ppocr-cls": Workload("48 x 192", partial(read, "This way up", 48, 192)),
    "ppocr-rec": Workload("48 x 320", partial(read, "Invoice 2041: paid", 48, 320)),
}


def timed_request(name: str) -> Tensors:
    """The last request of a workload whose requests do not depend on its answers."""
    requests: list[Tensors] = []

    def record(feeds: Tensors) -> Tensors:
        requests.append(feeds)
        return {}

    WORKLOADS[name].drive(record)
    return requests[-1]
