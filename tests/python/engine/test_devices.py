"""Which device tkd takes, which family it plans for, and how it treats the driver's cache."""

import subprocess

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from faulty_daemon import FaultyDaemon
from private_daemon import DEFAULT_BUILD, Daemon
from tkclient import Client

INTEL = "Mesa Intel(R) UHD Graphics 630 (CFL GT2)"
APU = "AMD Radeon Graphics (radeonsi, renoir, LLVM 15.0.6, DRM 3.49)"
CARD = "AMD Radeon RX 6800 (radeonsi, navi21, LLVM 15.0.6, DRM 3.49)"
LLVMPIPE = "llvmpipe (LLVM 15.0.6, 256 bits)"


def device_of(daemon):
    with daemon, Client(daemon.socket, reconnect_for=0) as client:
        assert_array_equal(client.op("cumsum", [[1, 2, 3]])[0], [1, 3, 6])
        return client.info()["device"]


def machine(devices, *flags, fault="devices"):
    """A device is its dedicated MiB, its node and its renderer."""
    lines = "\n".join(" ".join(map(str, device)) for device in devices)
    return FaultyDaemon(fault, *flags, devices=lines)


@pytest.mark.parametrize(
    ("devices", "best"),
    [
        ([(0, INTEL), (16384, CARD), (0, LLVMPIPE)], CARD),
        ([(16384, CARD), (512, APU), (0, LLVMPIPE)], CARD),
        ([(512, APU), (16384, CARD)], CARD),
        ([(99999, LLVMPIPE), (0, INTEL)], INTEL),
        ([(0, "SVGA3D; build: RELEASE"), (0, INTEL)], INTEL),
    ],
)
def test_the_best_gpu_is_taken(devices, best):
    daemon = machine([(mib, "/none", renderer) for mib, renderer in devices])
    assert device_of(daemon)["renderer"] == best


@pytest.mark.parametrize(
    ("dedicated", "renderer", "device", "pool"),
    [
        (256, CARD, 224, 768),
        (16384, "NVIDIA GeForce RTX 4080/PCIe/SSE2", 14336, 768),
        (0, CARD, 384, 384),
        (64, APU, 384, 384),
        (512, "AMD Radeon 990M Graphics (radeonsi, gfx1399, LLVM 29.1.0)", 384, 384),
        (99999, LLVMPIPE, 384, 384),
    ],
)
def test_only_a_card_is_held_to_its_own_memory(dedicated, renderer, device, pool):
    daemon = machine([(dedicated, "/none", renderer)], "--memory", "1G")
    with daemon, Client(daemon.socket) as client:
        limits = client.info()["limits"]
    assert (limits["device_bytes"], limits["pool_bytes"]) == (device << 20, pool << 20)


def test_a_gpu_is_found_by_any_path_to_its_node(tmp_path):
    nodes = [tmp_path / "renderD128", tmp_path / "renderD129"]
    link = tmp_path / "by-path/pci-0000:00:02.0-render"
    for node in nodes:
        node.touch()
    link.parent.mkdir()
    link.symlink_to("../renderD129")
    devices = [(16384, nodes[0], CARD), (0, nodes[1], INTEL)]
    assert device_of(machine(devices, "--device", str(link)))["renderer"] == INTEL


def test_it_starts_on_a_driver_that_enumerates_no_devices():
    device = device_of(machine([(0, "/none", "Mali-G610")], fault="libmali"))
    assert (device["family"], device["software"]) == ("mali", False)


@pytest.mark.parametrize(
    ("flags", "family", "matmul"),
    [
        (["--family", "intel"], "intel", "shared"),
        (["--family", "VideoCore"], "videocore", "registers"),
        (["--family", "mali", "--baseline"], "mali", "registers"),
        (["--family", "llvmpipe", "--baseline"], "llvmpipe", "registers-wide"),
    ],
)
def test_any_family_can_be_planned_for(flags, family, matmul):
    with Daemon(*flags) as daemon, Client(daemon.socket) as client:
        assert client.info()["device"]["family"] == family
        assert client.call("tune")["untuned"]["matmul"] == matmul


def test_an_unknown_family_is_refused_with_the_known_ones():
    run = subprocess.run([DEFAULT_BUILD / "tkd", "--family", "arm"], capture_output=True, text=True)
    assert run.returncode == 2
    assert 'mali, videocore, llvmpipe or generic, not "arm"' in run.stderr


def test_a_shortened_cache_index_is_survived_and_a_sound_one_kept(tmp_path, monkeypatch):
    """A full disk raises the same SIGBUS, from the same store."""
    monkeypatch.setenv("MESA_SHADER_CACHE_DIR", str(tmp_path))
    with Daemon("--device", "llvmpipe") as daemon, Client(daemon.socket) as client:
        client.ping()
        (index,) = tmp_path.glob("mesa_shader_cache*/index")
        assert any(index.read_bytes()[8:]), "the keys of the self-test's shaders"
        index.write_bytes(b"")
        assert_array_equal(client.op("Abs", [-np.ones(8, np.float32)])[0], 1)
