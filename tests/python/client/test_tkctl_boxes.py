"""tkctl infer on detectors that always see one thing, in the middle of their picture."""

import json
import subprocess

import numpy as np
import onnx
import pytest
from PIL import ExifTags, Image

from oracle import text_model
from private_daemon import DEFAULT_BUILD

RF_DETR = """g (float[1, 3, 64, 64] x) => (float[1, n, 4] boxes, float[1, 2, 4] logits) {
    boxes = Constant <value = float[1, 2, 4] {0.5, 0.5, 0.5, 0.25, 0.1, 0.1, 0.1, 0.1}> ()
    logits = Constant <value = float[1, 2, 4] {0, 0, 0, 9, 9, 0, 0, 0}> () }"""
D_FINE = """g (float[1, 3, 64, 64] x, int64[1, 2] orig_target_sizes)
    => (int64[1, 1] labels, float[1, 1, 4] boxes, float[1, 1] scores)
    <float[1, 1, 4] unit = {0.25, 0.375, 0.75, 0.625}> {
    labels = Constant <value = int64[1, 1] {2}> ()
    sides = Cast <to = 1> (orig_target_sizes)
    scale = Concat <axis = 1> (sides, sides)
    boxes = Mul(unit, scale)
    scores = Constant <value = float[1, 1] {1}> () }"""


@pytest.fixture
def infer(daemon, tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6  # upright, it is 200 wide and 100 high
    Image.new("RGB", (100, 200), "navy").save(tmp_path / "a.png", exif=exif)
    (tmp_path / "labels.txt").write_text("0  person\n2  sea lion\n")

    def run(graph, *words):
        onnx.save(text_model(graph), tmp_path / "m.onnx")
        command = [DEFAULT_BUILD / "tkctl", "-s", daemon.socket, "infer", "m.onnx", "a.png", *words]
        return subprocess.check_output(command, cwd=tmp_path, text=True)

    return run


@pytest.mark.parametrize("graph", [RF_DETR, D_FINE], ids=["rfdetr", "dfine"])
def test_boxes_are_printed_with_their_labels(infer, graph):
    lines = infer(graph, "--labels", "labels.txt").splitlines()
    assert lines[0] == "# 1 box"
    assert lines[2].split() == ["sea", "lion", "1.00", "50", "25", "150", "75"]


@pytest.mark.parametrize(
    ("fit", "sides"),
    [
        ("pad", [50, 25, 150, 75]),
        ("crop", [75, 37.5, 125, 62.5]),
        ("stretch", [50, 37.5, 150, 62.5]),
    ],
)
def test_boxes_are_in_pixels_of_the_picture(infer, fit, sides):
    (box,) = json.loads(infer(RF_DETR, "--model-type", "rfdetr", "--fit", fit, "--json"))["boxes"]
    assert [box[side] for side in ("left", "top", "right", "bottom")] == pytest.approx(sides)


def test_a_score_above_one_is_an_error(infer, capfd):
    with pytest.raises(subprocess.CalledProcessError):
        infer(D_FINE.replace("float[1, 1] {1}", "float[1, 1] {41}"))
    assert "a score of 41.00 is no detector's" in capfd.readouterr().err


def test_a_program_still_gets_the_outputs(infer):
    assert json.loads(infer(RF_DETR, "--json"))["outputs"]["boxes"]["shape"] == [1, 2, 4]


def test_boxes_are_drawn_on_the_upright_picture(infer, tmp_path):
    infer(RF_DETR, "--draw", "b.png")
    drawn = (np.asarray(Image.open(tmp_path / "b.png")) != (0, 0, 128)).any(2)
    frame = np.zeros((100, 200), bool)
    frame[25:75, 50:150] = True
    frame[26:74, 51:149] = False
    assert (drawn[25:] == frame[25:]).all() and drawn[18:25, 50:70].all()
