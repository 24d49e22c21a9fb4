"""Strata as CuPy's device and pinned allocator."""

from typing import TYPE_CHECKING, Any

from ._cupy import device, native, pinned, pools
from ._library import check, library

__all__ = ["allocate", "allocate_pinned", "install", "record_stream"]


def allocate(size: int) -> Any:
    """A `cupy.cuda.MemoryPointer` to memory that is allocated and freed on the current stream."""
    return device.allocate(size)


# The same function without the cost of a Python frame. The one above declares it.
if not TYPE_CHECKING:
    allocate = device.allocate


def allocate_pinned(size: int) -> Any:
    """A `cupy.cuda.PinnedMemoryPointer`. Reuse waits for the stream that is current at its free."""
    return pinned.allocate(size)


def record_stream(array: Any, stream: Any) -> None:
    """Keeps the array's memory from reuse until `stream` has finished the work that it is given."""
    if array.size == 0:
        return
    check(library().strata_record_stream(array.data.ptr, stream.ptr))
    # Strata learns of a stream's progress through its calls, and this one may make no other. So the
    # free moves to it, and the array's own stream becomes the recorded one.
    memory = array.data.mem
    if isinstance(memory, device.DeviceMemory):
        check(native.move(memory, stream))


def install() -> None:
    """Makes Strata the source of CuPy's device and pinned memory. Existing arrays stay valid."""
    pools.install(allocate, allocate_pinned)
