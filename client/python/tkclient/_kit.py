"""Fills the folder that a container mounts, for `tkclient kit`."""

import shutil
from pathlib import Path

import msgpack

from .provider import LIBRARY, library_path


def write_kit(folder: Path) -> None:
    """Only the library is compiled, so the kit suits any Python from 3.10 that has NumPy."""
    library = library_path()
    sources = shutil.ignore_patterns("__pycache__", "*.so")
    for package in (Path(__file__).parent, Path(msgpack.__file__).parent):
        shutil.copytree(package, folder / package.name, ignore=sources, dirs_exist_ok=True)
    # A running program has the old one mapped, and would crash if that were written over.
    draft = folder / "tkclient" / f"{LIBRARY}.new"
    shutil.copy(library, draft)
    draft.replace(draft.with_name(LIBRARY))
