"""The daemon answers a mistyped name with the nearest right one."""

import numpy as np
import pytest

from oracle import text_model
from tkclient import Error

X = np.ones(2, np.float32)


@pytest.mark.parametrize(
    ("call", "name"),
    [
        (lambda client: client.op("reduce_sum", [X]), "ReduceSum"),
        (lambda client: client.op("Neg", [X], priorty="low"), "priority"),
        (lambda client: client.op("Neg", [X], opset=99), None),
        (lambda client: client.op("x" * 5000, [X]), None),
        (lambda client: client.infer("negatoin", {"input_ids": X}), "negation"),
        (lambda client: client.infer("negation", {"input": X}), "input_ids"),
        (lambda client: client.infer("negation", {"y": X}), None),
        (lambda client: client.infer("negation", {"input_ids": X}, ["Logit"]), "logits"),
    ],
)
def test_the_nearest_name_is_suggested_if_one_is_near(client, call, name):
    graph = "g (float[2] input_ids) => (float[2] logits) { logits = Neg(input_ids) }"
    model = client.load(text_model(graph).SerializeToString(), "negation")
    with pytest.raises(Error) as refusal:
        call(client)
    client.unload(model)
    assert refusal.value.message.partition("; did you mean ")[2] == (f'"{name}"?' if name else "")
