import pytest

from faulty_daemon import FaultyDaemon
from oracle import Oracle
from private_daemon import Daemon
from tkclient import Client


@pytest.fixture(scope="session")
def daemon():
    with Daemon() as daemon:
        yield daemon


@pytest.fixture(scope="session")
def baseline_daemon():
    with Daemon("--baseline") as daemon:
        yield daemon


@pytest.fixture(scope="session")
def reciprocal_daemon():
    with FaultyDaemon("reciprocal", "--family", "generic") as daemon:
        yield daemon


@pytest.fixture
def own_daemon():
    """For a test that stops or restarts it."""
    with Daemon() as daemon:
        yield daemon


def connected(daemon):
    """A test that crashes the daemon fails with its log, and the next finds a new one."""
    with Client(daemon.socket, timeout=300, reconnect_for=0) as client:
        yield client
        try:
            client.ping()
        except RuntimeError:
            report = daemon.post_mortem()
            daemon.restart()
            pytest.fail(report, pytrace=False)


@pytest.fixture
def client(daemon):
    yield from connected(daemon)


@pytest.fixture
def baseline_client(baseline_daemon):
    yield from connected(baseline_daemon)


@pytest.fixture
def reciprocal_client(reciprocal_daemon):
    yield from connected(reciprocal_daemon)


@pytest.fixture(params=["client", "baseline_client"], ids=["full", "baseline"])
def oracle(request):
    """Runs the test twice: with the device's full features, and held to OpenGL ES 3.1."""
    return Oracle(request.getfixturevalue(request.param))
