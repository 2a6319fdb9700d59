"""Bad requests get quick errors from a gateway of the test's own, while a good client goes on."""

import json
import socket
import ssl
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from http.client import HTTPResponse

import grpc
import numpy as np
import psutil
import pytest
from tritonclient.grpc import service_pb2
from tritonclient.utils import InferenceServerException

from gateway import SERVE, Gateway, eventually

TOKEN = "a-token-for-these-tests"
AUTHORISED = f"Authorization: Bearer {TOKEN}"
X = {"x": np.float32([1, 2, 3])}
TENSOR = {"name": "x", "datatype": "FP32", "shape": [1]}
INFER = "/inference.GRPCInferenceService/ModelInfer"
MIB = 1 << 20


@pytest.fixture(scope="module")
def gateway(daemon, client, tmp_path_factory):
    token = tmp_path_factory.mktemp("secret") / "token"
    token.write_text(TOKEN + "\n")
    flags = "--token-file", str(token), "--max-body", "1", "--read-timeout", "2"
    with Gateway(daemon.socket, *flags) as started:
        yield started


@pytest.fixture(autouse=True)
def good_client(gateway):
    def go_on():
        callers = [gateway.caller(protocol, TOKEN) for protocol in ("http", "grpc")]
        while True:
            last = done.wait(0.05)
            for caller in callers:
                assert list(caller.infer("double", X).as_numpy("y")) == [2, 4, 6]
            if last:
                return

    done = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        going = pool.submit(go_on)
        yield
        done.set()
        going.result()


def connect(gateway):
    host, port = gateway.urls["http"].split(":")
    return socket.create_connection((host, int(port)), timeout=20)


def head(*headers):
    return "\r\n".join(["POST /v2/models/double/infer HTTP/1.1", *headers, "", ""]).encode()


def answer(gateway, data):
    with connect(gateway) as stream:
        stream.sendall(data)
        response = HTTPResponse(stream)
        response.begin()
        return response.status, response.read().decode()


def post(gateway, message, binary=b"", json_length=None):
    text = message if isinstance(message, bytes) else json.dumps(message).encode()
    length = f"Inference-Header-Content-Length: {json_length or len(text)}"
    size = f"Content-Length: {len(text + binary)}"
    return answer(gateway, head(AUTHORISED, length, size) + text + binary)


def call(gateway, messages, token=TOKEN):
    with grpc.insecure_channel(gateway.urls["grpc"]) as channel:
        metadata = [("authorization", f"Bearer {token}")]
        with pytest.raises(grpc.RpcError) as raised:
            channel.stream_unary(INFER)(iter(messages), metadata=metadata, timeout=20)
    return raised.value.code().name, raised.value.details()


def one(**changes):
    return {"inputs": [TENSOR | {"data": [1]} | changes]}


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (b"", "no body"),
        (b"{", "Expecting"),
        (b"\xff\xfe\xfd", "decode"),
        pytest.param(b"[" * 100_000, "recursion", id="deep"),
        ([], "the request"),
        ({}, "'inputs' is missing"),
        ({"inputs": [TENSOR]}, "'data' is missing"),
        ({"inputs": one()["inputs"] * 2}, "twice"),
        (one(name=3), "must be a string"),
        (one(name="\ud800"), "surrogates"),
        (one(shape=[-1]), "a dimension"),
        (one(shape=[2**70]), "dimension"),
        (one(shape=[2]), "cannot reshape"),
        (one(data=["1"]), "must be numbers"),
        (one(data=[[1], 2]), "must be numbers"),
        (one(datatype="INT32", data=[1.5]), "must be integers"),
        (one(datatype="UINT8", data=[256]), "uint8"),
        (one(datatype="BOOL", data=[2]), "does not fit"),
        (one(parameters={"binary_data_size": 4}), "past the end"),
        (one() | {"parameters": {"priority": "now"}}, "priority"),
        (one() | {"parameters": {"timeout": -1}}, "timeout"),
        (one() | {"outputs": [{"name": "nothing"}]}, "nothing"),
    ],
)
def test_malformed_bodies(gateway, message, cause):
    status, body = post(gateway, message)
    assert status == 400
    assert cause in json.loads(body)["error"]


def test_malformed_framing(gateway):
    assert post(gateway, one(), b"1234")[0] == 400
    assert post(gateway, one(), json_length=9999)[0] == 400
    assert post(gateway, one(), json_length="many")[0] == 400
    assert answer(gateway, b"not HTTP\r\n\r\n")[0] == 400
    assert answer(gateway, head(AUTHORISED, "Content-Encoding: gzip"))[0] == 501


