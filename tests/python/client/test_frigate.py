"""The bridge for Frigate, with models whose outputs the test writes into the picture."""

import asyncio
import json
import math
import re
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose

from commands import ENVIRONMENT, TKCLIENT
from frigate import Bridge, Camera, expected_boxes
from oracle import seeded, text_model
from test_client import NEGATE
from tkclient._channel import Channel
from tkclient._frigate import bridge as bridge_module
from tkclient._frigate.detector import Detector

HEIGHT, WIDTH = 64, 96
PICTURE = (1, 3, HEIGHT, WIDTH)
YOLO = (1, 4 + 3, 200)
HEADER = {"shape": list(PICTURE), "dtype": "float32", "model_type": "yologeneric"}


def echo(*shapes, declared=f"float[1, 3, {HEIGHT}, {WIDTH}]"):
    """A model whose outputs, of these shapes, are the first values of its input."""
    nodes, start = [], 0
    for index, shape in enumerate(shapes):
        end = start + math.prod(shape)
        nodes.append(f"""from{index} = Constant <value_ints = [{start}]> ()
            to{index} = Constant <value_ints = [{end}]> ()
            shape{index} = Constant <value_ints = {list(shape)}> ()
            part{index} = Slice(flat, from{index}, to{index})
            y{index} = Reshape(part{index}, shape{index})""")
        start = end
    outputs = ", ".join(f"float{list(shape)} y{index}" for index, shape in enumerate(shapes))
    graph = f"""g ({declared} x) => ({outputs}) <int64[1] all = {{-1}}> {{
        values = Cast <to = 1> (x) flat = Reshape(values, all) {" ".join(nodes)} }}"""
    return text_model(graph).SerializeToString()


def holding(*outputs, shape=PICTURE, dtype=np.float32):
    values = np.concatenate([np.ravel(output) for output in outputs])
    return np.pad(values, (0, math.prod(shape) - values.size)).astype(dtype).reshape(shape)


def crowd(seed, best=1.0):
    """A picture for YOLO, with overlapping boxes of which some cross its edge."""
    centres = seeded(2, 200, low=0, high=1, seed=seed) * [[WIDTH], [HEIGHT]]
    sizes = seeded(2, 200, low=15, high=40, seed=seed + 100)
    return holding(centres, sizes, seeded(3, 200, low=0, high=best, seed=seed))


def assert_boxes(table, *rows):
    """Rows are class, score, top, left, bottom and right, in pixels."""
    expected = np.zeros((20, 6))
    expected[: len(rows)] = np.reshape(rows, (-1, 6)) / [1, 1, HEIGHT, WIDTH, HEIGHT, WIDTH]
    assert_allclose(table, expected, atol=1e-6)


def assert_sees_crowd(camera, seed=0, model=None):
    expected = expected_boxes(model or echo(YOLO), crowd(seed))
    assert_allclose(camera.detect(crowd(seed)), expected, atol=1e-6)


@pytest.fixture(scope="module")
def bridge(daemon):
    with Bridge(daemon.socket) as bridge:
        yield bridge


@pytest.fixture
def camera(bridge):
    with Camera(bridge.endpoint, echo(YOLO)) as camera:
        assert camera.ready
        yield camera


def detect(bridge, model, model_type, picture):
    with Camera(bridge.endpoint, model, model_type) as camera:
        return camera.detect(picture)


@pytest.mark.parametrize(("best", "counts"), [(1, [20]), (0.41, range(2, 20)), (0.39, [0])])
def test_boxes_are_those_of_an_independent_suppression(camera, best, counts):
    for seed in range(5):
        expected = expected_boxes(echo(YOLO), crowd(seed, best))
        assert np.count_nonzero(expected[:, 1]) in counts
        assert_allclose(camera.detect(crowd(seed, best)), expected, atol=1e-6)


@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
def test_candidates_may_be_rows_and_some_not_finite(bridge, layout):
    rows = np.zeros((1, 50, 7))
    rows[0, :4, :6] = [
        [30, 20, 20, 10, 0.1, 0.8],
        [31, 20, 20, 10, 0.7, 0.1],  # another class, but the same thing
        [np.nan, 20, 20, 10, 0.9, 0],
        [60, 20, np.inf, 10, 0.9, 0],
    ]
    shape, free = (PICTURE, "N, 3, H, W") if layout == "nchw" else ((1, 64, 96, 3), "N, H, W, 3")
    model = echo(rows.shape, declared=f"float[{free}]")
    table = detect(bridge, model, "yologeneric", holding(rows, shape=shape))
    assert_boxes(table, [1, 0.8, 15, 20, 25, 40])


