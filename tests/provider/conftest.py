import os

import pytest

from private_daemon import DEFAULT_BUILD, Daemon
from tkclient import Client, provider

os.environ["TKD_PROVIDER"] = str(DEFAULT_BUILD / provider.LIBRARY)


@pytest.fixture(scope="session")
def daemon():
    with Daemon() as daemon:
        yield daemon


@pytest.fixture
def own_daemon():
    """For a test that stops or restarts it."""
    with Daemon() as daemon:
        yield daemon


@pytest.fixture
def client(daemon):
    with Client(daemon.socket) as client:
        yield client
