"""The daemon says which files a model lacks, and both clients fetch them."""

import gc
import json
import subprocess
import weakref
from concurrent.futures import ThreadPoolExecutor
from socket import AF_UNIX, socket

import msgpack
import onnx
import pytest
from onnx import helper, numpy_helper

from oracle import floats, graph_model, ints
from private_daemon import DEFAULT_BUILD
from test_client import NEGATE, refusal
from tkclient import Client
from tkclient._connection import Connection


def external(folder, location, array, name=""):
    tensor = numpy_helper.from_array(array, name)
    (folder / location).write_bytes(tensor.raw_data)
    onnx.external_data_helper.set_external_data(tensor, location)
    tensor.ClearField("raw_data")
    return tensor


def adding(nodes=(), initializers=()):
    """y = x + w, where the arguments give w."""
    add = helper.make_node("Add", ["x", "w"], ["y"])
    model = graph_model([*nodes, add], {"x": floats(0, 0)}, ["y"])
    model.graph.initializer.extend(initializers)
    return model


def in_an_initializer(folder):
    return adding(initializers=[external(folder, "w.bin", floats(7, 7), "w")])


def in_a_sparse_initializer(folder):
    values = external(folder, "values.bin", floats(7, 7), "w")
    indices = external(folder, "indices.bin", ints(0, 1))
    model = adding()
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [2]))
    return model


def in_an_ops_attribute(folder):
    value = external(folder, "w.bin", floats(7))
    node = helper.make_node("ConstantOfShape", ["shape"], ["w"], value=value)
    return adding([node], [numpy_helper.from_array(ints(2), "shape")])


def in_a_branch(folder):
    weight = external(folder, "w.bin", floats(7, 7), "b")
    branch = helper.make_graph([], "b", [], [helper.make_empty_tensor_value_info("b")], [weight])
    node = helper.make_node("If", ["c"], ["w"], then_branch=branch, else_branch=branch)
    return adding([node], [helper.make_tensor("c", onnx.TensorProto.BOOL, [], [True])])


def in_a_functions_default(folder):
    constant = helper.make_node("Constant", [], ["r"])
    constant.attribute.add(name="value", ref_attr_name="w", type=onnx.AttributeProto.TENSOR)
    default = helper.make_attribute("w", external(folder, "w.bin", floats(7, 7)))
    model = adding([helper.make_node("Weight", [], ["w"], domain="local")])
    model.functions.append(
        helper.make_function(
            "local", "Weight", [], ["r"], [constant], model.opset_import, [], [default]
        )
    )
    model.opset_import.append(helper.make_opsetid("local", 1))
    return model


def saved(folder, make):
    (folder / "model.onnx").write_bytes(make(folder).SerializeToString())
    return folder / "model.onnx"


@pytest.fixture
def loads(monkeypatch):
    """The locations that went with each `model.load`."""
    sent, call = [], Connection.call

    def record(connection, method, arguments, *rest):
        if method == "model.load":
            sent.append(sorted(arguments["files"]))
        return call(connection, method, arguments, *rest)

    monkeypatch.setattr(Connection, "call", record)
    return sent


@pytest.mark.parametrize(
    "make",
    [
        in_an_initializer,
        in_a_sparse_initializer,
        in_an_ops_attribute,
        in_a_branch,
        in_a_functions_default,
    ],
)
def test_both_clients_find_it(client, tmp_path, make):
    path = saved(tmp_path, make)
    assert client.infer(client.load(path), {"x": [1, 2]})["y"].tolist() == [8, 9]
    command = [DEFAULT_BUILD / "tkctl", "-s", client.socket, "infer", path, "[1, 2]", "--json"]
    assert json.loads(subprocess.check_output(command))["outputs"]["y"]["data"] == [8, 9]


def test_the_needed_files_are_listed_together_and_once(client, tmp_path):
    locations = {"a": "z.bin", "b": "y.bin", "c": "./y.bin", "d": "sent.bin", "unused": "no.bin"}
    weights = [external(tmp_path, at, floats(1, 1), name) for name, at in locations.items()]
    model = adding([helper.make_node("Sum", list("abcda"), ["w"])], weights)
    with refusal("invalid_argument", "and 1 more") as refused:
        client.load(model.SerializeToString(), files={"sent.bin": bytes(8)})
    assert [at.removeprefix("./") for at in refused.value.missing_files] == ["y.bin", "z.bin"]


def test_the_daemon_never_asks_for_a_file_outside_the_folder(client, tmp_path):
    (tmp_path / "inner").mkdir()
    model = adding(initializers=[external(tmp_path / "inner", "../w.bin", floats(1, 1), "w")])
    with refusal("invalid_argument", "outside the model's folder") as refused:
        client.load(model.SerializeToString())
    assert refused.value.missing_files == []


@pytest.mark.parametrize("location", ["../w.bin", "{}/w.bin", "link"])
def test_the_client_checks_what_it_is_asked_for(tmp_path, location):
    (tmp_path / "inner").mkdir()
    (tmp_path / "w.bin").touch()
    (tmp_path / "inner/link").symlink_to(tmp_path / "w.bin")
    (tmp_path / "inner/model.onnx").touch()
    error = {
        "code": "invalid_argument",
        "message": "",
        "missing_files": [location.format(tmp_path)],
    }
    with socket(AF_UNIX) as mock, ThreadPoolExecutor(1) as pool:
        mock.bind(str(tmp_path / "mock"))
        mock.listen()
        with Client(tmp_path / "mock", timeout=60) as client, mock.accept()[0] as peer:
            loading = pool.submit(client.load, tmp_path / "inner/model.onnx")
            peer.sendall(
                msgpack.packb([1, next(msgpack.Unpacker(peer.makefile("rb", 0)))[1], error, None])
            )
            with refusal("invalid_argument", "outside the model's folder"):
                loading.result()


def test_a_location_need_not_be_utf8(client, tmp_path):
    path = saved(tmp_path, in_an_initializer)
    path.write_bytes(path.read_bytes().replace(b"w.bin", b"\xff.bin"))
    (tmp_path / "w.bin").rename(tmp_path / "\udcff.bin")
    assert client.infer(client.load(path), {"x": [1, 2]})["y"].tolist() == [8, 9]


def test_only_the_first_load_of_external_data_takes_two_calls(own_daemon, tmp_path, loads):
    (tmp_path / "plain.onnx").write_bytes(NEGATE)
    with Client(own_daemon.socket) as client:
        client.load(tmp_path / "plain.onnx")
        assert loads == [[]]
        model = client.load(saved(tmp_path, in_an_initializer))
        own_daemon.restart()
        assert client.infer(model, {"x": [1, 2]})["y"].tolist() == [8, 9]
    assert loads[1:] == [[], ["w.bin"], ["w.bin"]]


def test_the_first_refusal_keeps_nothing_alive(client, tmp_path):
    path = saved(tmp_path, in_an_initializer)
    gc.disable()
    try:
        source = weakref.ref(client.load(path)._source)
        assert source() is None
    finally:
        gc.enable()


def test_other_clients_see_the_header(client, daemon, tmp_path):
    model = in_an_initializer(tmp_path)
    model.producer_name, model.model_version = "tests", -3
    client.load(saved(tmp_path, lambda _: model), "described")
    with Client(daemon.socket) as other:
        metadata = other.models()["described"].metadata
    client.unload("described")
    assert (metadata.producer_name, metadata.version, metadata.graph_name) == ("tests", -3, "test")
