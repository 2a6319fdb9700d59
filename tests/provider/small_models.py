"""Models for the provider's tests, and sessions of them."""

import numpy as np
import onnx
import onnxruntime

from oracle import seeded
from tkclient import provider


def model(graph, opset=21, **weights):
    opsets = f'["": {opset}, "ai.onnx.ml": 3]'
    made = onnx.parser.parse_model(f"<ir_version: 10, opset_import: {opsets}> {graph}")
    for name, value in weights.items():
        made.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(value), name))
    return made.SerializeToString()


def on_tkd(onnx_file, daemon, **settings):
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    provider.add_to(options, **{"socket": daemon.socket, "min_elements": 0} | settings)
    return onnxruntime.InferenceSession(onnx_file, options, enable_fallback=0)


def on_cpu(onnx_file):
    return onnxruntime.InferenceSession(onnx_file, providers=["CPUExecutionProvider"])


def parts(session):
    """The ops of each part that tkd runs."""
    groups = session.get_provider_graph_assignment_info()
    ours = (group for group in groups if group.ep_name == provider.NAME)
    return [sorted(node.op_type for node in group.get_nodes()) for group in ours]


WEIGHT = seeded(256, 256) / 16
DENSE = model("g (float[N,256] x) => (float[N,256] y) { p = MatMul(x, w) y = Tanh(p) }", w=WEIGHT)
ENDLESS = model(
    """g (float[1] x, int64 turns) => (float[1] y) {
        y = Loop(turns, , x) <body = b (int64 i, bool c, float[1] a) => (bool d, float[1] n) {
            d = Identity(c) n = Neg(a) }> }"""
)


def dense(x):
    return np.tanh(x @ WEIGHT)
