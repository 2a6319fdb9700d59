"""The Python examples that need no published model."""

import subprocess
import sys

from commands import TOP


def test_a_stock_messagepack_library_is_a_client(daemon):
    command = [sys.executable, TOP / "client/examples/bare.py", daemon.socket]
    assert subprocess.check_output(command, text=True, timeout=300) == "(1.0, 3.0, 6.0)\n"
