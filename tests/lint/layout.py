"""Holds the tree in the current folder to the layout rules of docs/architecture.md."""

import os
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from graphlib import CycleError, TopologicalSorter
from itertools import chain, pairwise
from pathlib import Path
from typing import NamedTuple

PRODUCT = ("client/", "daemon/", "proto/")
TREES = (*PRODUCT, "shaders/", "tests/")
INCLUDE_PATH = (".", "daemon", "client/lib", "tests")
GENERATED = ("onnx.pb-c.h",)
SOURCE_SUFFIXES = (".c", ".h", ".comp", ".glsl", ".js", ".py", ".sh")
MOST_FILES = 22

# A folder, and what it may not include.
FORBIDDEN = {
    "client/": ("daemon/",),
    "proto/": ("client/", "daemon/"),
    "daemon/lower/": ("daemon/device/",),
}
# A folder, and how the names begin of the headers that no other part of the product includes.
CONFINED = {
    "daemon/base/": ("xxh",),
    "daemon/onnx/": ("protobuf-c/", "onnx.pb-c.h"),
    "daemon/gpu/": ("epoxy/", "EGL/", "GL/", "GLES"),
    "daemon/server/": ("uv.h", "uv/", "systemd/"),
}

INCLUDE = re.compile(r'^\s*#\s*include\s*(["<])([^">]+)', re.MULTILINE)
STRUCT = re.compile(r"\b(?:struct|union)\s+(\w+)\s*\{")
COMMENT = re.compile(r"/\*.*?\*/", re.DOTALL)


class Include(NamedTuple):
    source: str
    header: str  # its path if it is in the tree, and otherwise as written
    quoted: bool

    @property
    def in_tree(self) -> bool:
        return self.header.startswith(TREES)

    def __str__(self) -> str:
        return f"{self.source} includes {self.header}"


def list_folders() -> dict[str, list[str]]:
    folders = {}
    for folder, children, files in chain.from_iterable(map(os.walk, TREES)):
        children[:] = sorted(set(children) - {"build"})  # pip leaves one in client/python
        folders[folder] = [os.path.join(folder, name) for name in sorted(files)]
    return folders


def find_includes(source: str, text: str) -> Iterator[Include]:
    for mark, name in INCLUDE.findall(text):
        folders = (os.path.dirname(source), *INCLUDE_PATH)
        paths = (os.path.normpath(os.path.join(folder, name)) for folder in folders)
        yield Include(source, next(filter(os.path.isfile, paths), name), mark == '"')


def units(include: Include) -> tuple[str, str]:
    """x.c and x.h are one unit."""
    return os.path.splitext(include.source)[0], os.path.splitext(include.header)[0]


def branches(include: Include) -> tuple[str, str]:
    """The two folders where the paths part. A folder's own files are one more branch of it."""
    source, header = ([*path.split("/")[:-1], "*"] for path in (include.source, include.header))
    shared = Path(os.path.commonpath([Path(include.source).parent, Path(include.header).parent]))
    depth = len(shared.parts) + 1
    return "/".join(source[:depth]), "/".join(header[:depth])


def circles(includes: list[Include], ends: Callable[[Include], tuple[str, str]]) -> Iterator[str]:
    """Circles that share no step, each with an include for every step."""
    graph: dict[str, dict[str, Include]] = defaultdict(dict)
    for include in includes:
        user, used = ends(include)
        if include.in_tree and user != used:
            graph[user].setdefault(used, include)
    while True:
        try:
            TopologicalSorter(graph).prepare()
            return
        except CycleError as error:
            circle = error.args[1][::-1]
        steps = [f"    {graph[user].pop(used)}" for user, used in pairwise(circle)]
        yield "\n".join([f"a circle of includes: {' -> '.join(circle)}", *steps])


def misplaced(include: Include) -> Iterator[str]:
    if include.quoted and not include.in_tree and include.header not in GENERATED:
        yield f"{include}, which is not in the tree"
    for folder, others in FORBIDDEN.items():
        if include.source.startswith(folder) and include.header.startswith(others):
            yield f"{include}, but {folder} may include nothing of {' or '.join(others)}"
    for folder, headers in CONFINED.items():
        outside = include.source.startswith(PRODUCT) and not include.source.startswith(folder)
        if outside and include.header.startswith(headers):
            yield f"{include}, which only {folder} may"


def crowded(folders: dict[str, list[str]]) -> Iterator[str]:
    for folder, files in folders.items():
        if len(files) > MOST_FILES and any(name.endswith(SOURCE_SUFFIXES) for name in files):
            yield f"{folder} has {len(files)} files, and may have {MOST_FILES}"


def namesakes(texts: dict[str, str]) -> Iterator[str]:
    places = defaultdict(list)
    for path, text in texts.items():
        if path.startswith(PRODUCT):
            for name in STRUCT.findall(text):
                places[name].append(path)
    for name, paths in places.items():
        if len(paths) > 1:
            yield f"struct {name} is defined in {' and '.join(paths)}"


def main() -> int:
    folders = list_folders()
    sources = [path for path in chain(*folders.values()) if path.endswith((".c", ".h"))]
    texts = {path: COMMENT.sub("", Path(path).read_text()) for path in sources}
    includes = [include for path in sources for include in find_includes(path, texts[path])]
    faults = [
        *circles(includes, branches),
        *circles(includes, units),
        *chain.from_iterable(map(misplaced, includes)),
        *crowded(folders),
        *namesakes(texts),
    ]
    for fault in faults:
        print(f"layout: {fault}", file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
