"""tkclient.InferenceSession behaves as ONNX Runtime's does."""

import gc
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from numpy.testing import assert_array_equal
from onnx import helper, numpy_helper

from oracle import floats, graph_model, ints, text_model
from test_client import NEGATE, refusal
from tkclient import InferenceSession

MIXED = """mixed (float[N, 2] x, int32[?] i, double d) => (float[N, 2] y, int32[?] j, double e)
    <float[2] w = {10, 20}> { y = Add(x, w) j = Neg(i) e = Neg(d) }"""
FEEDS = {"x": [[1, 2.5]], "i": [3, 4], "d": np.array(0.5)}


@pytest.fixture(autouse=True)
def _default_socket(daemon, monkeypatch):
    monkeypatch.setenv("TKD_SOCKET", daemon.socket)


@pytest.fixture
def mixed():
    model = text_model(MIXED)
    model.producer_name, model.domain, model.model_version = "tests", "org.example", 300
    model.doc_string, model.graph.doc_string = "Ünïcode", "of the graph"
    helper.set_model_props(model, {"character": "a\nb\n字"})
    return model.SerializeToString()


def test_describes_a_model_as_onnx_runtime_does(mixed):
    def describe(session):
        ports = session.get_inputs(), session.get_outputs()
        meta = session.get_modelmeta()
        names = [name for name in dir(onnxruntime.ModelMetadata) if not name.startswith("_")]
        return (
            [[(port.name, port.type, port.shape) for port in side] for side in ports],
            {name: getattr(meta, name) for name in names},
        )

    assert describe(InferenceSession(mixed)) == describe(onnxruntime.InferenceSession(mixed))


@pytest.mark.parametrize("names", [None, [], ["e", "y"], ["j", "j"]], ids=str)
def test_returns_what_onnx_runtime_does(mixed, names):
    expected = onnxruntime.InferenceSession(mixed).run(names, FEEDS)
    for ours, theirs in zip(InferenceSession(mixed).run(names, FEEDS), expected, strict=True):
        assert_array_equal(ours, theirs, strict=True)


def test_accepts_onnx_runtimes_arguments():
    options = onnxruntime.SessionOptions()
    session = InferenceSession(
        path_or_bytes=NEGATE,
        sess_options=options,
        providers=[("CUDAExecutionProvider", {"device_id": 0}), "CPUExecutionProvider"],
        provider_options=None,
        disabled_optimizers=[],
    )
    assert session.get_session_options() is options
    assert session.get_providers() == list(session.get_provider_options())
    run_options = onnxruntime.RunOptions()
    assert session.run(output_names=["y"], input_feed={"x": [1]}, run_options=run_options) == [-1]


@pytest.mark.parametrize(
    ("change", "match"),
    [
        ({"i": [1.5]}, 'input "i": 1.5 does not fit int32'),
        ({"i": [2**31]}, 'input "i": 2147483648 does not fit int32'),
        ({"i": ints(1)}, "int32.*int64|int64.*int32"),
        ({"x": [[1, 2, 3]]}, '"x"'),
        ({"x": None}, '"x"'),
        ({"typo": [1]}, "typo"),
    ],
)
def test_a_wrong_input_is_named(mixed, change, match):
    with refusal("invalid_argument", match):
        InferenceSession(mixed).run(None, FEEDS | change)


