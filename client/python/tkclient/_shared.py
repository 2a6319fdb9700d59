"""Shared memory: memfds that a connection registers once and uses for many requests."""

import fcntl
import itertools
import mmap
import os
import threading
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ._connection import Connection
from ._dtypes import is_packed
from ._errors import Error
from ._tensors import Array, as_array, header

_SMALLEST = 1 << 20
_MOST_SEGMENTS = 32
_MOST_IDLE_BYTES = 256 << 20


class _Memory(mmap.mmap):
    """A mapped memfd that cannot shrink, which any connection may register."""

    descriptor: int
    address: int


def _allocate(size: int) -> _Memory:
    descriptor = os.memfd_create("tkclient", os.MFD_CLOEXEC | os.MFD_ALLOW_SEALING)
    try:
        os.ftruncate(descriptor, size)
        fcntl.fcntl(descriptor, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK)
        memory = _Memory(descriptor, size)
    except BaseException:
        os.close(descriptor)
        raise
    weakref.finalize(memory, os.close, descriptor)
    memory.descriptor, memory.address = descriptor, np.frombuffer(memory, np.uint8).ctypes.data
    return memory


def shared_array(shape: int | Sequence[int], dtype: DTypeLike = np.float32) -> Array:
    """Zeros in memory that tkd reads directly, so that as an input the array is not copied.

    Leave it unchanged while a request that takes it is pending.
    """
    zeros = as_array("shared_array", np.broadcast_to(np.zeros((), dtype), shape))
    try:
        return np.ndarray(zeros.shape, zeros.dtype, _allocate(max(zeros.nbytes, 1)))
    except OSError as error:
        raise MemoryError(f"cannot share {zeros.nbytes} bytes: {error.strerror}") from None


def _owner(array: Any) -> object:
    while isinstance(array, np.ndarray):
        array = array.base
    return array


@dataclass(frozen=True)
class Segment:
    id: int
    memory: mmap.mmap


@dataclass
class _Registration:
    """Of a caller's memory, which it must not keep alive."""

    id: int


class Pool:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._ids = itertools.count()
        self._lock = threading.Lock()
        self._idle: list[Segment] = []  # the longest unused first
        self._vacancies = threading.Semaphore(_MOST_SEGMENTS)
        self._registering = threading.Lock()  # held over a call, so not for the reader to take
        self._callers: weakref.WeakKeyDictionary[_Memory, _Registration]
        self._callers = weakref.WeakKeyDictionary()

    def in_place(self, tensor: Any) -> Any:
        """The wire form of a contiguous part of a `shared_array`. Anything else is unchanged."""
        memory = _owner(tensor)
        if not isinstance(memory, _Memory) or not tensor.size or not tensor.flags.c_contiguous:
            return tensor
        if is_packed(tensor.dtype):
            return tensor
        try:
            shm = self._adopt(memory)
        except Error:
            return tensor
        return header(tensor) | {"shm": shm, "offset": tensor.ctypes.data - memory.address}

    def borrow(self, size: int) -> Segment | None:
        """None if there is none to be had: the request then goes through the socket."""
        with self._lock:
            if fitting := [segment for segment in self._idle if len(segment.memory) >= size]:
                segment = min(fitting, key=lambda segment: len(segment.memory))
                self._idle.remove(segment)
                return segment
            if self._idle:  # too small: its successor will serve its requests too
                self.retire(self._idle.pop(0))
        if not self._vacancies.acquire(blocking=False):
            return None
        try:
            # Pages cost nothing until they are written, so leave room to grow.
            memory = _allocate(max(_SMALLEST, 1 << (size - 1).bit_length()))
            return Segment(self._register(memory), memory)
        except (Error, OSError):
            self._vacancies.release()
            return None

    def give_back(self, segment: Segment) -> None:
        with self._lock:
            self._idle.append(segment)
            while sum(len(idle.memory) for idle in self._idle[:-1]) > _MOST_IDLE_BYTES:
                self.retire(self._idle.pop(0))

    def retire(self, segment: Segment) -> None:
        self._connection.send_later("shm.unregister", {"shm": segment.id})
        self._vacancies.release()

    def _adopt(self, memory: _Memory) -> int:
        with self._registering:
            if memory not in self._callers:
                registration = self._callers[memory] = _Registration(self._register(memory))
                farewell = "shm.unregister", {"shm": registration.id}
                weakref.finalize(registration, self._connection.send_later, *farewell)
            return self._callers[memory].id

    def _register(self, memory: _Memory) -> int:
        shm = next(self._ids)
        self._connection.call("shm.register", {"shm": shm}, memory.descriptor)
        return shm
