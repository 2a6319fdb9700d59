"""Writes the model that docs/architecture.md follows: python small_model.py small.onnx"""

import sys

import onnx
import onnx.parser

TEXT = """
<ir_version: 8, opset_import: ["": 13]>
small (float[1, 4, 10, 10] x) => (float[1, 32, 8, 8] y) {
    convolved = Conv(x, weights, bias)
    rectified = Relu(convolved)
    y = Softmax<axis = 1>(rectified)
}
"""

model = onnx.parser.parse_model(TEXT)
for name, shape, count in (("weights", (32, 4, 3, 3), 1152), ("bias", (32,), 32)):
    ramp = [i / count for i in range(count)]
    model.graph.initializer.append(
        onnx.helper.make_tensor(name, onnx.TensorProto.FLOAT, shape, ramp)
    )
onnx.save(model, sys.argv[1])
