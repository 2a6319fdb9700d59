"""Frigate's side of its detector protocol, the bridge's process, and the boxes to expect."""

import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import onnxruntime
import zmq

from commands import ENVIRONMENT, TKCLIENT
from oracle import floats, ints, node_model

PATIENCE = 300_000  # milliseconds: the tests do not depend on speed
THRESHOLD = 0.4  # for score and for overlap


class Bridge:
    """`python -m tkclient frigate`, on a socket in a temporary folder."""

    def __init__(self, socket, *flags):
        self._folder = tempfile.TemporaryDirectory(prefix="tkd-")
        self._log = Path(self._folder.name, "log")
        self.endpoint = f"ipc://{self._folder.name}/detector"
        self._command = [*TKCLIENT, "frigate", self.endpoint, *flags]
        self._environment = ENVIRONMENT | {"TKD_SOCKET": socket}
        self._start()

    def _start(self):
        with self._log.open("ab") as log:
            self.process = subprocess.Popen(self._command, env=self._environment, stderr=log)

    def _stop(self):
        self.process.terminate()
        self.process.wait()

    def restart(self):
        self._stop()
        self._start()

    def log(self):
        return self._log.read_text()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with self._folder:
            self._stop()
            assert "Traceback" not in self.log(), self.log()


class Camera:
    """Sends what frigate/detectors/plugins/zmq_ipc.py does, as of Frigate's commit e3fa70189."""

    def __init__(self, endpoint, model, model_type="yologeneric"):
        self._endpoint, self._model, self._model_type = endpoint, model, model_type
        self._start_over()

    def _start_over(self):
        self._socket = zmq.Context.instance().socket(zmq.REQ)
        self._socket.linger = 0
        self._socket.connect(self._endpoint)
        name = {"model_name": "model.onnx"}
        answer = json.loads(self.ask({"model_request": True} | name))
        if not answer["model_available"]:
            answer = json.loads(self.ask({"model_data": True} | name, self._model))
        self.ready = answer.get("model_saved", True) and answer["model_loaded"]

    def ask(self, header, *frames, patience=PATIENCE):
        header = header if isinstance(header, bytes) else json.dumps(header).encode()
        self._socket.rcvtimeo = patience
        self._socket.send_multipart([header, *frames])
        (reply,) = self._socket.recv_multipart()
        return reply

    def detect(self, picture, patience=PATIENCE):
        """None if the reply is late."""
        layout = {"shape": picture.shape, "dtype": picture.dtype.name}
        header = layout | {"model_type": self._model_type}
        try:
            reply = self.ask(header, picture.tobytes(), patience=patience)
        except zmq.Again:
            self._socket.close()
            self._start_over()
            return None
        return np.frombuffer(reply, np.float32).reshape(20, 6)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._socket.close()


def _suppressed(corners, scores):
    """Indices of the best boxes, by ONNX Runtime's NonMaxSuppression."""
    boxes, scores = np.float32(corners)[None], np.float32(scores)[None, None]
    inputs = [boxes, scores, ints(20), floats(THRESHOLD), floats(THRESHOLD)]
    model, feeds = node_model("NonMaxSuppression", inputs, {})
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, feeds)[0][:, 2]


def _found(x, y, w, h, scores):
    return scores.argmax(), scores.max(), x - w / 2, y - h / 2, x + w / 2, y + h / 2


def _anchored(grids):
    anchors = [12, 16, 19, 36, 40, 28, 36, 75, 76, 55, 72, 146, 142, 110, 192, 243, 459, 401]
    for stride, grid, sides in zip((8, 16, 32), grids, np.reshape(anchors, (3, 3, 2)), strict=True):
        for anchor, row, column in np.ndindex(3, *grid.shape[2:]):
            x, y, w, h, objectness, *scores = np.split(grid[0, :, row, column], 3)[anchor]
            centre = (2 * x - 0.5 + column) * stride, (2 * y - 0.5 + row) * stride
            size = 4 * w * w * sides[anchor, 0], 4 * h * h * sides[anchor, 1]
            yield _found(*centre, *size, objectness * np.array(scores))


def _yolox(rows, height, width):
    cells = [(s, *cell) for s in (8, 16, 32) for cell in np.ndindex(height // s, width // s)]
    for (stride, row, column), fields in zip(cells, rows, strict=True):
        box = stride * np.array([fields[0] + column, fields[1] + row, *np.exp(fields[2:4])])
        yield _found(*box, fields[4] * fields[5:])


def _candidates(model_type, outputs, height, width):
    """Rows of class, score, left, top, right and bottom, and the picture's size in their units."""
    match model_type, outputs:
        case "yologeneric", [table]:
            return [_found(*row[:4], row[4:]) for row in table[0].T], (width, height)
        case "yologeneric", grids:
            return list(_anchored(grids)), (width, height)
        case "yolox", [table]:
            return list(_yolox(table[0], height, width)), (width, height)
        case "yolonas", [table]:
            return table[table[:, 6] >= 0][:, [6, 5, 1, 2, 3, 4]], (width, height)
        case "ssd", [table]:
            return table[table[..., 0] >= 0][:, 1:], (1, 1)
        case "rfdetr", [boxes, logits]:
            odds = np.exp(np.float64(logits[0]))
            pairs = zip(boxes[0], odds / odds.sum(1, keepdims=True), strict=True)
            return [_found(*box, scores[1:]) for box, scores in pairs], (1, 1)
        case "dfine", [labels, boxes, scores]:
            return np.column_stack([labels[0], scores[0], boxes[0]]), (height, width)
    raise ValueError(model_type)


def expected_boxes(model, picture, model_type="yologeneric"):
    """Frigate's table, from ONNX Runtime's outputs and with no part of it computed by tkd."""
    session = onnxruntime.InferenceSession(model)
    size = picture.shape[2:]
    names = [port.name for port in session.get_inputs()]
    outputs = session.run(None, dict(zip(names, [picture, np.int64([size])], strict=False)))
    rows, sides = _candidates(model_type, outputs, *size)
    rows = np.float64(rows)
    if model_type in ("ssd", "yolonas"):
        best = [i for i in np.argsort(-rows[:, 1], kind="stable") if rows[i, 1] > THRESHOLD][:20]
    else:
        best = _suppressed(rows[:, 2:], rows[:, 1])
    table = np.zeros((20, 6), np.float32)
    table[: len(best), :2] = rows[best, :2]
    table[: len(best), 2:] = np.clip(rows[best, 2:] / np.tile(sides, 2), 0, 1)[:, [1, 0, 3, 2]]
    return table
