"""Chats with SmolLM2-135M-Instruct, and streams its answers.

    pip install 'tokenizers>=1' onnxruntime-genai onnx-ir torch transformers
    python -m onnxruntime_genai.models.builder -m HuggingFaceTB/SmolLM2-135M-Instruct \\
        -p int4 -e cpu -o smollm2
    python chat.py smollm2/model.onnx smollm2/tokenizer.json

Each line of the input is a turn. The key-value cache stays on the GPU, and is updated in place.
"""

import argparse
import sys
from collections.abc import Iterator, Sequence

import numpy as np

import tkclient

SYSTEM = "<|im_start|>system\nYou are a helpful assistant.<|im_end|>\n"
TURN = "<|im_start|>user\n{}<|im_end|>\n<|im_start|>assistant\n"
END = "<|im_end|>"


class Decoder:
    """One conversation with a model from onnxruntime-genai's builder.

    The cache and the mask have `capacity` tokens from the start, so every step has the same shapes,
    and tkd runs them all on one plan.
    """

    def __init__(self, client: tkclient.Client, model: tkclient.Model, capacity: int) -> None:
        self.client, self.model, self.capacity = client, model, capacity
        self.length = 0
        self.cache = {
            port.name: self._zeros(port) for port in model.inputs if port.name.startswith("past_")
        }
        self.presents = [name.replace("past_key_values", "present") for name in self.cache]

    def _zeros(self, port: tkclient.Port) -> tkclient.Resident:
        _, heads, _, width = port.shape or []
        shape = np.array([1, heads, self.capacity, width])
        outputs: list[tkclient.Resident]
        outputs = self.client.op("Expand", [np.zeros(1, port.dtype), shape], keep=True)
        return outputs[0]

    def feed(self, tokens: Sequence[int]) -> tkclient.Array:
        """Adds tokens, and gives the logits of the next. After an error the cache is gone."""
        self.length += len(tokens)
        if self.length > self.capacity:
            raise OverflowError(f"the conversation is past {self.capacity} tokens")
        mask = (np.arange(self.capacity) < self.length).astype(np.int64)
        past = {name: tensor.donate() for name, tensor in self.cache.items()}
        inputs = {"input_ids": np.array([tokens]), "attention_mask": mask[None]}
        outputs = self.client.infer(self.model, inputs | past, keep=self.presents)
        self.cache = {old: outputs[new] for old, new in zip(past, self.presents, strict=True)}
        return np.asarray(outputs["logits"][0, -1])

    def generate(self, prompt: Sequence[int]) -> Iterator[int]:
        """The likeliest token each time. One enters the cache only when the next is asked for."""
        while True:
            prompt = [int(self.feed(prompt).argmax())]
            yield prompt[0]


def chat(decoder: Decoder, tokenizer_file: str, most_tokens: int) -> None:
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(tokenizer_file).compile()
    before = SYSTEM
    for line in sys.stdin:
        prompt = tokenizer.encode(before + TURN.format(line.strip())).ids
        text = tokenizer.decode_stream()
        for count, token in enumerate(decoder.generate(prompt)):
            if token == tokenizer.token_to_id(END) or count == most_tokens:
                break
            print(text.step(token) or "", end="", flush=True)
        print(flush=True)
        before = f"{END}\n"


def main() -> None:
    parser = argparse.ArgumentParser(description="Answers each line of its input.")
    parser.add_argument("model")
    parser.add_argument("tokenizer")
    parser.add_argument("--context", type=int, default=2048, help="tokens in the conversation")
    parser.add_argument("--answer", type=int, default=256, help="most tokens in an answer")
    options = parser.parse_args()
    try:
        with tkclient.Client() as client:
            decoder = Decoder(client, client.load(options.model), options.context)
            chat(decoder, options.tokenizer, options.answer)
    except (tkclient.Error, OverflowError) as error:
        sys.exit(f"chat: {error}")


if __name__ == "__main__":
    main()