def test_a_damaged_file_is_the_daemons_to_refuse(tmp_path):
    whole = save_with_external_data(tmp_path).read_bytes()
    for data in (b"", whole[: len(whole) // 2], b"\xff" * 20 + b"location"):
        (tmp_path / "model.onnx").write_bytes(data)
        with refusal("invalid_argument"):
            InferenceSession(tmp_path / "model.onnx")


def test_a_collected_session_frees_its_model(client):
    def connections():
        return {entry["id"] for entry in client.stats()["clients"]}

    before = connections()
    session = InferenceSession(NEGATE)
    (ours,) = connections() - before
    del session
    gc.collect()
    deadline = time.monotonic() + 60
    while ours in connections():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def save_with_external_data(folder, location="weights.bin"):
    """y = x + [1, 2] + [10, 20], with an initializer and a Constant in a file each."""
    constant = numpy_helper.from_array(floats(10, 20), "constant")
    nodes = [
        helper.make_node("Constant", [], ["c"], value=constant),
        helper.make_node("Add", ["x", "w"], ["t"]),
        helper.make_node("Add", ["t", "c"], ["y"]),
    ]
    model = graph_model(nodes, {"x": floats(0, 0)}, ["y"], {"w": floats(1, 2)})
    tensors = model.graph.initializer[0], model.graph.node[0].attribute[0].t
    for tensor, name in zip(tensors, (location, "data/constant"), strict=True):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(tensor.raw_data)
        onnx.external_data_helper.set_external_data(tensor, name)
        tensor.ClearField("raw_data")
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    return folder / "model.onnx"


def test_external_data_goes_along(tmp_path):
    session = InferenceSession(str(save_with_external_data(tmp_path)))
    assert_array_equal(session.run(None, {"x": [100, 200]})[0], [111, 222])


def test_external_data_may_be_linked_as_in_a_hub_cache(tmp_path):
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshot"
    blobs.mkdir()
    snapshot.mkdir()
    save_with_external_data(snapshot)
    for number, name in enumerate(["model.onnx", "weights.bin"]):
        (snapshot / name).symlink_to((snapshot / name).rename(blobs / str(number)))
    session = InferenceSession(snapshot / "model.onnx")
    assert_array_equal(session.run(None, {"x": [0, 0]})[0], [11, 22])


@pytest.mark.parametrize("location", ["../outside", "{}/outside", "link"])
def test_external_data_stays_in_the_models_folder(tmp_path, location):
    folder = tmp_path / "model"
    folder.mkdir()
    (folder / "link").symlink_to(tmp_path / "outside")
    with refusal("invalid_argument", "outside the model's folder"):
        InferenceSession(save_with_external_data(folder, location.format(tmp_path)))


@pytest.mark.parametrize(
    ("files", "match"),
    [
        ([b""], "files must be a map"),
        ({7: b""}, "a location must be a string"),
        ({"weights.bin": "text"}, '"weights.bin" must be a bin'),
        ({"weights.bin": None, "data/constant": bytes(8)}, "weights.bin"),
        ({"weights.bin": bytes(7), "data/constant": bytes(8)}, "weights.bin|7 bytes"),
    ],
)
def test_wrong_external_data_is_named(client, tmp_path, files, match):
    data = save_with_external_data(tmp_path).read_bytes()
    with refusal("invalid_argument", match):
        client.call("model.load", {"data": data, "files": files})


def test_bytes_need_their_external_data_given(client, tmp_path):
    data = save_with_external_data(tmp_path).read_bytes()
    files = {"data/constant": floats(0, 0).tobytes()}
    with refusal("invalid_argument", "weights.bin") as refused:
        client.load(data, files=files)
    assert refused.value.missing_files == ["weights.bin"]
    model = client.load(data, files=files | {"weights.bin": floats(5, 6).tobytes()})
    assert_array_equal(client.infer(model, {"x": [0, 0]})["y"], [5, 6])


def test_the_installed_package_runs_the_manuals_example(tmp_path):
    root = Path(__file__).parents[3]
    source = shutil.copytree(root / "client/python", tmp_path / "source")
    pip = [
        sys.executable,
        "-m",
        "pip",
        "install",
        "--no-index",
        "--no-deps",
        "--no-build-isolation",
    ]
    subprocess.run([*pip, "--target", tmp_path / "site", source], check=True)
    assert (tmp_path / "site/tkclient/py.typed").exists()
    example = (root / "docs/python.md").read_text().split("```python\n")[1].split("```")[0]
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    printed = subprocess.check_output([sys.executable, "-c", example], env=environment, text=True)
    assert printed.strip() == example.split("# ")[-1].strip()
