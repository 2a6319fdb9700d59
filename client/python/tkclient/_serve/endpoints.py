"""KServe's REST endpoints and gRPC servicer, in front of a backend."""

import asyncio
from dataclasses import replace
from importlib import metadata
from typing import Any, NoReturn

from fastapi import FastAPI
from kserve.errors import ModelNotReady, ServerNotReady
from kserve.protocol.dataplane import DataPlane
from kserve.protocol.grpc.servicer import InferenceServicer
from kserve.protocol.rest.v2_endpoints import register_v2_endpoints

from .._connection import Map
from .._errors import Error
from . import codec
from .backend import Backend, Request, Tensors, no_such_model
from .guard import FAULT, error_response

_MOST_REQUESTS = 1000  # short of where the daemon stops reading a connection, cancels included
_NO_VERSIONS = "models have no versions"


def _version() -> str:
    try:
        return metadata.version("tkclient")
    except metadata.PackageNotFoundError:  # run from a checkout
        return "unknown"


class Plane(DataPlane):
    """What both protocols call. KServe's own keeps a registry of models; this one asks."""

    def __init__(self, backend: Backend) -> None:
        super().__init__(model_registry=None)
        self._backend = backend
        self._running = 0

    def metadata(self) -> Map:
        return {"name": "tkd", "version": _version(), "extensions": ["binary_tensor_data"]}

    async def ready(self) -> bool:
        try:
            await self._backend.models()
        except Error:
            return False
        return True

    async def names(self) -> Map:
        return {"models": sorted(await self._backend.models())}

    async def model_ready(self, model_name: str, before_inference: bool = False) -> bool:
        try:
            return before_inference or model_name in await self._backend.models()
        except Error:
            return False

    async def model_metadata(self, model_name: str) -> Map:
        if not (model := (await self._backend.models()).get(model_name)):
            raise no_such_model(model_name)
        ports = {side: list(map(codec.describe, model[side])) for side in ("inputs", "outputs")}
        return {"name": model_name, "platform": "onnx_onnxv1", **ports}

    async def config(self, model_name: str) -> Map:
        """The part of Triton's model configuration that perf_analyzer cannot do without."""
        model = await self.model_metadata(model_name)
        config = {"name": model_name, "platform": model["platform"], "max_batch_size": 0}
        for side in "input", "output":
            config[side] = [
                {
                    "name": port["name"],
                    "data_type": f"TYPE_{port['datatype']}",
                    "dims": port["shape"],
                }
                for port in model[f"{side}s"]
            ]
        return config

    async def run(self, request: Request) -> Tensors:
        if self._running >= _MOST_REQUESTS:
            raise Error("overloaded", f"{_MOST_REQUESTS} requests are in progress")
        self._running += 1
        try:
            return await asyncio.wait_for(self._backend.infer(request), request.timeout)
        except asyncio.TimeoutError:
            raise Error("deadline_exceeded", f"no result in {request.timeout:g} s") from None
        finally:
            self._running -= 1

    # KServe's REST endpoint for inference calls these three in turn.

    def decode(self, body: bytes, headers: Map, *, model_name: str, **_: Any) -> tuple[Any, Map]:
        return codec.RestCall(model_name, body, headers.get(codec.JSON_LENGTH)), {}

    async def infer(self, *, request: codec.RestCall, **_: Any) -> tuple[Any, Map]:
        return request.respond(await self.run(request.request)), {}

    def encode(self, *, response: tuple[bytes, int | None], **_: Any) -> tuple[bytes, Map]:
        body, json_length = response
        # The endpoint drops these two headers if they are in lower case.
        headers = {"Content-Length": str(len(body)), "Content-Type": "application/json"}
        if json_length is not None:
            headers["Content-Type"] = "application/octet-stream"
            headers[codec.JSON_LENGTH] = str(json_length)
        return body, headers


class _ClosedRepository:
    async def load(self, model_name: str) -> NoReturn:
        raise Error("permission_denied", "models cannot be loaded or unloaded over the network")

    unload = load


class Servicer(InferenceServicer):
    def __init__(self, plane: Plane) -> None:
        super().__init__(plane, _ClosedRepository())
        self._plane = plane

    async def ModelInfer(self, message: Any, context: Any) -> Any:
        if message.model_version:
            raise Error("unsupported", _NO_VERSIONS)
        request = codec.from_grpc(message)
        limits = filter(None, [request.timeout, context.time_remaining()])
        outputs = await self._plane.run(replace(request, timeout=min(limits, default=None)))
        return codec.to_grpc(message, outputs)


def rest_application(plane: Plane) -> FastAPI:
    application = FastAPI(openapi_url=None)
    application.get("/v2/models")(plane.names)  # ahead of KServe's, which reads its registry
    application.get("/v2/models/{model_name}/config")(plane.config)
    register_v2_endpoints(application, plane, _ClosedRepository())

    def translate(kind: Any, code: str = "", message: str = "") -> None:
        async def handle(_: Any, error: Any) -> Any:
            return error_response(Error(code, message or str(error)) if code else error)

        application.add_exception_handler(kind, handle)

    translate(Error)
    translate(Exception, "internal", FAULT)
    translate(ServerNotReady, "unavailable")
    translate(ModelNotReady, "not_found")
    translate(NotImplementedError, "unsupported", _NO_VERSIONS)
    translate(404, "not_found", "there is no such endpoint")
    return application
