"""Random nodes, with every attribute in play, for comparing tkd with ONNX Runtime.

A generator takes a Draw and returns the node's inputs. It need not be careful: a node that ONNX
Runtime refuses is drawn again. Where tkd keeps to the specification and ONNX Runtime does not,
`disputes.py` says so.
"""

from . import attention, images, numbers, tensors
from .draw import GENERATORS, SCHEMAS, Draw, Node

__all__ = ["GENERATORS", "SCHEMAS", "Draw", "Node", "attention", "images", "numbers", "tensors"]
