"""Tags: groups of GPU memory that can leave the device, and come back at the same addresses."""

import contextlib
import ctypes
import dataclasses
import inspect
import itertools
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from ._library import Error, c_string, check, library

_UNSUPPORTED_IN_CAPTURE = 900  # cudaErrorStreamCaptureUnsupported
_Function = TypeVar("_Function", bound=Callable[..., Any])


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


class _OpenScopes(threading.local):
    """This thread's open scopes from the oldest, each with the tag to go back to."""

    def __init__(self) -> None:
        self.open: list[tuple[_Scope, bytes | None]] = []


_scopes = _OpenScopes()


class _Scope(contextlib.ContextDecorator):
    def __init__(self, name: str | None) -> None:
        self._name = name

    def __call__(self, function: _Function) -> _Function:
        kinds = inspect.iscoroutinefunction, inspect.isgeneratorfunction, inspect.isasyncgenfunction
        if any(is_kind(function) for is_kind in kinds):
            raise TypeError(
                f"The body of {function!r} runs after its call has returned, so it would not be "
                "tagged. Use `with tag(...)` inside it"
            )
        return super().__call__(function)

    def __enter__(self) -> None:
        outer = ctypes.c_char_p()
        check(library().strata_set_tag(_c_name(self._name), ctypes.byref(outer)))
        _scopes.open.append((self, outer.value))

    def __exit__(self, *exception: object) -> None:
        scopes = _scopes.open
        own = [index for index, (scope, _) in enumerate(scopes) if scope is self]
        if not own:
            raise RuntimeError(f"The scope of the tag {self._name!r} began on another thread")
        index = own[-1]
        _, outer = scopes.pop(index)
        if index == len(scopes):
            check(library().strata_set_tag(outer, None))
        else:  # Coroutines that share a thread end their scopes in any order.
            scopes[index] = scopes[index][0], outer


def tag(name: str | None) -> _Scope:
    """Tags the GPU memory that this thread allocates in the `with` block or decorated function.

    The innermost tag counts, and None means no tag. PyTorch's `backward()` allocates on threads of
    its own, unless it runs under `torch.autograd.set_multithreading_enabled(False)`.
    """
    return _Scope(name)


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
