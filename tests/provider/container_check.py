"""The Compose files' mount and variables, in a chroot with the Debian release of each image.

It needs root and downloads, so only `make test-container` collects this file.
"""

import subprocess
import sys

import numpy as np
import pytest
import yaml

from commands import ENVIRONMENT, TKCLIENT, TOP
from private_daemon import DEFAULT_BUILD, Daemon
from small_models import DENSE, WEIGHT
from tkclient import Client, provider

# The release, its Python, an ONNX Runtime, and what the log must say.
IMAGES = {
    "immich": ("trixie", "3.13", "1.32.0", "offloaded /saved.onnx: 2 of 2 nodes, in 1 part"),
    "frigate": ("bookworm", "3.11", "1.22.1", "the provider needs ONNX Runtime 1.24"),
}
PROGRAM = f"""
import ctypes, numpy, onnxruntime
ctypes.CDLL("/opt/tkd/tkclient/{provider.LIBRARY}")
options = onnxruntime.SessionOptions()
options.optimized_model_filepath = "/saved.onnx"
onnxruntime.InferenceSession("/dense.onnx", options, ["CPUExecutionProvider"])
session = onnxruntime.InferenceSession("/saved.onnx", providers=["CPUExecutionProvider"])
print(session.run(None, {{"x": numpy.ones((64, 256), "f")}})[0].sum(dtype=float) / 64)
"""
ENTER = """mount --bind -o ro "$1" "$0$2"; mount -t proc proc "$0/proc"; shift 2
exec chroot "$0" /usr/bin/python3 "$@" """


def make_root(release, python, runtime):
    root = DEFAULT_BUILD / "containers" / release
    if not (root / "ready").exists():
        subprocess.run(["rm", "-rf", root], check=True)
        root.parent.mkdir(exist_ok=True)
        listing = ["apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian"]
        mirror = subprocess.check_output(listing, text=True).split()[:1]
        keyring = "--keyring=/usr/share/keyrings/debian-archive-keyring.gpg"
        unpack = ["mmdebstrap", "-q", "--variant=extract", "--include=python3,libstdc++6", keyring]
        subprocess.run([*unpack, release, root, *mirror], check=True)
        for name in ("lib", "lib64"):  # which no unpacked package links to /usr
            if not (root / name).exists():
                (root / name).symlink_to(f"usr/{name}")
        pip = [sys.executable, "-m", "pip", "install", "-q", "--no-compile", "--no-deps"]
        wheels = ["--only-binary=:all:", "--python-version", python]
        target = ["--target", root / f"usr/local/lib/python{python}/dist-packages"]
        subprocess.run([*pip, *wheels, *target, "numpy", f"onnxruntime=={runtime}"], check=True)
        (root / "ready").touch()
    return root


@pytest.mark.parametrize("image", IMAGES)
def test_one_folder_and_the_variables_are_enough(image, tmp_path):
    *system, message = IMAGES[image]
    compose = yaml.safe_load((TOP / f"packaging/containers/{image}.yml").read_text())
    (service,) = compose["services"].values()
    ((_, inside, _),) = [volume.split(":") for volume in service["volumes"]]
    root = make_root(*system)
    for folder in (inside[1:], "proc"):
        (root / folder).mkdir(parents=True, exist_ok=True)
    (root / "dense.onnx").write_bytes(DENSE)
    library = {"TKD_PROVIDER": str(DEFAULT_BUILD / provider.LIBRARY)}
    subprocess.run([*TKCLIENT, "kit", tmp_path], env=ENVIRONMENT | library, check=True)

    with Daemon(socket=tmp_path / "tkd.sock") as daemon, Client(daemon.socket) as client:
        done = subprocess.run(
            ["unshare", "--mount", "sh", "-ec", ENTER, root, tmp_path, inside, "-c", PROGRAM],
            env=service["environment"] | {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0 and message in done.stderr, done.stderr
        assert client.stats()["requests"] == 1
    assert float(done.stdout) == pytest.approx(np.tanh(WEIGHT.sum(0)).sum(), abs=1e-3)
