"""Where a large model's weights wait on the host."""

import re
import resource
from pathlib import Path

import numpy as np
import pytest
from onnx import numpy_helper

from oracle import seeded, text_model
from tkclient import Client


def files_of_weights(daemon):
    """The size and the resident part of each, in KiB."""
    mappings = Path(f"/proc/{daemon.process.pid}/smaps").read_text()
    found = re.findall(r"/var/tmp/#.*?Size: +(\d+).*?Rss: +(\d+)", mappings, re.DOTALL)
    return [(int(size), int(resident)) for size, resident in found]


@pytest.mark.parametrize("disk_has_room", [True, False])
def test_large_weights_leave_memory_and_serve_later_plans(own_daemon, disk_has_room):
    if not disk_has_room:
        resource.prlimit(own_daemon.process.pid, resource.RLIMIT_FSIZE, (1 << 22, 1 << 22))
    weights = seeded(2048, 2304)
    model = text_model("""g (float[N, 2048] x, int64[M] i) => (float[N, 2304] y, float[M, 2304] z) {
        y = MatMul(x, w)
        z = Gather(w, i)
    }""")
    model.graph.initializer.append(numpy_helper.from_array(weights, "w"))
    feeds = {"x": seeded(3, 2048), "i": np.array([2047, 0])}
    with Client(own_daemon.socket) as client:
        loaded = client.load(model.SerializeToString())
        product = client.infer(loaded, feeds, outputs=["y"])["y"]
        np.testing.assert_allclose(product, feeds["x"] @ weights, atol=1e-3)
        assert files_of_weights(own_daemon) == [(weights.nbytes // 1024, 0)] * disk_has_room
        rows = client.infer(loaded, feeds, outputs=["z"])["z"]
        np.testing.assert_array_equal(rows, weights[feeds["i"]])
