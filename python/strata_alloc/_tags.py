"""Tags: groups of GPU memory that can leave the device, and come back at the same addresses."""

import contextlib
import ctypes
import dataclasses
import itertools
import sys
from collections.abc import Iterator

from ._library import Error, c_string, check, library

_UNSUPPORTED_IN_CAPTURE = 900  # cudaErrorStreamCaptureUnsupported


@dataclasses.dataclass(frozen=True)
class TagStats:
    """The statistics of one tag, over all devices."""

    live_bytes: int
    resident_bytes: int
    sleeping_bytes: int
    host_bytes: int


def _c_name(name: str | None) -> bytes | None:
    if name is None:
        return None
    if not isinstance(name, str):
        raise TypeError(f"A tag's name is a string, not {name!r}")
    return c_string(name)


def _refuse_in_cupy_capture(action: str) -> None:
    """Strata sees such a capture only once it allocates, and a wait would invalidate it."""
    if sys.modules.get("cupy") is None:
        return
    from ._cupy.heap import is_capturing

    if is_capturing():
        raise Error(
            f"Cannot {action} during a capture on CuPy's current stream", _UNSUPPORTED_IN_CAPTURE
        )


@contextlib.contextmanager
def tag(name: str | None) -> Iterator[None]:
    """Tags the GPU memory that this thread allocates in the `with` block or decorated function.

    The innermost tag counts, and None means no tag. PyTorch's `backward()` allocates on threads of
    its own, unless it runs under `torch.autograd.set_multithreading_enabled(False)`.
    """
    outer = ctypes.c_char_p()
    check(library().strata_set_tag(_c_name(name), ctypes.byref(outer)))
    try:
        yield
    finally:
        check(library().strata_set_tag(outer, None))


def sleep(tag: str | None = None, *, keep: bool = True) -> None:
    """Gives the device memory of `tag`, or of every tag, back to the driver.

    It waits for the work that may touch that memory, and copies the bytes to the host if `keep` is
    true. Until the wake, the tag's blocks may be freed but not used.
    """
    _refuse_in_cupy_capture("sleep")
    check(library().strata_sleep(_c_name(tag), bool(keep)))


def wake(tag: str | None = None, *, keep_host_copy: bool = False) -> None:
    """Puts device memory, and any bytes that were kept, back under `tag` or under every tag.

    `keep_host_copy` keeps the host's buffer, which makes the next sleep faster. A later wake
    without it releases the buffer, even if the tag is awake. After an `OutOfMemoryError` the tag is
    still asleep, and the call can be repeated.
    """
    _refuse_in_cupy_capture("wake")
    check(library().strata_wake(_c_name(tag), bool(keep_host_copy)))


def _names() -> Iterator[bytes]:
    name = ctypes.c_char_p()
    for index in itertools.count():
        check(library().strata_get_tag_name(index, ctypes.byref(name)))
        if name.value is None:
            return
        yield name.value


def _read(name: bytes, field: str) -> int:
    value = ctypes.c_uint64()
    check(library().strata_get_tag_stat(name, field.encode(), ctypes.byref(value)))
    return value.value


def tag_stats() -> dict[str, TagStats]:
    """The statistics of each tag that has ever allocated."""
    fields = [field.name for field in dataclasses.fields(TagStats)]
    return {
        name.decode(errors="surrogateescape"): TagStats(*(_read(name, field) for field in fields))
        for name in _names()
    }
