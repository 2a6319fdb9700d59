"""tkclient.shared_array: inputs that the daemon reads where the caller wrote them."""

import os

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from oracle import seeded
from private_daemon import Daemon
from test_client import DTYPES, LARGE, NEGATE, own_stats, refusal
from tkclient import Client, shared_array


def filled(*shape, dtype=np.float32):
    array = shared_array(shape, dtype)
    array[...] = seeded(*shape, low=0, high=100)
    return array


def test_it_is_registered_once_and_not_copied(client):
    client.op("ReduceMax", [[0.0]])  # shows that the output needs no room
    x = shared_array(LARGE * 3)
    assert_array_equal(x, np.zeros(LARGE * 3, np.float32), strict=True)
    for value in (1, 2, 3):
        x[7] = value
        assert client.op("ReduceMax", [x])[0] == value
        assert own_stats(client)["shm_bytes"] == x.nbytes


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype(client, dtype):
    x = filled(3, 5, dtype=dtype)[1:]
    assert_array_equal(client.op("Identity", [x])[0], x, strict=True)


@pytest.mark.parametrize(
    "part",
    [np.s_[2], np.s_[1:3], np.s_[:, 1], np.s_[::-1], np.s_[:0], np.s_[1, 2, ...]],
    ids=str,
)
def test_any_part_of_it_is_an_input(client, part):
    x = filled(4, 5)[part]
    assert_array_equal(client.op("Neg", [x])[0], -x, strict=True)


@pytest.mark.parametrize("shape", [(), (0, 3)], ids=str)
def test_scalars_and_empty_arrays(client, shape):
    x = filled(*shape)
    assert_array_equal(client.op("Neg", [x])[0], -x, strict=True)


def test_it_mixes_with_ordinary_inputs(client):
    x, y = filled(LARGE), seeded(LARGE, seed=1)
    assert_array_equal(client.op("Sub", [x, y])[0], x - y)


def test_a_collected_array_is_given_back(client):
    descriptors = len(os.listdir("/proc/self/fd"))
    x = filled(1000)
    expected, request = -x, client.submit_op("Neg", [x])
    assert own_stats(client)["shm_bytes"] >= x.nbytes
    del x
    assert_array_equal(request.result()[0], expected)
    assert own_stats(client)["shm_bytes"] == 0
    assert len(os.listdir("/proc/self/fd")) <= descriptors


def test_it_outlives_the_daemon(own_daemon):
    x = filled(LARGE)
    with Client(own_daemon.socket) as client:
        model = client.load(NEGATE)
        assert_array_equal(client.infer(model, {"x": x})["y"], -x)
        own_daemon.restart()
        assert_array_equal(client.infer(model, {"x": x})["y"], -x)


def test_past_the_daemons_budget_it_is_copied():
    x = filled(4 * LARGE)
    with Daemon("--shm-memory", "1M") as daemon, Client(daemon.socket) as client:
        assert_array_equal(client.op("Neg", [x])[0], -x)


def test_a_dtype_that_tkd_lacks_is_refused():
    with refusal("unsupported", "complex64"):
        shared_array(3, np.complex64)
