"""Mesa's compilers for real GPUs: how each is started, and how it words its statistics."""

import re
import signal
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from amd_listing import multiply_add_percent

MACHINES = {"amd64": "x86_64", "arm64": "aarch64"}
LOADERS = {"amd64": "ld-linux-x86-64.so.2", "arm64": "ld-linux-aarch64.so.1"}


@dataclass(frozen=True)
class Compiler:
    family: str
    architecture: str  # for which Debian packages the driver and its shim
    shim: str
    settings: dict[str, str]
    renderer: str  # part of its name, lest Mesa fall back to another driver unnoticed
    statistics: str  # a pattern with groups for any of registers, occupancy, spills and fills
    unit: str = ""  # of occupancy

    @property
    def emulated(self) -> bool:
        return self.architecture == "arm64"


SPILLS = r"(?P<spills>\d+):(?P<fills>\d+) spills"
# These must not match the vertex and fragment shaders that Mesa compiles for itself.
RADEONSI = (
    r"Shader Stats: .* VGPRS: (?P<registers>\d+) .* Max Waves: (?P<occupancy>\d+) "
    r".* Spilled VGPRs: (?P<spills>\d+) .* \(CS,"
)
IRIS = r"CS SIMD(?P<occupancy>\d+) shader: .* " + SPILLS
NOUVEAU = r"type: 5, local: (?P<spills>\d+), shared: \d+, gpr: (?P<registers>\d+)"
PANFROST = r"COMPUTE shader: .* (?P<occupancy>\d+) threads, .* " + SPILLS
V3D = r"COMPUTE .* (?P<occupancy>\d+) threads, .* (?P<registers>\d+) max-temps, " + SPILLS
FREEDRENO = (
    r"CL shader: .* (?P<registers>\d+) full, .* (?P<spills>\d+) stp, (?P<fills>\d+) ldp, "
    r".* (?P<occupancy>\d+) waves"
)


def radeonsi(chip: str, renderer: str) -> Compiler:
    settings = {"AMDGPU_GPU_ID": chip, "AMD_DEBUG": "cs,asm"}
    return Compiler("amd", "amd64", "amdgpu", settings, renderer, RADEONSI, "waves")


COMPILERS = {
    "radeonsi-aco": radeonsi("renoir", "ACO"),
    "radeonsi-llvm": radeonsi("navi31", "LLVM 1"),
    "iris": Compiler(
        "intel", "amd64", "intel", {"INTEL_STUB_GPU_PLATFORM": "tgl"}, "Intel", IRIS, "lanes"
    ),
    "nouveau": Compiler("nvidia", "amd64", "nouveau", {"NOUVEAU_CHIPSET": "162"}, "NV", NOUVEAU),
    "panfrost": Compiler(
        "mali", "arm64", "panfrost", {"PAN_GPU_ID": "9091"}, "Mali-G57", PANFROST, "threads"
    ),
    "v3d": Compiler("videocore", "arm64", "v3d", {}, "V3D", V3D, "threads"),
    "freedreno": Compiler(
        "generic", "arm64", "freedreno", {"FD_MESA_DEBUG": "shaderdb"}, "FD630", FREEDRENO, "waves"
    ),
}


@dataclass(frozen=True)
class Result:
    seconds: float
    statistics: dict[str, int]
    failure: str = ""


def command(compiler: Compiler, folder: Path) -> list[str]:
    """Runs compile.c on the libraries of a Debian root, which lies beside the folder."""
    architecture, machine = compiler.architecture, MACHINES[compiler.architecture]
    root = folder.parent / f"root-{architecture}"
    libraries = root / f"usr/lib/{machine}-linux-gnu"
    shim = f"lib{compiler.shim}_noop_drm_shim.so"
    settings = compiler.settings | {
        "__EGL_VENDOR_LIBRARY_DIRS": str(root / "usr/share/glvnd/egl_vendor.d"),
        "MESA_SHADER_CACHE_DISABLE": "true",
        "GALLIUM_THREAD": "0",  # The threaded context drops synchronous debug messages.
    }
    # This processor has no pointer authentication, which is most of the time on the default one.
    emulator = ["qemu-aarch64", "-cpu", "cortex-a72"]
    return [
        *("env", *(f"{name}={value}" for name, value in settings.items())),
        *(emulator if compiler.emulated else []),
        str(libraries / LOADERS[architecture]),
        *("--library-path", f"{libraries}:{folder}", "--preload", shim),
        str(folder / f"compile-{architecture}"),
    ]


class Session:
    """A running compiler, which is started again if a shader kills it."""

    def __init__(self, compiler: Compiler, folder: Path) -> None:
        self._compiler = compiler
        self._command = command(compiler, folder)
        self._start()

    def _start(self) -> None:
        pipe = subprocess.PIPE
        self._process = subprocess.Popen(
            self._command, stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT, text=True, bufsize=1
        )
        ready, said = self._read_until(r"ready (.*)")
        if not ready or self._compiler.renderer not in ready[1]:
            self._process.kill()
            found = f"found {ready[1]}" if ready else "did not start"
            raise RuntimeError("\n".join([f"{' '.join(self._command)} {found}", *said]))
        self.driver = ready[1]
        self.identity = f"{self.driver} {self._compiler}"

    def _read_until(self, pattern: str) -> tuple[re.Match[str] | None, list[str]]:
        assert self._process.stdout
        said: list[str] = []
        for line in self._process.stdout:
            if match := re.match(pattern, line):
                return match, said
            said.append(line.rstrip())
        return None, said

    def compile(self, shader: Path) -> Result:
        print(shader, file=self._process.stdin)
        ending, said = self._read_until(r"(compiled|refused) ([\d.]+)$")
        if not ending:
            status = self._process.wait()
            self._start()
            death = f"died of {signal.Signals(-status).name}" if status < 0 else f"exited {status}"
            return Result(0, {}, "\n".join([f"the compiler {death}", *said[-10:]]))
        # A back end may give up after the link succeeded.
        reports = [match for line in said if (match := re.search(self._compiler.statistics, line))]
        if ending[1] == "refused" or not reports:
            return Result(float(ending[2]), {}, "\n".join(["no code came of it", *said[-10:]]))
        numbers = {name: int(value) for name, value in reports[0].groupdict().items()}
        if shader.name.startswith("matmul") and (share := multiply_add_percent(said)):
            numbers["multiply_adds"] = share
        return Result(float(ending[2]), numbers)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.wait()
