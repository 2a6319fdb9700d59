"""A tkd of the tests' own, on a socket in a temporary folder."""

import os
import shlex
import signal
import socket
import subprocess
import tempfile
import time
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Self

DEFAULT_BUILD = Path(os.environ.get("TKD_BUILD") or Path(__file__).resolve().parents[2] / "build")
PATIENCE = 60.0  # seconds, to start or to stop


class DaemonFailure(Exception):
    pass


def daemon_command(build: Path) -> list[str]:
    """Both settings are shell words. A test's own flags come later, and so prevail."""
    daemon = shlex.split(os.environ.get("TKD_TEST_DAEMON", "")) or [str(build / "tkd")]
    return daemon + shlex.split(os.environ.get("TKD_TEST_FLAGS", ""))


class Daemon:
    def __init__(
        self, *flags: str, build: Path = DEFAULT_BUILD, socket: Path | None = None
    ) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="tkd-")
        self._log = Path(self._folder.name, "log")
        self.socket = str(socket or Path(self._folder.name, "socket"))
        self._command = [*daemon_command(build), "--socket", self.socket, *flags]
        self.start()

    @staticmethod
    def add_options(parser: ArgumentParser) -> None:
        parser.add_argument("--build", type=Path, default=DEFAULT_BUILD, help="where tkd is")
        parser.add_argument("--baseline", action="store_true", help="keep to OpenGL ES 3.1")

    @classmethod
    def from_options(cls, options: Namespace) -> Self:
        return cls(*(["--baseline"] if options.baseline else []), build=options.build)

    def start(self) -> None:
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(self._command, stdout=log, stderr=log)
        deadline = time.monotonic() + PATIENCE
        while not self._listens():
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.kill()
                raise DaemonFailure(f"tkd did not start:\n{self.log()}")
            time.sleep(0.01)

    def _listens(self) -> bool:
        with socket.socket(socket.AF_UNIX) as probe:
            return probe.connect_ex(self.socket) == 0

    def log(self) -> str:
        return self._log.read_text(errors="replace")

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def restart(self) -> None:
        self.kill()
        self.start()

    def post_mortem(self) -> str:
        """How a daemon that stopped answering ended, with the end of its log."""
        try:
            status = self.process.wait(timeout=5)
        except subprocess.TimeoutExpired:
            ending = "is still running"
        else:
            ending = f"died of {signal.Signals(-status).name}" if status < 0 else f"exited {status}"
        return "\n".join([f"tkd {ending}", *self.log().splitlines()[-40:]])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Stops the daemon. An unclean exit, such as a sanitizer's finding, is a failure."""
        with self._folder:
            self.process.terminate()
            try:
                if self.process.wait(PATIENCE) != 0:
                    raise DaemonFailure(self.post_mortem())
            finally:
                self.kill()
