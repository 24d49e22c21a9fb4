"""Strata as CuPy's device and pinned allocator."""

import contextlib
import ctypes
import functools
import gc
import os
import sys
import threading
from collections.abc import Callable
from typing import Any

import cupy

from . import set_option
from ._library import Error, OutOfMemoryError, check, library

__all__ = ["allocate", "allocate_pinned", "install", "record_stream"]

_LEGACY_STREAM = 1  # cudaStreamLegacy
_PER_THREAD_STREAM = 2  # cudaStreamPerThread
_PORTABLE = 1  # cudaHostAllocPortable, as in CuPy's own pool.

_strata = library()
_cuda = cupy.cuda

# The stream and thread of each live block. A reference from the block itself would not keep the
# stream alive: the garbage collector finalises the objects of a cycle in any order.
_origins: dict[int, tuple[Any, object]] = {}
# Freed during a capture, which the wait for the device that they need would spoil.
_postponed: list[int] = []
_per_thread = threading.local()
_in_forked_child = False


def _note_fork() -> None:
    global _in_forked_child
    _in_forked_child = True


def _cuda_is_gone(is_exiting: Callable[[], bool] = sys.is_finalizing) -> bool:
    """Destructors take this as a default argument, which outlasts the module's globals."""
    return is_exiting() or _in_forked_child


def _this_thread() -> object:
    """Unlike `threading.get_ident()`, this is not handed on to a later thread."""
    return vars(_per_thread).setdefault("identity", object())


@functools.cache
def _prepare() -> None:
    os.register_at_fork(after_in_child=_note_fork)  # An earlier child can start CUDA itself.
    # CuPy enables peer access by itself, with a call that does not cover virtual memory.
    if _cuda.runtime.getDeviceCount() > 1:
        with contextlib.suppress(Error):  # Something else has already started the heap.
            set_option("use_virtual_memory", False)


def _free_postponed() -> None:
    stream = _cuda.get_current_stream()
    if stream.ptr <= _LEGACY_STREAM or not stream.is_capturing():
        with contextlib.suppress(IndexError):  # Other threads take from the list too.
            while True:
                check(_strata.strata_free(_postponed.pop()))


def _obtain(call: Callable[..., int], size: int, argument: int) -> int:
    if size == 0:
        return 0
    if not 0 < size < 2**64:
        raise ValueError(f"Cannot allocate {size} bytes")
    _prepare()
    pointer = ctypes.c_void_p()
    try:
        check(call(ctypes.byref(pointer), size, argument))
    except OutOfMemoryError:
        gc.collect()  # Arrays in reference cycles may hold the memory.
        try:
            check(call(ctypes.byref(pointer), size, argument))
        except OutOfMemoryError as shortage:
            raise _cuda.memory.OutOfMemoryError(size, -1) from shortage
    return pointer.value or 0


def _is_owned(stream: Any) -> bool:
    """CuPy does not own an external stream, which may be destroyed at any time."""
    return not isinstance(stream, _cuda.ExternalStream)


def _can_name(stream: Any, thread: object) -> bool:
    """Whether the stream's handle is sure to mean the same stream as it did on `thread`."""
    if stream.ptr == _PER_THREAD_STREAM:
        return thread is _this_thread()
    return _is_owned(stream) or stream is _cuda.get_current_stream()


class _DeviceMemory(_cuda.BaseMemory):  # type: ignore[misc, name-defined]
    __slots__ = ()

    def __del__(self, cuda_is_gone: Callable[[], bool] = _cuda_is_gone) -> None:
        if not self.ptr or cuda_is_gone():
            return
        stream, thread = _origins.pop(self.ptr)
        if _can_name(stream, thread):
            check(_strata.strata_free_async(self.ptr, stream.ptr))
        else:
            _postponed.append(self.ptr)
            _free_postponed()


class _PinnedMemory:
    def __init__(self, pointer: int, size: int) -> None:
        self.ptr = pointer
        self.size = size

    def __int__(self) -> int:
        return self.ptr

    def __del__(self, cuda_is_gone: Callable[[], bool] = _cuda_is_gone) -> None:
        if self.ptr and not cuda_is_gone():
            check(_strata.strata_free_async(self.ptr, _cuda.get_current_stream().ptr))


def allocate(size: int) -> Any:
    """A `cupy.cuda.MemoryPointer` to memory that is allocated and freed on the current stream."""
    stream = _cuda.get_current_stream()
    if _postponed:
        _free_postponed()
    memory = _DeviceMemory()
    memory.size = size
    memory.device_id = _cuda.runtime.getDevice()
    memory.ptr = _obtain(_strata.strata_malloc_async, size, stream.ptr)
    if memory.ptr:
        _origins[memory.ptr] = (stream, _this_thread())
    return _cuda.MemoryPointer(memory, 0)


def allocate_pinned(size: int) -> Any:
    """A `cupy.cuda.PinnedMemoryPointer`. Reuse waits for the stream that is current at its free."""
    pointer = _obtain(_strata.strata_host_alloc, size, _PORTABLE)
    return _cuda.PinnedMemoryPointer(_PinnedMemory(pointer, size), 0)


def record_stream(array: Any, stream: Any) -> None:
    """Keeps the array's memory from reuse until `stream` has finished the work that it is given."""
    if array.size == 0:
        return
    check(_strata.strata_record_stream(array.data.ptr, stream.ptr))
    # Strata learns of a stream's progress through its calls, and this one may make no other. So the
    # free moves to it, and the array's own stream becomes the recorded one.
    block = array.data.mem.ptr
    if (origin := _origins.get(block)) and _can_name(*origin) and _is_owned(stream):
        check(_strata.strata_record_stream(block, origin[0].ptr))
        _origins[block] = (stream, _this_thread())


def install() -> None:
    """Makes Strata the source of CuPy's device and pinned memory. Existing arrays stay valid."""
    _cuda.set_allocator(allocate)
    _cuda.set_pinned_memory_allocator(allocate_pinned)
