"""Triton's stock client against the gateway."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor
from urllib.request import urlopen

import ml_dtypes
import numpy as np
import pytest
from onnx import helper
from tritonclient.grpc import service_pb2
from tritonclient.utils import InferenceServerException

from gateway import Gateway, eventually, model, scaling
from private_daemon import Daemon
from relay import Relay
from tkclient import Client

DTYPES = [np.dtype(name) for name in "? i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8".split()]  # noqa: SIM905
DTYPES.append(np.dtype(ml_dtypes.bfloat16))
X = {"x": np.float32([1, 2, 3])}


@pytest.fixture(scope="module")
def shared_relay(daemon):
    return Relay(daemon.socket)


@pytest.fixture
def relay(shared_relay):
    shared_relay.drain()
    yield shared_relay
    shared_relay.drain()


@pytest.fixture(scope="module")
def gateway(client, shared_relay):
    with Gateway(shared_relay.socket) as started:
        yield started


@pytest.fixture
def caller(gateway, protocol):
    return gateway.caller(protocol)


def fails(call, http, grpc, cause):
    with pytest.raises(InferenceServerException, match=cause) as raised:
        call()
    assert raised.value.status() in (str(http), f"StatusCode.{grpc}")


def transposing(dtype):
    kind = helper.np_dtype_to_tensor_dtype(dtype)
    x, y = (helper.make_tensor_value_info(name, kind, [None, None]) for name in "xy")
    return model([helper.make_node("Transpose", ["x"], ["y"])], [x], [y])


def extremes(dtype):
    if dtype.kind in "iu":
        least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
        return np.array([[least, most, 0], [1, most - 1, 7]], dtype)
    return np.array([[np.nan, np.inf, -0.0], [1 / 3, -np.inf, 100]]).astype(dtype)


def same(got, wanted):
    assert (got.dtype, got.shape, got.tobytes()) == (wanted.dtype, wanted.shape, wanted.tobytes())


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype_comes_back_as_from_the_socket(client, caller, dtype):
    client.load(transposing(dtype), dtype.name)
    for x in extremes(dtype), np.zeros((0, 3), dtype), np.tile(extremes(dtype), (200, 100)):
        wanted = client.infer(dtype.name, {"x": x})["y"]
        same(wanted, x.T)
        same(caller.infer(dtype.name, {"x": x}).as_numpy("y"), wanted)


@pytest.mark.parametrize("dtype", DTYPES[:-1], ids=str)
def test_tensors_may_be_json(client, gateway, dtype):
    client.load(transposing(dtype), dtype.name)
    caller, x = gateway.caller("http"), extremes(dtype)
    outputs = [caller.module.InferRequestedOutput("y", binary_data=False)]
    inputs = caller.tensors({"x": x}, binary_data=False)
    same(caller.client.infer(dtype.name, inputs, outputs=outputs).as_numpy("y"), x.T)


def test_plain_json_gets_plain_json(gateway):
    tensor = {"name": "x", "datatype": "FP32", "shape": [2]}
    body = json.dumps({"id": "7", "inputs": [tensor | {"data": [1, 2.5]}]}).encode()
    with urlopen(f"http://{gateway.urls['http']}/v2/models/double/infer", body) as response:
        assert response.headers["content-type"] == "application/json"
        answer = json.load(response)
    assert answer["id"] == "7"
    assert answer["outputs"][0] == tensor | {"name": "y", "data": [2, 5]}


def test_grpc_takes_typed_contents(gateway):
    tensor = {"name": "x", "datatype": "FP32", "shape": [1], "contents": {"fp32_contents": [4]}}
    request = service_pb2.ModelInferRequest(model_name="double", inputs=[tensor])
    caller = gateway.caller("grpc")
    response = caller.client._client_stub.ModelInfer(request)
    assert response.raw_output_contents[0] == np.float32(8).tobytes()


def test_many_elements_must_be_binary(gateway):
    x, rest = np.zeros(2**20 + 1, np.float32), gateway.caller("http")
    as_json = [rest.module.InferRequestedOutput("y", binary_data=False)]
    fails(lambda: rest.infer("double", {"x": x}, outputs=as_json), 413, None, "use binary")
    tensor = {"name": "x", "datatype": "FP32", "shape": x.shape, "contents": {"fp32_contents": x}}
    request = service_pb2.ModelInferRequest(model_name="double", inputs=[tensor])
    caller = gateway.caller("grpc")
    with pytest.raises(Exception, match="as typed contents"):
        caller.client._client_stub.ModelInfer(request)


def test_outputs_can_be_chosen(caller):
    result = caller.infer("double", X, outputs=[caller.module.InferRequestedOutput("z")])
    assert result.as_numpy("y") is None
    same(result.as_numpy("z"), -X["x"])


def test_health_and_metadata(caller, protocol):
    as_json = {"as_json": True} if protocol == "grpc" else {}
    assert caller.client.is_server_live()
    assert caller.client.is_server_ready()
    assert caller.client.get_server_metadata(**as_json)["extensions"] == ["binary_tensor_data"]
    (port,) = caller.client.get_model_metadata("double", **as_json)["inputs"]
    assert (port["name"], port["datatype"], list(map(int, port["shape"]))) == ("x", "FP32", [-1])


def test_models_come_change_and_go_with_the_daemons(client, gateway, caller):
    assert not caller.client.is_model_ready("new")
    for factor in 3, 4:
        client.load(scaling(factor), "new")
        assert caller.client.is_model_ready("new")
        same(caller.infer("new", X).as_numpy("y"), factor * X["x"])
    with urlopen(f"http://{gateway.urls['http']}/v2/models") as response:
        assert "new" in json.load(response)["models"]
    client.unload("new")
    fails(lambda: caller.infer("new", X), 404, "NOT_FOUND", "new")
    fails(lambda: caller.client.get_model_metadata("new"), 404, "NOT_FOUND", "new")


def test_nobody_loads_or_unloads(caller):
    for call in caller.client.load_model, caller.client.unload_model:
        with pytest.raises(InferenceServerException, match="over the network") as raised:
            call("double")
        assert raised.value.status() in ("403", "StatusCode.PERMISSION_DENIED")
    assert caller.client.is_model_ready("double")


def test_errors_keep_their_causes(caller):
    fails(lambda: caller.infer("double", {"x": np.int32([1])}), 400, "INVALID_ARGUMENT", "int32")
    fails(lambda: caller.infer("double", X | {"w": X["x"]}), 400, "INVALID_ARGUMENT", '"w"')
    strings = {"x": np.array([b"a"], object)}
    fails(lambda: caller.infer("double", strings), 501, "UNIMPLEMENTED", "BYTES")
    fails(lambda: caller.infer("double", X, model_version="2"), 501, "UNIMPLEMENTED", "versions")
    classes = [caller.module.InferRequestedOutput("y", class_count=1)]
    fails(lambda: caller.infer("double", X, outputs=classes), 501, "UNIMPLEMENTED", "classif")


def test_priorities_and_deadlines_reach_the_daemon(caller, relay):
    for level in 0, 1, 2, 3, 9:
        caller.infer("double", X, priority=level, timeout=20_000_000)
    calls = relay.seen("infer")
    assert [call["priority"] for call in calls] == ["normal", "high", "normal", "low", "low"]
    assert {call["timeout_ms"] for call in calls} == {20_000}
    relay.delay = 1
    fails(lambda: caller.infer("double", X, timeout=50_000), 504, "DEADLINE_EXCEEDED", "0.05 s")


def test_grpcs_own_deadline_reaches_the_daemon(gateway, relay):
    gateway.caller("grpc").infer("double", X, client_timeout=50)
    assert 0 < relay.seen("infer")[0]["timeout_ms"] <= 51_000  # gRPC rounds it up


def test_a_client_that_leaves_cancels_its_request(gateway, caller, protocol, relay):
    relay.delay = 2
    if protocol == "grpc":
        leave = caller.client.async_infer("double", caller.tensors(X), lambda **_: None).cancel
    else:
        host, port = gateway.urls["http"].split(":")
        stream = socket.create_connection((host, int(port)))
        body = b'{"inputs": [{"name": "x", "datatype": "FP32", "shape": [1], "data": [1]}]}'
        head = b"POST /v2/models/double/infer HTTP/1.1\r\nContent-Length: %d\r\n\r\n" % len(body)
        stream.sendall(head + body)
        leave = stream.close
    eventually(lambda: relay.seen("infer"))
    leave()
    eventually(lambda: relay.seen("cancel"))


def test_concurrent_requests_share_a_batch_and_a_restart_is_survived():
    def ask(index):
        x = np.float32([index])
        caller = gateway.caller(("http", "grpc")[index % 2])
        same(caller.infer("double", {"x": x}).as_numpy("y"), 2 * x)

    # The daemon runs nothing until it has all eight at once.
    flags = "--max-batch", "8", "--batch-delay", "10s"
    with Daemon(*flags) as daemon, Gateway(daemon.socket) as gateway, ThreadPoolExecutor(8) as pool:
        for _ in range(2):
            with Client(daemon.socket) as client:
                client.load(scaling(2), "double")
                list(pool.map(ask, range(8)))
                assert client.stats()["batch_size"]["max"] == 8
            daemon.kill()
            for caller in map(gateway.caller, ("http", "grpc")):
                assert caller.client.is_server_live()
                assert not caller.client.is_server_ready()
                fails(lambda c=caller: c.infer("double", X), 503, "UNAVAILABLE", "cannot reach")
            daemon.start()
