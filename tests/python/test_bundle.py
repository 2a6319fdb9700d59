"""The bundle for other machines: its seeded models, its comparison and its report."""

import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from onnx import helper

from oracle import graph_model, node_model, seeded
from private_daemon import DEFAULT_BUILD as BUILD
from recording import write_case
from seeding import write_seeded

PACK = Path(__file__).parents[1] / "bundle/pack.sh"
FEEDS = {"x": seeded(1, 16, 8, 8)}


def run(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, timeout=300, **options)


def two_convolutions(second_bias=0.1):
    nodes = [
        helper.make_node("Conv", ["x", "w0", "b0"], ["a"]),
        helper.make_node("Relu", ["a"], ["b"]),
        helper.make_node("Conv", ["b", "w1", "b1"], ["y"]),
    ]
    weights = {f"w{layer}": seeded(16, 16, 3, 3, seed=layer) / 10 for layer in (0, 1)}
    weights |= {"b0": seeded(16), "b1": np.full(16, second_bias, np.float32)}
    return graph_model(nodes, FEEDS, ["y"], weights)


def grow(case):
    with (case / "model.onnx").open("wb") as model:
        subprocess.run([BUILD / "sow", "skeleton", "recipe"], stdout=model, cwd=case, check=True)


def replay(daemon, case):
    return run(BUILD / "replay", case, env=os.environ | {"TKD_SOCKET": daemon.socket})


@pytest.fixture
def case(tmp_path):
    write_seeded(tmp_path / "case", two_convolutions(), FEEDS, 1e-3, 1e-3)
    return tmp_path / "case"


def test_sow_makes_the_file_that_onnx_runtime_ran(tmp_path, daemon):
    model, case = two_convolutions(), tmp_path / "case"
    write_seeded(case, model, FEEDS, 1e-3, 1e-3)
    assert (case / "skeleton").stat().st_size < 1000
    grow(case)
    assert (case / "model.onnx").read_bytes() == model.SerializeToString()
    outcome = replay(daemon, case)
    assert (outcome.returncode, outcome.stdout) == (0, "ok - case\n")


def test_a_layer_that_is_off_by_a_hundredth_fails(case, daemon):
    first, second = (case / "recipe").read_text().splitlines()
    place, scale = first.rsplit(maxsplit=1)
    (case / "recipe").write_text(f"{place} {(float.fromhex(scale) * 1.01).hex()}\n{second}\n")
    grow(case)
    outcome = replay(daemon, case)
    assert outcome.returncode == 1
    assert re.match(r'not ok - case: output "y": \d+ of 256 values differ', outcome.stdout)


def test_a_model_whose_answer_hides_faults_is_not_packed(tmp_path):
    with pytest.raises(ValueError, match="hides a fault in w0"):
        write_seeded(tmp_path / "case", two_convolutions(second_bias=1e4), FEEDS, 1e-3, 1e-3)


@pytest.mark.parametrize(
    ("dtype", "answer", "expected", "complaint"),
    [
        ("float32", [1.0019, np.nan, np.inf], [1, np.nan, np.inf], None),
        ("float32", [5, 1.0021], [5, 1], "1 of 2 values differ; element 1 is 1.0021, not 1"),
        ("float32", [np.nan], [1], "is nan, not 1"),
        ("float32", [1], [np.nan], "is 1.0, not nan"),
        ("float32", [1], [np.inf], "is 1.0, not inf"),
        ("float32", [1, 2], [[1, 2]], "it is float32 [2], not float32 [1, 2]"),
        ("int32", [100001], [100000], "is 100001, not 100000"),
    ],
)
def test_the_comparison(tmp_path, daemon, dtype, answer, expected, complaint):
    model, feeds = node_model("Identity", [np.array(answer, dtype)])
    write_case(tmp_path / "case", feeds, {"y0": np.array(expected, dtype)}, 1e-3, 1e-3)
    (tmp_path / "case/model.onnx").write_bytes(model.SerializeToString())
    outcome = replay(daemon, tmp_path / "case")
    assert outcome.returncode == bool(complaint)
    assert (complaint or "ok - case") in outcome.stdout


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    """A bundle whose only model is a small one, under ResNet-50's name."""
    folder = tmp_path_factory.mktemp("bundle")
    write_seeded(folder / "resnet50", two_convolutions(), FEEDS, 1e-3, 1e-3)
    programs = [BUILD / name for name in ("tkd", "tkctl", "sow", "replay")]
    subprocess.run([PACK, folder / "b.tar.gz", "48", *programs, folder / "resnet50"], check=True)
    return folder / "b.tar.gz"


@pytest.fixture
def bundle(archive, tmp_path):
    subprocess.run(["tar", "xf", archive, "-C", tmp_path], check=True)
    return (tmp_path / "b").rename(tmp_path / "a bundle")


def report(bundle, *arguments, **environment):
    """The exit status, each step's result, and the whole report."""
    outcome = run(bundle / "report", *arguments, env=environment)
    text = (bundle / "report.md").read_text()
    return outcome.returncode, dict(re.findall(r"^\| ([a-z]\S*) \| (.*?) \|", text, re.M)), text


def test_a_bundle_over_its_limit_is_not_written(tmp_path):
    outcome = run(PACK, tmp_path / "b.tar.gz", "1", BUILD / "tkd")
    assert outcome.returncode == 1
    assert "must be under 1 MiB" in outcome.stderr
    assert not (tmp_path / "b.tar.gz").exists()


def test_a_report_of_right_answers(bundle):
    """Through the bundle's own vendor files, as on a machine that has none."""
    vendors = {"__EGL_VENDOR_LIBRARY_DIRS": str(bundle / "programs/vendors")}
    flags = ["--family", "generic", "--max-batch=7"]
    status, results, text = report(bundle, "device", "model/resnet50", *flags, **vendors)
    assert (status, results) == (0, {"device": "right", "model/resnet50": "right"})
    assert re.search(r"family +generic\n", text)
    assert re.search(r"max_batch +7\n", text)
    assert re.search(r"ms \(median of \d+\), largest error", text)


def test_a_wrong_answer_fails_the_report(bundle):
    expected = bundle / "cases/resnet50/outputs0.npy"
    np.save(expected, np.load(expected) * np.float32(1.01))
    status, results, text = report(bundle, "model/resnet50", "device")
    assert (status, results) == (1, {"model/resnet50": "FAILED", "device": "right"})
    assert "values differ" in text


def test_a_refused_device_is_reported_with_the_log(bundle):
    status, results, text = report(bundle, "--device", "no such GPU", "device", "ops")
    assert (status, results) == (1, {"device": "FAILED", "ops": "not run: the device step failed"})
    assert 'no device matches "no such GPU"' in text


@pytest.mark.parametrize(
    ("verdict", "result", "status", "last"),
    [("ok 2 - b", "cut short", 3, "b"), ("not ok 2 - b", "FAILED, and cut short", 1, "a")],
)
def test_a_step_that_hangs_leaves_time_for_the_next(bundle, verdict, result, status, last):
    for name, script in (
        ("pausing", f"echo ok 1 - a; echo {verdict}; sleep 200"),
        ("large", "true"),
    ):
        suite = bundle / f"programs/test_{name}"
        suite.write_text(f"#!/bin/sh\n{script}\n")
        suite.chmod(0o755)
    outcome = report(bundle, "--seconds", "8", "suite/pausing", "suite/large")
    assert outcome[:2] == (status, {"suite/pausing": result, "suite/large": "right"})
    assert f"The last to pass was {last}" in outcome[2]
