"""CuPy's pinned memory."""

import gc
import os
import sys
from collections.abc import Callable
from typing import Any

import cupy

from .._library import OutOfMemoryError, check, library
from . import heap

_PORTABLE = 1  # cudaHostAllocPortable, as in CuPy's own pool.
_OUT_OF_MEMORY = 2  # cudaErrorMemoryAllocation

_strata = library()
_cuda = cupy.cuda

own_pool = cupy.get_default_pinned_memory_pool()


class PinnedOutOfMemoryError(
    _cuda.runtime.CUDARuntimeError,  # type: ignore[misc, name-defined]
    _cuda.memory.OutOfMemoryError,  # type: ignore[misc, name-defined]
):
    """`cupy.asarray` catches the first base, and then copies from pageable memory."""

    def __init__(self, size: int) -> None:
        RuntimeError.__init__(self, f"Out of memory allocating {size:,} bytes of pinned memory")
        self.status = _OUT_OF_MEMORY
        self.size = size

    def __reduce__(self) -> tuple[type, tuple[int]]:
        return type(self), (self.size,)


class _PinnedMemory:
    def __init__(self, pointer: int, size: int) -> None:
        self.ptr = pointer
        self.size = size
        self._process = os.getpid()

    def __int__(self) -> int:
        return self.ptr

    # The default argument outlasts the module's globals.
    def __del__(self, is_exiting: Callable[[], bool] = sys.is_finalizing) -> None:
        if self.ptr and not is_exiting() and self._process == os.getpid():
            check(_strata.strata_free_async(self.ptr, _cuda.get_current_stream().ptr))


def allocate(size: int) -> Any:
    size = heap.checked_size(size)
    heap.start()
    try:
        pointer = heap.obtain(_strata.strata_host_alloc, size, _PORTABLE)
    except OutOfMemoryError:
        gc.collect()  # Arrays in reference cycles may hold the memory.
        try:
            pointer = heap.obtain(_strata.strata_host_alloc, size, _PORTABLE)
        except OutOfMemoryError as shortage:
            raise PinnedOutOfMemoryError(size) from shortage
    return _cuda.PinnedMemoryPointer(_PinnedMemory(pointer, size), 0)
