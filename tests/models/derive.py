"""Makes the float16, quantised, fused and optimised forms of a model with ONNX Runtime's tools."""

import logging
from pathlib import Path
from types import SimpleNamespace

import onnx
import onnxruntime
from onnxruntime.quantization import QuantFormat, quantize_static
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from onnxruntime.transformers.float16 import convert_float_to_float16
from onnxruntime.transformers.fusion_options import FusionOptions
from onnxruntime.transformers.onnx_model import OnnxModel
from onnxruntime.transformers.optimizer import optimize_model

from samples import picture

logging.disable(logging.INFO)  # importing the quantiser makes every library talkative


def to_float16(source: Path, target: Path) -> None:
    model = convert_float_to_float16(onnx.load(source), keep_io_types=True)
    OnnxModel(model).save_model_to_file(str(target))  # also sorts the casts into place


def to_four_bits(source: Path, target: Path) -> None:
    quantizer = MatMulNBitsQuantizer(onnx.load(source), block_size=32, is_symmetric=True)
    quantizer.process()
    quantizer.model.save_model_to_file(str(target))


def to_qdq(source: Path, target: Path) -> None:
    """Quantises a picture classifier statically, calibrated on seeded pictures."""
    feeds = ({"pixel_values": picture(224, 224, seed)} for seed in range(4))
    reader = SimpleNamespace(get_next=lambda: next(feeds, None))
    quantize_static(source, target, reader, quant_format=QuantFormat.QDQ, per_channel=True)


def fuse_transformer(source: Path, target: Path, split: bool = False) -> None:
    """Fuses BERT into com.microsoft ops: Attention, or with `split` MultiHeadAttention."""
    options = FusionOptions("bert")
    options.use_multi_head_attention = split
    model = optimize_model(str(source), "bert", optimization_options=options, opt_level=0)
    model.save_model_to_file(str(target))


def optimize(source: Path, target: Path) -> None:
    """Saves a model as ONNX Runtime optimises it for no particular processor."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(target)
    options.log_severity_level = 3
    onnxruntime.InferenceSession(source, options)
