"""A descriptor on which calls block holds up no other client."""

import ctypes
import os
import signal
import socket
import stat
import struct
import sys
import threading
from contextlib import suppress

import msgpack
import pytest

from tkclient import Client

GETATTR, OPEN, STATFS, RELEASE, FLUSH, INIT = 3, 14, 17, 18, 25, 26
FUSE_REPLIES = {
    INIT: struct.pack("II56x", 7, 31),
    GETATTR: struct.pack("16xQ52xI24x", 1, stat.S_IFREG | 0o644),
    OPEN: bytes(16),
    RELEASE: b"",
    FLUSH: b"",
}
MNT_DETACH = 2


def request(method, **arguments):
    return msgpack.packb([0, 1, method, [arguments]])


each_way = pytest.mark.parametrize(
    ("message", "ahead"),
    [
        (request("ping"), 0),
        (request("ping"), 20),
        (request("shm.register", shm=1), 0),
        (request("file.register", file=1), 0),
        (request("ping")[:-1], 0),
    ],
    ids=["unclaimed", "surplus", "as memory", "as a file", "half a request"],
)


def hand_over(daemon, descriptor, message, ahead=0, before=b""):
    """Sends it while the daemon is stopped, so that the daemon's copy is the last."""
    daemon.process.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, daemon.process.pid, os.WSTOPPED)
    try:
        rude = socket.socket(socket.AF_UNIX)
        rude.connect(str(daemon.socket))
        rude.sendall(before)
        socket.send_fds(rude, [message], [sys.stderr.fileno()] * ahead + [descriptor])
        rude.shutdown(socket.SHUT_WR)
        os.close(descriptor)
    finally:
        daemon.process.send_signal(signal.SIGCONT)
    return rude


def wait_until_alone(client):
    for _ in range(100):
        client.ping()
    while client.stats()["connections"] > 1:
        pass


@pytest.fixture
def other(own_daemon):
    with Client(own_daemon.socket, timeout=30) as client:
        client.ping()
        yield client


@pytest.fixture
def lingering():
    """A socket whose last close() waits for a peer that never reads."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        sender = socket.create_connection(server.getsockname())
        with server.accept()[0]:
            sender.setblocking(False)
            with suppress(BlockingIOError):
                while True:
                    sender.send(bytes(1 << 16))
            sender.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 600))
            yield sender.detach()


@each_way
def test_a_lingering_socket(own_daemon, other, lingering, message, ahead):
    with hand_over(own_daemon, lingering, message, ahead):
        wait_until_alone(other)


def test_a_lingering_socket_that_is_never_read(own_daemon, other, lingering):
    with hand_over(own_daemon, lingering, request("ping"), before=b"\xc1" * (1 << 17)):
        wait_until_alone(other)


class StallingMount:
    """One file on FUSE, which answers other threads only once it is let go."""

    def __init__(self, device):
        self.device, self.owner = device, threading.get_native_id()
        self.reached, self.let_go = threading.Event(), threading.Event()

    def serve(self):
        with suppress(OSError):
            while True:
                header = os.read(self.device, 1 << 20)
                opcode, unique, caller = struct.unpack_from("4xIQ16xI", header)
                if opcode in (FLUSH, STATFS) and caller != self.owner:
                    self.reached.set()
                    self.let_go.wait(60)
                body = FUSE_REPLIES.get(opcode, b"")
                failure = 0 if opcode in FUSE_REPLIES else -38  # ENOSYS
                os.write(self.device, struct.pack("IiQ", 16 + len(body), failure, unique) + body)


@pytest.fixture
def stalling(tmp_path):
    libc, path = ctypes.CDLL(None), tmp_path / "file"
    path.touch()
    if os.geteuid() != 0 or not os.path.exists("/dev/fuse"):
        pytest.skip("needs root and FUSE")
    mount = StallingMount(os.open("/dev/fuse", os.O_RDWR))
    options = f"fd={mount.device},rootmode=100644,user_id=0,group_id=0".encode()
    if libc.mount(b"tkd-test", bytes(path), b"fuse", 0, options) != 0:
        pytest.skip("cannot mount FUSE")
    threading.Thread(target=mount.serve, daemon=True).start()
    descriptor = os.open(path, os.O_RDONLY)
    libc.umount2(bytes(path), MNT_DETACH)
    yield mount, descriptor
    mount.let_go.set()


@each_way
def test_a_file_on_a_stalled_mount(own_daemon, other, stalling, message, ahead):
    mount, descriptor = stalling
    with hand_over(own_daemon, descriptor, message, ahead):
        assert mount.reached.wait(30)
        assert other.stats()["connections"] == 2
        mount.let_go.set()
        wait_until_alone(other)
