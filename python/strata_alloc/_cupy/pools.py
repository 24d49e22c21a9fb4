"""What `cupy.get_default_memory_pool()` and its pinned twin return once Strata is installed.

Each also speaks for CuPy's own pool, which may still hold earlier arrays.
"""

import sys
import warnings
from collections.abc import Callable
from types import ModuleType, SimpleNamespace
from typing import Any

import cupy

from .. import stats
from .._library import PLACE_PINNED
from . import device, heap, pinned

_Allocator = Callable[[int], Any]


class DevicePool(cupy.cuda.MemoryPool):  # type: ignore[misc]
    """Like CuPy's, it answers for the current device."""

    malloc: _Allocator

    def used_bytes(self) -> int:
        return device.used_bytes() + int(device.own_pool.used_bytes())

    def total_bytes(self) -> int:
        return device.held_bytes() + int(device.own_pool.total_bytes())

    def free_bytes(self) -> int:
        return max(self.total_bytes() - self.used_bytes(), 0)

    def n_free_blocks(self) -> int:
        """Strata's idle memory counts as one block."""
        return int(device.own_pool.n_free_blocks()) + (device.held_bytes() > device.used_bytes())

    def free_all_blocks(self, stream: Any = None) -> None:
        """Strata's idle memory belongs to no one stream, so all of it goes."""
        device.own_pool.free_all_blocks(stream)
        device.apply_limit()
        device.release_idle()

    def set_limit(self, size: int | None = None, fraction: float | None = None) -> None:
        device.own_pool.set_limit(size, fraction)
        device.apply_limit()

    def get_limit(self) -> int:
        return int(device.own_pool.get_limit())


class PinnedPool(cupy.cuda.PinnedMemoryPool):  # type: ignore[misc]
    def malloc(self, size: int) -> Any:
        return pinned.allocate(size)

    def n_free_blocks(self) -> int:
        """Strata's idle memory counts as one block."""
        now = stats("pinned")
        return int(pinned.own_pool.n_free_blocks()) + (now.reserved_bytes > now.live_bytes)

    def free_all_blocks(self) -> None:
        pinned.own_pool.free_all_blocks()  # It also lets go of finished uploads' buffers.
        heap.trim(PLACE_PINNED)


def _is_held_by_the_program(owner: ModuleType, known_references: int) -> bool:
    unshared = SimpleNamespace(own_pool=object())  # Interpreters differ in what a call adds.
    return sys.getrefcount(owner.own_pool) > sys.getrefcount(unshared.own_pool) + known_references


def install(allocate: _Allocator, allocate_pinned: _Allocator | None) -> None:
    """With no `allocate_pinned`, pinned memory stays as it is."""
    # CuPy has no call that replaces a default pool, so this sets its variables.
    outdated = False
    cupy.cuda.set_allocator(allocate)
    if cupy.get_default_memory_pool() is device.own_pool:
        cupy._default_memory_pool = DevicePool()
        outdated = _is_held_by_the_program(device, device.NATIVE_REFERENCES_TO_POOL)
    if isinstance(pool := cupy.get_default_memory_pool(), DevicePool):
        pool.malloc = allocate
    if allocate_pinned is not None:
        cupy.cuda.set_pinned_memory_allocator(allocate_pinned)
        if cupy.get_default_pinned_memory_pool() is pinned.own_pool:
            cupy._default_pinned_memory_pool = PinnedPool()
            outdated |= _is_held_by_the_program(pinned, 0)
    if outdated:
        warnings.warn(
            "The program took one of CuPy's default pools before Strata was installed. That "
            "object's figures and free_all_blocks() leave out Strata's memory. Ask CuPy for the "
            "pool again.",
            stacklevel=3,
        )
