"""Where tkd departs from an ONNX test case, it gives ONNX Runtime's answer or the exact one."""

import ml_dtypes
import numpy as np
import onnx
import pytest

from cases import SUITES, read_tensors
from known import read_known_failures

ENTRIES = [entry for entry in read_known_failures() if entry.disputed]
CASES = {
    name: folder
    for suite in SUITES
    for name, folder in suite.cases().items()
    if any(entry.covers(name) for entry in ENTRIES)
}


def exact_inverse_dft(x):
    result = np.fft.ifft(x[..., 0].astype(np.float64) + 1j * x[..., 1], axis=1)
    return [np.stack([result.real, result.imag], -1).astype(x.dtype)]


@pytest.mark.parametrize("name", CASES)
def test_a_disputed_case_has_a_better_answer(oracle, name):
    model = onnx.load(CASES[name] / "model.onnx")
    inputs = zip(model.graph.input, read_tensors(CASES[name], "input"), strict=True)
    feeds = {port.name: tensor for port, tensor in inputs}
    expected = exact_inverse_dft(feeds["x"]) if "dft_inverse" in name else None
    if "BFLOAT16" in name:
        expected = [feeds["input"].astype(ml_dtypes.bfloat16)]
    oracle.check_model(model, feeds, expected=expected, atol=1e-7)
