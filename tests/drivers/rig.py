"""The drivers that run without their hardware, each as a command that starts tkd on it."""

import os
import shlex
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from enum import Enum
from functools import partial
from pathlib import Path

from private_daemon import DEFAULT_BUILD, PATIENCE

BUILD = DEFAULT_BUILD.resolve()
FOLDER = BUILD / "drivers"
FAMILIES = ("amd", "intel", "nvidia", "mali", "videocore", "llvmpipe", "generic")


class Duty(Enum):
    """What the daemon must do on a driver."""

    SERVE = "serve"
    REFUSE = "refuse"
    EITHER = "serve or refuse"


@dataclass(frozen=True)
class Driver:
    device: str  # For --device, so that no other driver can answer in its place.
    settings: dict[str, str]
    loader: tuple[str, ...] = ()
    daemon: Path = BUILD / "tkd"
    duty: Duty = Duty.SERVE
    family: str = ""
    validated: bool = False  # Vulkan's validation layer writes to standard output.
    server: Callable[[], AbstractContextManager[None]] = field(default=nullcontext)

    def command(self, program: Path) -> list[str]:
        settings = [f"{name}={value}" for name, value in self.settings.items()]
        return ["env", *settings, *self.loader, str(program)]

    def flags(self) -> list[str]:
        return ["--device", self.device, *(["--family", self.family] if self.family else [])]

    def environment(self, messages: Path) -> dict[str, str]:
        """For a harness, whose daemons will all add their standard output to `messages`."""
        append = ["sh", "-c", 'exec "$@" >>"$0"', str(messages)]
        return os.environ | {
            "TKD_TEST_DAEMON": shlex.join(append + self.command(self.daemon)),
            "TKD_TEST_FLAGS": shlex.join(self.flags()),
        }

    def with_settings(self, **settings: object) -> "Driver":
        more = {name: str(value) for name, value in settings.items()}
        return replace(self, settings=self.settings | more)


def own_cache(name: str) -> dict[str, str]:
    """Families share a driver's cache, since many of their shaders are the same."""
    return {"MESA_SHADER_CACHE_DIR": str(FOLDER / "cache" / name)}


def host() -> Driver:
    return Driver("llvmpipe", own_cache("host"))


def stand_in(fault: str) -> Driver:
    return replace(host(), daemon=BUILD / "tests/tkd-faulty").with_settings(DRIVER_FAULT=fault)


def debian_root() -> Path:
    architecture = subprocess.check_output(["dpkg", "--print-architecture"], text=True).strip()
    root = FOLDER / f"root-{architecture}"
    subprocess.run([Path(__file__).with_name("debian-root.sh"), architecture, root], check=True)
    return root


def debian13(name: str = "debian13", device: str = "llvmpipe", preload: str = "") -> Driver:
    """The host's programs on that root's libraries, and on the host's where it has none."""
    root = debian_root()
    loader = next(root.glob("usr/lib/*/ld-linux*.so.*"))
    options = ["--library-path", str(loader.parent), *(["--preload", preload] if preload else [])]
    return Driver(device, own_cache(name), (str(loader), *options)).with_settings(
        __EGL_VENDOR_LIBRARY_DIRS=root / "usr/share/glvnd/egl_vendor.d",
        LIBGL_DRIVERS_PATH=loader.parent / "dri",
        VK_DRIVER_FILES=root / "usr/share/vulkan/icd.d/lvp_icd.json",
        VK_LAYER_PATH=root / "usr/share/vulkan/explicit_layer.d",
        VK_LOADER_LAYERS_DISABLE="~implicit~",
    )


def zink(preload: str = "") -> Driver:
    return replace(debian13("zink", "zink", preload), validated=True).with_settings(
        GALLIUM_DRIVER="zink",
        LIBGL_ALWAYS_SOFTWARE=1,
        # The layer does not follow descriptor buffers, which zink would use.
        ZINK_DESCRIPTORS="lazy",
        VK_INSTANCE_LAYERS="VK_LAYER_KHRONOS_validation",
        VK_KHRONOS_VALIDATION_VALIDATE_SYNC="true",
        VK_KHRONOS_VALIDATION_SYNCVAL_SHADER_ACCESSES_HEURISTIC="true",
    )


def zink_without_barriers() -> Driver:
    driver = zink(preload=str(FOLDER / "no_barriers.so"))
    return driver.with_settings(VULKAN_LOADER=Path(driver.loader[0]).with_name("libvulkan.so.1"))


@contextmanager
def virgl_server(socket: Path) -> Iterator[None]:
    """Virgl's host, on the machine's llvmpipe. Only its log tells of shaders that it refuses."""
    command = ["virgl_test_server", "--use-egl-surfaceless", f"--socket-path={socket}"]
    environment = os.environ | own_cache("virgl-host") | {"LIBGL_ALWAYS_SOFTWARE": "1"}
    with (
        (FOLDER / "logs/virgl-host.log").open("wb") as log,
        subprocess.Popen(command, env=environment, stdout=log, stderr=log) as server,
    ):
        try:
            deadline = time.monotonic() + PATIENCE
            while not socket.exists():
                if server.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"virgl's host did not start; see {log.name}")
                time.sleep(0.01)
            yield
        finally:
            server.terminate()
            socket.unlink(missing_ok=True)


def virgl() -> Driver:
    """The guest is Debian 13's Mesa, since Debian 12's knows only one socket for the machine."""
    socket = Path(tempfile.gettempdir(), f"tkd-virgl-{os.getpid()}")
    server = partial(virgl_server, socket)
    return replace(debian13("virgl", "virgl"), duty=Duty.EITHER, server=server).with_settings(
        GALLIUM_DRIVER="virpipe", LIBGL_ALWAYS_SOFTWARE=1, VTEST_SOCKET_NAME=socket
    )


def noop() -> Driver:
    """A Renoir that compiles every shader and runs none."""
    driver = debian13("noop", "renoir", preload="libamdgpu_noop_drm_shim.so")
    return replace(driver, duty=Duty.REFUSE).with_settings(AMDGPU_GPU_ID="renoir")


DRIVERS: dict[str, Callable[[], Driver]] = {
    "host": host,
    "debian13": debian13,
    "zink": zink,
    "virgl": virgl,
    "noop": noop,
    "reciprocal": partial(stand_in, "reciprocal"),
    "hazards": partial(stand_in, "hazards"),
}
