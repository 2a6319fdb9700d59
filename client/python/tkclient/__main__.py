"""The commands of `tkclient`, or `python -m tkclient`."""

import argparse
import difflib
import logging
import math
import os
import re
import shutil
import signal
import sys
from pathlib import Path
from typing import Any, ClassVar, NoReturn

from ._client import Client
from ._connection import socket_path
from ._errors import Error
from ._kit import write_kit
from ._notices import say, start_witness
from ._offload import FALLBACK_VARIABLE
from ._serve.command import add_commands


def _is_for_python(path: Path) -> bool:
    if not path.is_file():
        return (path / "__main__.py").exists() or (path.exists() and not path.is_dir())
    with path.open("rb") as file:
        first = file.readline(256)
    is_other = first.startswith(b"\x7fELF") or (first.startswith(b"#!") and b"python" not in first)
    return not (is_other and os.access(path, os.X_OK))


def _command(options: argparse.Namespace) -> list[str]:
    name, *arguments = options.program
    if options.flag or _is_for_python(Path(name)):
        return [sys.executable, *filter(None, [options.flag]), name, *arguments]
    if not (found := shutil.which(name) or shutil.which(name, path=os.curdir)):
        raise Error("not_found", f"{name} is no file, and no program on the PATH")
    return [found, *arguments]


def _run(options: argparse.Namespace) -> None:
    """Becomes the program, which so has its own arguments, signals and exit status."""
    command = _command(options)
    socket = os.path.abspath(socket_path())
    try:
        with Client(socket) as client:
            say(f"sessions go to tkd at {socket}, on {client.info()['device']['renderer']}")
    except Error as error:
        if not options.fallback or error.code != "unavailable":
            raise
        say(error.message)
    paths = [str(Path(__file__).with_name("_startup")), os.environ.get("PYTHONPATH")]
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(filter(None, paths)),
        "TKD_SOCKET": socket,
        FALLBACK_VARIABLE: "1" if options.fallback else "",
    }
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execve(command[0], command, environment | start_witness())


def _kit(options: argparse.Namespace) -> None:
    try:
        write_kit(options.folder)
    except OSError as error:
        raise Error("invalid_argument", f"cannot write the kit: {error}") from None


def _frigate(options: argparse.Namespace) -> None:
    try:
        from ._frigate.bridge import serve
    except ModuleNotFoundError as error:
        raise Error("unsupported", f"{error}: install the extra, tkclient[frigate]") from None
    logging.basicConfig(format="tkclient: %(message)s", level=logging.INFO)
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # there is nothing to save
    serve(options.endpoint, socket_path(), options.late / 1000)


class _Parser(argparse.ArgumentParser):
    """Suggests the flag or command that is nearest to a mistyped one."""

    names: ClassVar[set[str]] = set()  # of the commands' parsers too

    def add_argument(self, *names: str, **settings: Any) -> argparse.Action:
        self.names.update([self.prog.split()[-1], *(name for name in names if name[0] == "-")])
        return super().add_argument(*names, **settings)

    def error(self, message: str) -> NoReturn:
        refused = re.search(r"(?:unrecognized arguments:|invalid choice:) '?([\w-]+)", message)
        if refused and refused[1] not in self.names:
            for name in difflib.get_close_matches(refused[1], self.names, 1, 0.65):
                message += f'; did you mean "{name}"?'
        super().error(message)


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        "tkclient",
        description="Connects existing programs to tkd. $TKD_SOCKET chooses the daemon.",
        allow_abbrev=False,
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    run = commands.add_parser(
        "run",
        help="run an ONNX Runtime program with its sessions served by tkd",
        usage="%(prog)s [--fallback] (PROGRAM | -m MODULE | -c CODE) [ARGUMENT ...]",
        allow_abbrev=False,
    )
    run.add_argument(
        "--fallback", action="store_true", help="leave what tkd cannot run to ONNX Runtime"
    )
    for flag, kind in (("-m", "a module"), ("-c", "Python code")):
        run.add_argument(
            flag, dest="flag", action="store_const", const=flag, help=f"the program is {kind}"
        )
    run.add_argument("program", nargs=argparse.PARSER, metavar="PROGRAM", help="and its arguments")
    run.set_defaults(command=_run)

    kit = commands.add_parser("kit", help="fill the folder that a container mounts")
    kit.add_argument("folder", type=Path)
    kit.set_defaults(command=_kit)

    frigate = commands.add_parser("frigate", help="be an external detector for Frigate")
    frigate.add_argument("endpoint", help="where to listen: ipc://PATH or tcp://ADDRESS:PORT")
    frigate.add_argument(
        "--late",
        type=float,
        default=math.inf,
        metavar="MS",
        help="log replies slower than this, besides those that Frigate gave up on",
    )
    frigate.set_defaults(command=_frigate)

    add_commands(commands)
    return parser


def main() -> None:
    options = _parser().parse_args()
    try:
        options.command(options)
    except Error as error:
        sys.exit(f"tkclient: {error.message}")


if __name__ == "__main__":
    main()
