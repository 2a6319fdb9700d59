"""`make lint-layout` catches each kind of fault, and names the offender."""

import subprocess
import sys

import pytest

from commands import TOP


def uses(*headers):
    return "".join(f'#include "{header}"\n' for header in headers)


def files(folder, count):
    return {f"{folder}/{number}.c": "" for number in range(count)}


SOUND = {
    "proto/frame.h": "/* Not another struct frame { ... } */ struct frame { int size; };",
    "client/lib/call.c": uses("proto/frame.h") + "struct frame *frame;",
    "daemon/device/family.h": "",
    "daemon/lower/value.h": "",
    "daemon/lower/value.c": uses("lower/value.h"),
    "daemon/plan/plan.h": uses("device/family.h", "lower/value.h"),
    "daemon/plan/kernels/map.h": uses("plan/plan.h"),
    "daemon/server/wire/socket.c": "#include <uv.h>",
    "tests/support/suite.h": "#include <uv.h>\nstruct frame { int other; };",
} | files("daemon/ops", 22)

FAULTS = {
    "folders": (
        {"daemon/lower/a.c": uses("plan/plan.h")},
        "daemon/lower/a.c includes daemon/plan/plan.h",
    ),
    "a folder and its child": (
        {"daemon/plan/a.c": uses("plan/kernels/map.h")},
        "daemon/plan/a.c includes daemon/plan/kernels/map.h",
    ),
    "folders, through their children": (
        {"daemon/lower/a/a.c": uses("plan/b/b.h"), "daemon/plan/b/b.h": ""},
        "daemon/lower/a/a.c includes daemon/plan/b/b.h",
    ),
    "units": (
        {"tests/support/suite.c": uses("all.h"), "tests/support/all.h": uses("support/suite.h")},
        "tests/support/suite.c includes tests/support/all.h",
    ),
    "client": ({"client/cli/a.c": uses("lower/value.h")}, "client/ may include nothing of daemon/"),
    "proto": ({"proto/a.c": uses("../daemon/lower/value.h")}, "proto/ may include nothing of"),
    "lower": ({"daemon/lower/a.c": uses("device/family.h")}, "nothing of daemon/device/"),
    "GL": ({"daemon/plan/a.c": "#include <epoxy/gl.h>"}, "epoxy/gl.h, which only daemon/gpu/"),
    "protobuf": ({"client/a.c": uses("onnx.pb-c.h")}, "pb-c.h, which only daemon/onnx/"),
    "unknown": ({"proto/a.c": uses("lost.h")}, "proto/a.c includes lost.h, which is not in"),
    "crowd": (files("daemon/ops", 23), "daemon/ops has 23 files"),
    "namesake": ({"daemon/a.c": "struct frame {};"}, "frame is defined in daemon/a.c and proto/"),
}


def lint(folder, tree):
    for name, text in tree.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    command = [sys.executable, TOP / "tests/lint/layout.py"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def test_a_sound_tree_passes(tmp_path):
    result = lint(tmp_path, SOUND)
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize(("changes", "message"), FAULTS.values(), ids=FAULTS)
def test_a_fault_is_named(tmp_path, changes, message):
    result = lint(tmp_path, SOUND | changes)
    assert result.returncode == 1
    assert message in result.stderr
    assert result.stderr.count("layout: ") == 1
