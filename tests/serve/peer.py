"""The gateway with ONNX Runtime in place of tkd, serving $PEER_MODEL by any name."""

import os

import onnxruntime

from tkclient.__main__ import main
from tkclient._serve import backend


class Runtime:
    """Runs on the event loop, which for a tiny model is the fastest way."""

    def __init__(self, _socket: str) -> None:
        self._session = onnxruntime.InferenceSession(os.environ["PEER_MODEL"])

    async def infer(self, request: backend.Request) -> backend.Tensors:
        names = request.outputs or [output.name for output in self._session.get_outputs()]
        return dict(zip(names, self._session.run(names, request.inputs), strict=True))


if __name__ == "__main__":
    backend.Local = Runtime  # type: ignore[assignment, misc]
    main()
