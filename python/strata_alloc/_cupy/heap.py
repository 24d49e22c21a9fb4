"""What CuPy's device and pinned memory both ask of Strata."""

import contextlib
import ctypes
import operator
import threading
from collections.abc import Callable

import cupy

from .. import set_option
from .._library import Error, check, library
from . import native

_LEGACY_STREAM = 1  # cudaStreamLegacy

_starting = threading.RLock()
_started = False


def start() -> None:
    """Call it before any allocation. It starts CUDA, which is why `install` does not."""
    global _started
    if _started:
        return
    devices = cupy.cuda.runtime.getDeviceCount()
    with _starting:
        # CuPy enables peer access by itself, with a call that does not cover virtual memory.
        if devices > 1:
            with contextlib.suppress(Error):  # Something else has already started the heap.
                set_option("use_virtual_memory", False)
        if not _started:
            native.start(devices)
            _started = True


def checked_size(size: int) -> int:
    size = operator.index(size)
    if not 0 <= size < 2**64:
        raise ValueError(f"Cannot allocate {size} bytes")
    return size


def obtain(call: Callable[..., int], *arguments: int) -> int:
    """The address from one of the C API's allocating calls."""
    pointer = ctypes.c_void_p()
    check(call(ctypes.byref(pointer), *arguments))
    return pointer.value or 0


def read_stat(place: int, name: bytes) -> int:
    value = ctypes.c_uint64()
    check(library().strata_get_stat(place, name, ctypes.byref(value)))
    return value.value


def is_capturing() -> bool:
    """Whether a wait for the device would spoil a capture of the current stream."""
    stream = cupy.cuda.get_current_stream()
    return bool(stream.ptr > _LEGACY_STREAM and stream.is_capturing())


def trim(place: int) -> None:
    if not is_capturing() and (status := native.trim(place)):
        raise cupy.cuda.runtime.CUDARuntimeError(status)
