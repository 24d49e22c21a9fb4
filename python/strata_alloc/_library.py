"""Finds libstrata, and calls its C API."""

import ctypes
import functools
import os
import re
from pathlib import Path

PACKAGE = Path(__file__).resolve().parent
SONAME = "libstrata.so.0"
PLACE_CPU = -1
PLACE_PINNED = -2
_OUT_OF_MEMORY = 2  # cudaErrorMemoryAllocation

_Pointer = ctypes.c_void_p
_ARGUMENTS: dict[str, list[type]] = {
    "strata_malloc": [_Pointer, ctypes.c_size_t],
    "strata_malloc_async": [_Pointer, ctypes.c_size_t, _Pointer],
    "strata_free_async": [_Pointer, _Pointer],
    "strata_free": [_Pointer],
    "strata_host_alloc": [_Pointer, ctypes.c_size_t, ctypes.c_uint],
    "strata_free_host": [_Pointer],
    "strata_record_stream": [_Pointer, _Pointer],
    "strata_trim": [],
    "strata_get_stat": [ctypes.c_int, ctypes.c_char_p, _Pointer],
    "strata_reset_peaks": [ctypes.c_int],
    "strata_set_option": [ctypes.c_char_p, ctypes.c_char_p],
    "strata_get_option": [ctypes.c_char_p, _Pointer, ctypes.c_size_t],
    "strata_set_tag": [ctypes.c_char_p, _Pointer],
    "strata_sleep": [ctypes.c_char_p, ctypes.c_int],
    "strata_wake": [ctypes.c_char_p, ctypes.c_int],
    "strata_get_tag_name": [ctypes.c_size_t, _Pointer],
    "strata_get_tag_stat": [ctypes.c_char_p, ctypes.c_char_p, _Pointer],
}


class Error(RuntimeError):
    """A call failed. `code` is its cudaError_t value."""

    def __init__(self, message: str, code: int = 999) -> None:
        super().__init__(message)
        self.code = code


class OutOfMemoryError(Error, MemoryError):
    """A request did not fit. The message says what holds the memory."""


def injection_library() -> Path | None:
    """The injection library, if this process was started with it."""
    entries = map(Path, re.split("[: ]", os.environ.get("LD_PRELOAD", "")))
    return next((entry for entry in entries if entry.name.startswith("libstrata_preload")), None)


def _open() -> ctypes.CDLL:
    # Each copy has a heap of its own, so use the one that the process has, or is about to load.
    try:
        return ctypes.CDLL(SONAME, mode=os.RTLD_NOLOAD)
    except OSError:
        pass
    folders = [PACKAGE / "lib"]
    if (injected := injection_library()) and injected.parent != Path():
        folders.insert(0, injected.resolve().parent)
    found = next((folder / SONAME for folder in folders if (folder / SONAME).exists()), None)
    try:
        return ctypes.CDLL(str(found or SONAME))
    except OSError as error:
        raise Error(f"Cannot load Strata's library: {error}") from None


@functools.cache
def library() -> ctypes.CDLL:
    """The process's libstrata. Its calls release the GIL."""
    loaded = _open()
    for name, arguments in _ARGUMENTS.items():
        getattr(loaded, name).argtypes = arguments
    loaded.strata_last_error.restype = ctypes.c_char_p
    return loaded


def library_file() -> Path:
    """Where the process's libstrata was loaded from."""
    found = (ctypes.c_char_p * 4)()  # Dl_info, which starts with the file's name.
    ctypes.CDLL("libdl.so.2").dladdr(library().strata_trim, found)
    return Path(os.fsdecode(found[0] or b"")).absolute()


def c_string(text: str) -> bytes:
    if "\0" in text:
        raise ValueError(f"{text!r} contains a null character")
    return text.encode(errors="surrogateescape")


def check(status: int) -> None:
    """Raises the calling thread's latest failure unless `status` is 0."""
    if status != 0:
        message = library().strata_last_error().decode(errors="replace")
        raise (OutOfMemoryError if status == _OUT_OF_MEMORY else Error)(message, status)