def test_malformed_calls(gateway):
    def message(*raw):
        request = service_pb2.ModelInferRequest(inputs=[TENSOR], raw_input_contents=raw)
        return request.SerializeToString()

    for messages in [], [b"\xff" * 9], [message(b"123")], [message(b"1234", b"1234")], [message()]:
        assert call(gateway, messages)[0] == "INVALID_ARGUMENT"


def test_oversized_requests(gateway):
    status, body = answer(gateway, head(AUTHORISED, f"Content-Length: {MIB + 1}"))  # none is sent
    assert status == 413
    assert "--max-body" in body
    chunk = b"%x\r\n%s\r\n" % (MIB + 1, bytes(MIB + 1))
    assert answer(gateway, head(AUTHORISED, "Transfer-Encoding: chunked") + chunk)[0] == 413
    assert answer(gateway, head()[:-2] + b"Long: " + b"x" * (65 << 10))[0] == 400
    assert call(gateway, [bytes(MIB + 1)])[0] == "RESOURCE_EXHAUSTED"


def test_slow_requests(gateway):
    def nothing():
        ended.wait()
        yield from ()

    ended = threading.Event()
    with ExitStack() as stack:
        stack.callback(ended.set)
        stalled = [stack.enter_context(connect(gateway)) for _ in range(50)]
        for stream in stalled[1:]:
            stream.sendall(head()[:20])
        assert answer(gateway, head(AUTHORISED, "Content-Length: 9") + b"{")[0] == 408
        for stream in stalled:
            with suppress(ConnectionResetError):
                assert stream.recv(1) == b""
        assert call(gateway, nothing(), "wrong")[0] == "UNAUTHENTICATED"
        status, cause = call(gateway, nothing())
        assert status == "DEADLINE_EXCEEDED"
        assert "--read-timeout" in cause


@pytest.mark.parametrize("token", ["", "wrong", TOKEN + "x"])
def test_only_probes_need_no_token(gateway, protocol, token):
    caller = gateway.caller(protocol, token)
    assert caller.client.is_server_live()
    assert caller.client.is_server_ready()
    for ask in (
        lambda: caller.infer("double", {"x": np.zeros(100_000, np.float32)}),
        lambda: caller.client.get_model_metadata("double", headers=caller.headers),
    ):
        with pytest.raises(InferenceServerException) as raised:
            ask()
        assert raised.value.status() in ("401", "StatusCode.UNAUTHENTICATED")


def test_a_probe_has_no_body(gateway):
    for method, status in ("POST", 401), ("GET", 400):
        request = f"{method} /v2/health/live HTTP/1.1\r\nContent-Length: 9\r\n\r\n"
        assert answer(gateway, request.encode())[0] == status


def test_it_listens_on_two_ports_of_loopback_alone(gateway):
    def listening():
        sockets = psutil.Process(gateway.process.pid).connections()
        addresses = [each.laddr for each in sockets if each.status == psutil.CONN_LISTEN]
        return {f"{ip.removeprefix('::ffff:')}:{port}" for ip, port in addresses}

    assert eventually(listening) == set(gateway.urls.values())
    assert all(url.startswith("127.0.0.1:") for url in gateway.urls.values())


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--http 0.0.0.0:0", "--token-file"),
        ("--http 0 --grpc [::]:0", "--token-file"),
        ("--http 0 --token-file /dev/null", "16 or more"),
        ("--http 0 --tls-key key", "go together"),
        ("--http 70000", "PORT"),
    ],
)
def test_unsafe_settings_are_refused(flags, cause):
    # Without uvloop it could not listen, even if the check were broken.
    program = "import sys; sys.modules['uvloop'] = None; from tkclient.__main__ import main; main()"
    command = [SERVE[0], "-c", program, "serve", *flags.split()]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert ended.returncode != 0
    assert cause in ended.stderr


def test_tls_and_web_pages(daemon, tmp_path):
    cert, key = str(tmp_path / "cert"), str(tmp_path / "key")
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test"
    names = "-addext", "subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), *names, "-out", cert, "-keyout", key], check=True)
    with Gateway(daemon.socket, "--tls-cert", cert, "--tls-key", key) as gateway:
        trusting = {"ssl_context_factory": lambda **_: ssl.create_default_context(cafile=cert)}
        rest = gateway.caller("http", ssl=True, **trusting)
        for caller in rest, gateway.caller("grpc", ssl=True, root_certificates=cert):
            assert list(caller.infer("double", X).as_numpy("y")) == [2, 4, 6]
        with pytest.raises(InferenceServerException):
            gateway.caller("grpc").infer("double", X)
        with pytest.raises(InferenceServerException, match="web pages"):
            rest.client.infer("double", rest.tensors(X), headers={"Origin": "null"})
