import pytest

from gateway import PROTOCOLS, scaling
from private_daemon import Daemon
from tkclient import Client


@pytest.fixture(scope="module")
def daemon():
    with Daemon() as started:
        yield started


@pytest.fixture(scope="module")
def client(daemon):
    with Client(daemon.socket) as connected:
        connected.load(scaling(2), "double")
        yield connected


@pytest.fixture(params=PROTOCOLS)
def protocol(request):
    return request.param
