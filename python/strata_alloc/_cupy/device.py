"""CuPy's device memory: every case but the common one, which is in native code."""

import contextlib
import gc
from types import SimpleNamespace
from typing import Any

import cupy

from .. import stats
from .._library import OutOfMemoryError, check, library
from . import heap, native

_UNIT = 512  # CuPy's pool reports sizes in these.

_strata = library()
_cuda = cupy.cuda
_memory_hooks = _cuda.memory_hook.get_memory_hooks
# From CuPy 13 it takes the device, which saves asking CUDA.
_current_stream = (
    _cuda.get_current_stream
    if int(cupy.__version__.partition(".")[0]) >= 13
    else lambda _device: _cuda.get_current_stream()
)

# CuPy's own pool keeps the cap, so that its variable and every reference to the pool still set it.
own_pool = cupy.get_default_memory_pool()
NATIVE_REFERENCES_TO_POOL = 1  # The method in `stated_limit`.
# Freed during a capture, which the wait for the device that they need would spoil.
_postponed: list[int] = []


def _rounded(size: int) -> int:
    return -(-size // _UNIT) * _UNIT


def _free_postponed() -> None:
    if _postponed and not heap.is_capturing():
        with contextlib.suppress(IndexError):  # Other threads take from the list too.
            while True:
                check(_strata.strata_free(_postponed.pop()))


def _postpone(address: int) -> None:
    _postponed.append(address)
    _free_postponed()


def used_bytes() -> int:
    """What the current device's arrays hold of Strata's memory."""
    heap.start()
    return int(native.used(_cuda.runtime.getDevice()))


def held_bytes() -> int:
    """The same with the heap's idle memory, which any of its users may have next."""
    used, now = used_bytes(), stats(_cuda.runtime.getDevice())
    return max(now.reserved_bytes - max(now.live_bytes - used, 0), used)


def apply_limit() -> None:
    heap.start()
    native.set_limit(_cuda.runtime.getDevice(), own_pool.get_limit(), own_pool.total_bytes())


def release_idle() -> None:
    _free_postponed()
    heap.trim(_cuda.runtime.getDevice())


def _after_growth() -> None:
    """A cap is there to leave memory for others, so the cache may not take it either."""
    if 0 < own_pool.get_limit() < held_bytes() + own_pool.total_bytes():
        release_idle()


def _tell_hooks(event: str, **details: int) -> None:
    for hook in list(_memory_hooks().values()):
        getattr(hook, event)(**details)


def _tell_hooks_of_free(event: str, memory: Any) -> None:
    _tell_hooks(
        event,
        device_id=memory.device_id,
        mem_size=_rounded(memory.size),
        mem_ptr=memory.ptr,
        pmem_id=id(memory),
    )


def _attempt(size: int, device: int, exportable: bool) -> Any:
    stream = _cuda.get_current_stream()
    apply_limit()
    if not native.charge(device, size):
        raise OutOfMemoryError(
            "CuPy's arrays would pass their limit, which CUPY_GPU_MEMORY_LIMIT or the default "
            "pool's set_limit() has set"
        )
    try:
        if exportable and not heap.is_capturing():
            address = heap.obtain(_strata.strata_malloc, size)
        else:
            address = heap.obtain(_strata.strata_malloc_async, size, stream.ptr)
    except BaseException:
        native.refund(device, size)
        raise
    return native.adopt(address, size, device, stream)


def _insist(size: int, device: int, status: int, exportable: bool) -> Any:
    with contextlib.suppress(OutOfMemoryError):
        check(status)
        return _attempt(size, device, exportable)
    gc.collect()  # Arrays in reference cycles may hold the memory.
    if not heap.is_capturing():
        own_pool.free_all_blocks()
    try:
        return _attempt(size, device, exportable)
    except OutOfMemoryError as shortage:
        total = used_bytes() + own_pool.total_bytes()
        raise _cuda.memory.OutOfMemoryError(size, total, own_pool.get_limit()) from shortage


def _allocate_slowly(size: int, status: int = 0, *, exportable: bool = False) -> Any:
    """`status` is that of an attempt which has just failed, or 0."""
    size = heap.checked_size(size)
    heap.start()
    device = _cuda.runtime.getDevice()
    request = {"device_id": device, "size": size, "mem_size": _rounded(size)}
    _tell_hooks("malloc_preprocess", **request)
    pointer = None
    try:
        _free_postponed()
        before = heap.read_stat(device, b"reserved_bytes")
        pointer = _insist(size, device, status, exportable)
        if (growth := heap.read_stat(device, b"reserved_bytes") - before) > 0:
            _tell_hooks("alloc_preprocess", device_id=device, mem_size=growth)
            _tell_hooks("alloc_postprocess", device_id=device, mem_size=growth, mem_ptr=pointer.ptr)
            _after_growth()
        return pointer
    finally:
        address, identity = (0, 0) if pointer is None else (pointer.ptr, id(pointer.mem))
        _tell_hooks("malloc_postprocess", **request, mem_ptr=address, pmem_id=identity)


def allocate_exportable(size: int) -> Any:
    """Like `allocate`, but outside a capture the block is what `cudaMalloc` would give."""
    return _allocate_slowly(size, exportable=True)


def _allocate_by_keyword(size: int) -> Any:
    return _allocate_slowly(size)


def _free_now(memory: Any) -> None:
    if not isinstance(memory, DeviceMemory):
        raise TypeError(f"{memory!r} is not Strata's memory")
    native.free(memory)
    memory.ptr = 0


allocate, DeviceMemory, knows_layout = native.bind(
    SimpleNamespace(
        base_memory=_cuda.BaseMemory,
        memory_pointer=_cuda.MemoryPointer,
        stream_type=_cuda.Stream,
        current_device=_cuda.runtime.getDevice,
        current_stream=_current_stream,
        memory_hooks=_memory_hooks,
        stated_limit=own_pool.get_limit,
        allocate_by_keyword=_allocate_by_keyword,
        allocate_slowly=_allocate_slowly,
        after_growth=_after_growth,
        tell_hooks=_tell_hooks_of_free,
        postpone=_postpone,
        postponed=_postponed,
        check=check,
    )
)
allocate.__module__ = "strata_alloc.cupy"  # Where pickle finds it.
# What a block of CuPy's own pool has.
DeviceMemory.identity = "Memory"
DeviceMemory.free = _free_now
