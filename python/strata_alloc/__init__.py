"""Strata, a CUDA caching allocator: statistics, options, tags and the debug fill.

`strata_alloc.torch.install()` and `strata_alloc.cupy.install()` put a framework on Strata. All of
its users in a process share one heap.
"""

import contextlib
import ctypes
import dataclasses
import importlib
from collections.abc import Iterator
from types import ModuleType
from typing import Literal, TypeAlias

from ._library import PLACE_CPU, PLACE_PINNED, Error, OutOfMemoryError, c_string, check, library
from ._tags import TagStats, sleep, tag, tag_stats, wake

__all__ = [
    "Error",
    "OutOfMemoryError",
    "Place",
    "Stats",
    "TagStats",
    "fill",
    "get_option",
    "reset_peaks",
    "set_option",
    "sleep",
    "stats",
    "tag",
    "tag_stats",
    "trim",
    "wake",
]

Place: TypeAlias = int | Literal["cpu", "pinned"]
"""A device's ordinal, or a kind of host memory."""

_LONGEST_OPTION = 1 << 20


@dataclasses.dataclass(frozen=True)
class Stats:
    """The statistics of one place, over every user of the heap."""

    live_bytes: int
    peak_live_bytes: int
    reserved_bytes: int
    peak_reserved_bytes: int
    allocations: int
    frees: int
    cache_hits: int
    driver_calls: int
    fences: int
    spilled_bytes: int = 0
    peak_spilled_bytes: int = 0
    spills: int = 0
    sleeping_bytes: int = 0


def _place_number(place: Place) -> int:
    if place in ("cpu", "pinned"):
        return PLACE_CPU if place == "cpu" else PLACE_PINNED
    if isinstance(place, int) and 0 <= place < 2**31:
        return place
    raise ValueError(f'A place is a device\'s ordinal, "cpu" or "pinned", not {place!r}')


def stats(place: Place = 0) -> Stats:
    """The statistics of `place`."""
    number, value = _place_number(place), ctypes.c_uint64()
    values = []
    for field in dataclasses.fields(Stats):
        check(library().strata_get_stat(number, field.name.encode(), ctypes.byref(value)))
        values.append(value.value)
    return Stats(*values)


def reset_peaks(place: Place = 0) -> None:
    """Restarts the peaks of `place` from its present figures."""
    check(library().strata_reset_peaks(_place_number(place)))


def trim() -> None:
    """Returns the idle memory of every place to the system. It may wait for the devices."""
    check(library().strata_trim())


def set_option(name: str, value: str | float | bool) -> None:
    """Sets any flag before Strata's first use, and a debug flag at any time."""
    text = str(value).lower() if isinstance(value, bool) else str(value)
    check(library().strata_set_option(c_string(name), c_string(text)))


def get_option(name: str) -> str:
    """A flag's value, as text that `set_option` accepts."""
    value = ctypes.create_string_buffer(_LONGEST_OPTION)
    check(library().strata_get_option(c_string(name), value, len(value)))
    return value.value.decode(errors="surrogateescape")


@contextlib.contextmanager
def fill(value: int = 0xFF) -> Iterator[None]:
    """Fills each block that any thread allocates within the `with` block with the byte `value`.

    The default reads as NaN in every float type.
    """
    before = get_option("alloc_fill_value")
    set_option("alloc_fill_value", value)
    try:
        yield
    finally:
        set_option("alloc_fill_value", before)


def __getattr__(name: str) -> ModuleType:
    if name in ("torch", "cupy"):
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
