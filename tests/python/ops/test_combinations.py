"""Random combinations of attributes, drawn by combinations/, against ONNX Runtime."""

import os

import pytest
from onnxruntime.capi import onnxruntime_pybind11_state as runtime

from agreement import difference
from combinations import GENERATORS, SCHEMAS, Draw
from combinations.disputes import DISPUTES, expected_outputs
from oracle import Oracle, onnx_runtime

SEED = os.environ.get("TKD_TEST_SEED", "1")
ROUNDS = int(os.environ.get("TKD_TEST_COMBINATIONS", "2"))
REFUSALS = (
    NotImplementedError,
    runtime.Fail,
    runtime.InvalidArgument,
    runtime.InvalidGraph,
    runtime.NotImplemented,
    runtime.RuntimeException,
)
NOT_DRAWN = {
    "a lone node cannot take or give a sequence": "ConcatFromSequence SplitToSequence",
    "their numbers are not ONNX Runtime's": """Bernoulli Multinomial RandomNormal RandomNormalLike
        RandomUniform RandomUniformLike""",
    "their attributes do not combine": """Cast CastLike Constant If
        com.microsoft.EmbedLayerNormalization""",
    "they have no generator, only tables of cases in the other files here": """
        com.microsoft.BranchwiseRMSNorm com.microsoft.CausalConvWithState
        com.microsoft.DecoderMaskedMultiHeadAttention com.microsoft.DynamicQuantizeLSTM
        com.microsoft.FusedConv com.microsoft.FusedGemm com.microsoft.GatedDeltaNet
        com.microsoft.GatedRMSNorm com.microsoft.GatherBlockQuantized
        com.microsoft.LinearAttention com.microsoft.MRotaryEmbedding com.microsoft.MatMulBnb4
        com.microsoft.QAttention com.microsoft.TransposeMatMul
        com.microsoft.VarlenCausalConvWithState""",
}


def runnable_node(draw, op):
    """A node that ONNX Runtime runs, and its outputs."""
    for _ in range(100):
        node = draw.node(op)
        try:
            return node, expected_outputs(node)
        except REFUSALS as error:
            refusal = error
    raise refusal


@pytest.mark.parametrize("op", GENERATORS)
def test_like_onnx_runtime(client, op):
    draw = Draw(f"{op} {SEED}")
    for _ in range(ROUNDS * GENERATORS[op].share):
        node, expected = runnable_node(draw, op)
        print(f"seed {SEED}: {node}")
        Oracle(client).check_model(*node.model(), expected=expected, atol=1e-4)


def test_every_op_with_several_attributes_is_drawn(client):
    several = {
        op
        for op in client.info()["ops"]
        if any(len(schema.attributes) > 1 for schema in SCHEMAS.get(op, {}).values())
    }
    assert several - GENERATORS.keys() == set(" ".join(NOT_DRAWN.values()).split())


@pytest.mark.parametrize("dispute", DISPUTES, ids=lambda dispute: dispute.fault)
def test_a_dispute_stands(client, dispute):
    assert dispute.covers(dispute.example)
    model, feeds = dispute.example.model()
    ours = Oracle(client).check_model(model, feeds, expected=dispute.answer(dispute.example))
    theirs = onnx_runtime(model, feeds)
    assert any(difference(a, b) for a, b in zip(ours, theirs, strict=True))