def test_yolo_with_anchors(bridge):
    grids = [np.zeros((3, 7, HEIGHT // stride, WIDTH // stride)) for stride in (8, 16, 32)]
    grids[0][1, :, 3, 2] = 0.5, 0.25, 0.5, 0.5, 0.9, 0.1, 1  # the anchor of 19 x 36
    grids[1][0, :, 2, 4] = 0.25, 0.75, 0.5, 0.25, 0.5, 1, 0  # of 36 x 75
    grids[2][0, :, 0, 0] = 0.5, 0.5, 0.5, 0.5, 0.6, 0.6, 0  # scores only 0.36
    model = echo(*[(1, 21, *grid.shape[2:]) for grid in grids])
    table = detect(bridge, model, "yologeneric", holding(*grids))
    assert_boxes(table, [1, 0.9, 6, 10.5, 42, 29.5], [0, 0.5, 38.625, 46, 57.375, 82])


def test_yolox(bridge):
    rows = np.zeros((1, 8 * 12 + 4 * 6 + 2 * 3, 7))
    rows[0, 2 * 12 + 3] = 0.5, 0.5, math.log(2), 0, 0.5, 0, 1
    rows[0, -1] = 0, 0.5, 0, math.log(0.5), 1, 0.75, 0
    table = detect(bridge, echo(rows.shape), "yolox", holding(rows))
    assert_boxes(table, [0, 0.75, 40, 48, 56, 80], [1, 0.5, 16, 20, 24, 36])


def test_yolox_is_not_taken_for_a_transposed_yolo(bridge):
    rows = np.full((1, 126, 7), 0.75)
    assert_boxes(detect(bridge, echo(rows.shape), "yologeneric", holding(rows)))
    assert "model_type must be yolox, not 'yologeneric'" in bridge.log()


def test_key_points_are_not_taken_for_scores(bridge):
    assert_boxes(detect(bridge, echo(YOLO), "yologeneric", crowd(0, best=41)))
    assert "is no detector's" in bridge.log()


def test_yolo_nas(bridge):
    rows = [[0, 1, 2, 3, 4, 0.5, 7], [0, 1, 2, 3, 5, 0.75, 2], [0, 9, 9, 20, 20, 0.9, -1]]
    table = detect(bridge, echo((3, 7)), "yolonas", holding(rows))
    assert_boxes(table, [2, 0.75, 2, 1, 5, 3], [7, 0.5, 2, 1, 4, 3])


def numbers(*shape, low=0.0, high=1.0):
    return seeded(*shape, low=low, high=high, seed=math.prod(shape))


def corners(count, scale=1):
    near = numbers(count, 2, low=-0.1, high=0.8)
    return np.hstack([near, near + 0.2 + near[::-1] / 4]) * scale


CLASSES = np.arange(60) % 9 - 1  # -1 marks an unused row
OUTPUTS = {
    "rfdetr": [numbers(1, 60, 4, low=0.1, high=0.9), numbers(1, 60, 9, low=-4, high=4)],
    "ssd": [np.column_stack([CLASSES, CLASSES[::-1] + 1, numbers(60), corners(60)])[None, None]],
    "yolonas": [np.column_stack([np.zeros(60), corners(60, WIDTH), numbers(60), CLASSES])],
    "yolox": [numbers(1, 126, 8)],
    "yologeneric": [numbers(1, 21, HEIGHT // stride, WIDTH // stride) for stride in (8, 16, 32)],
}
D_FINE = text_model(f"""g (float{list(PICTURE)} images, int64[N, 2] orig_target_sizes)
    => (int64[N, 60] labels, float[N, 60, 4] boxes, float[N, 60] scores)
    <int64[2] row = {{1, -1}}, int64[4] parts = {{60, 240, 60, {math.prod(PICTURE) - 360}}},
     int64[3] fours = {{1, 60, 4}}, int64[2] twice = {{1, 2}}> {{
        flat = Reshape(images, row)
        classes, sides, scores, rest = Split <axis = 1> (flat, parts)
        labels = Cast <to = 7> (classes)
        size = Cast <to = 1> (orig_target_sizes)
        scale = Tile(size, twice)
        unit = Reshape(sides, fours)
        boxes = Mul(unit, scale) }}""").SerializeToString()


@pytest.mark.parametrize("model_type", [*OUTPUTS, "dfine"])
def test_each_type_agrees_with_an_independent_decoding(bridge, model_type):
    if model_type == "dfine":
        model, picture = D_FINE, holding(CLASSES + 1, corners(60), numbers(60))
    else:
        outputs = OUTPUTS[model_type]
        model, picture = echo(*[output.shape for output in outputs]), holding(*outputs)
    expected = expected_boxes(model, picture, model_type)
    assert np.count_nonzero(expected[:, 1]) > 5
    assert_allclose(detect(bridge, model, model_type, picture), expected, atol=1e-5)


def test_a_list_may_be_empty(client):
    settings = {"model_type": "yolonas", "width": WIDTH, "height": HEIGHT}
    assert_boxes(client.op("tkd.Detections", [np.zeros((0, 7), np.float32)], settings)[0])


def test_a_picture_may_be_bytes(bridge):
    model = echo((1, 7), declared=f"uint8{list(PICTURE)}")
    table = detect(bridge, model, "yolonas", holding([0, 1, 2, 3, 4, 1, 5], dtype=np.uint8))
    assert_boxes(table, [5, 1, 2, 1, 4, 3])


def test_each_detector_has_its_own_model_whatever_the_name(bridge):
    def watch(number):
        model = echo((1, 5 + number % 3, 200))
        with Camera(bridge.endpoint, model) as camera:
            for seed in range(number, number + 5):
                assert_sees_crowd(camera, seed, model)

    with ThreadPoolExecutor(6) as threads:
        list(threads.map(watch, range(6)))


def test_a_model_is_loaded_once_and_warm_before_the_first_picture(bridge, client):
    model = echo((1, 8, 200))
    before, start = client.stats(), len(bridge.log())
    with Camera(bridge.endpoint, model), Camera(bridge.endpoint, model) as second:
        for _ in range(3000):  # an upload is answered in time, even if the model is not ready
            if "is ready" not in bridge.log()[start:]:
                time.sleep(0.1)
        warm = client.stats()
        assert_sees_crowd(second, model=model)
    assert warm["plans_built"] > before["plans_built"]
    assert bridge.log()[start:].count("is ready for model_type yolo-generic, and takes") == 1
    for key in ("plans_built", "programs_compiled"):
        assert client.stats()[key] == warm[key]


def test_pictures_have_high_priority(daemon, monkeypatch):
    monkeypatch.setenv("TKD_PRIORITY", "low")
    with mock.patch.object(Channel, "run", autospec=True, side_effect=Channel.run) as run:
        detector = Detector(echo(YOLO), daemon.socket)
        detector.detect(HEADER, crowd(0).tobytes())
    assert {call.args[-1]["priority"] for call in run.call_args_list} == {"high"}


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        (NEGATE, "a detector takes one float32 or uint8 picture"),
        (echo(YOLO, declared="float[1, 3, 90000, 90000]"), "larger than a picture"),
        (echo((1, 1000)), "no model_type has outputs of [1, 1000]"),
        (echo((1, 100, 6)), "no model_type has outputs of [1, 100, 6]"),
        (echo((1, 3 * 126, 8)), "no model_type has outputs of [1, 378, 8]"),
        (echo((1, 9, 5), (1, 9, 4)), "no model_type has outputs of [1, 9, 5], [1, 9, 4]"),
    ],
    ids=["damaged", "not a detector", "huge", "a classifier", "YOLOv10", "YOLOv5", "swapped"],
)
def test_a_model_that_will_never_run_is_refused(bridge, camera, model, cause):
    with Camera(bridge.endpoint, model) as other:
        assert not other.ready
    assert cause in bridge.log().splitlines()[-1]
    assert_sees_crowd(camera)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (
            {"model_type": "ssd"},
            "needs [1, 1, n, 7], but the model gives [1, 7, 200]; try yolo-generic",
        ),
        ({"model_type": "yolo"}, "model_type must be yolo-generic, not 'yolo'"),
        ({"dtype": "uint8", "shape": [1, 3, HEIGHT, 4 * WIDTH]}, "input_dtype must be float"),
        ({"model_type": "yolox"}, "model_type yolox needs [1, cells, 5 + classes]"),
        ({"dtype": "object"}, "dtype must be float32 or uint8"),
        ({"shape": [1, 3, 2**62, 2**62]}, "bytes, not 73728"),
        ({"shape": [-1]}, "shape must be a list of sizes"),
        ({"shape": [3, HEIGHT, WIDTH]}, "input_tensor must be nchw or nhwc"),
        ({"shape": [1, HEIGHT, WIDTH, 3]}, "needs input_tensor: nchw, width: 96 and height: 64"),
    ],
    ids=str,
)
def test_a_wrong_setting_sees_nothing_and_is_logged_once(bridge, camera, change, cause):
    start = len(bridge.log())
    for _ in range(3):
        assert camera.ask(HEADER | change, crowd(0).tobytes()) == bytes(480)
    assert bridge.log()[start:].count(cause) == 1
    assert_sees_crowd(camera)


@pytest.mark.parametrize(
    ("frames", "cause"),
    [
        ([b"\xff"], "not a JSON object"),
        ([b"[" * 4000], "not a JSON object"),
        ([b" " * 5000], "of at most 4096"),
        ([b"{}"], "expected 2 frames, got 1"),
    ],
    ids=["binary", "deep", "long", "short"],
)
def test_a_stray_message_gets_an_error(camera, frames, cause):
    assert cause in json.loads(camera.ask(*frames))["error"]
    assert_sees_crowd(camera)


def test_late_replies_are_logged(daemon):
    with Bridge(daemon.socket, "--late", "0") as bridge:
        for _ in range(3):  # a reply is logged after it is sent
            detect(bridge, echo(YOLO), "yologeneric", crowd(0))
        assert bridge.log().count("a late reply") >= 2


def test_a_reply_that_frigate_gave_up_on_is_logged_with_a_timeout_to_set(daemon):
    with Bridge(daemon.socket) as bridge, Camera(bridge.endpoint, echo(YOLO)) as camera:
        assert_sees_crowd(camera)
        assert "late" not in bridge.log()
        daemon.process.send_signal(signal.SIGSTOP)
        threading.Timer(0.6, daemon.process.send_signal, [signal.SIGCONT]).start()
        assert camera.detect(crowd(0), patience=50) is None
        assert_sees_crowd(camera)
        assert bridge.log().count("is ready") == 1
        pattern = r"late reply, after (\d+) ms: set request_timeout_ms to at least (\d+)"
        ((taken, advised),) = re.findall(pattern, bridge.log())
        assert int(advised) > int(taken) > 50


def test_an_upload_waits_only_for_pictures_that_are_running_and_not_for_ever(monkeypatch):
    started, finish = threading.Event(), threading.Event()

    def run(*_):
        started.set()
        finish.wait()
        return np.zeros((20, 6), np.float32)

    made = mock.Mock(return_value=mock.Mock(detect=run, model_types=["ssd"], seconds=0.1))
    monkeypatch.setattr(bridge_module, "Detector", made)

    async def scenario():
        bridge, upload = bridge_module.Bridge("", math.inf), [b'{"model_data": true}', b"model"]
        await bridge.answer(b"first", upload)
        picture = asyncio.create_task(bridge.answer(b"first", [b"{}", b""]))
        await asyncio.to_thread(started.wait)
        try:
            with mock.patch.object(bridge_module, "_UPLOAD_PATIENCE", 0.01):
                assert (await bridge.answer(b"second", upload))["model_loaded"]
            patient = asyncio.create_task(bridge.answer(b"third", upload))
            assert not (await asyncio.wait([patient], timeout=0.05))[0]
        finally:
            finish.set()
        assert (await patient)["model_loaded"] and await picture == bytes(480)

    asyncio.run(scenario())
    assert made.call_count == 1


def test_frigate_outlasts_the_bridge_and_the_daemon(own_daemon):
    own_daemon.kill()
    with Bridge(own_daemon.socket) as bridge, Camera(bridge.endpoint, echo(YOLO)) as camera:
        assert camera.ready and "must wait: cannot reach tkd" in bridge.log()
        own_daemon.start()
        assert camera.detect(crowd(0), patience=200) is None
        assert_sees_crowd(camera)

        bridge.restart()
        assert camera.detect(crowd(0), patience=200) is None
        assert_sees_crowd(camera)

        own_daemon.restart()
        assert_sees_crowd(camera)


def failure(*command):
    done = subprocess.run(command, env=ENVIRONMENT, capture_output=True, text=True, timeout=300)
    assert done.returncode == 1
    return done.stderr


@pytest.mark.parametrize(
    ("words", "name"), [(["frigat"], "frigate"), (["frigate", "ipc://x", "--ltae", "1"], "--late")]
)
def test_a_mistyped_word_gets_the_nearest(words, name):
    done = subprocess.run([*TKCLIENT, *words], env=ENVIRONMENT, capture_output=True, text=True)
    assert f'did you mean "{name}"?' in done.stderr


def test_an_endpoint_that_cannot_be_used_is_named(tmp_path):
    endpoint = f"ipc://{tmp_path}/absent/detector"
    assert f"cannot listen on {endpoint}: No such file" in failure(*TKCLIENT, "frigate", endpoint)


def test_without_the_extra_it_says_what_to_install(tmp_path):
    script = (
        "import runpy, sys; sys.modules['zmq'] = None; runpy.run_module('tkclient', {}, '__main__')"
    )
    assert "tkclient[frigate]" in failure(
        sys.executable, "-c", script, "frigate", f"ipc://{tmp_path}/x"
    )
