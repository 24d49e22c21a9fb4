"""Loads libstrata_cupy.so, which python/cupy_native describes."""

import ctypes
from typing import Any

from .._library import PACKAGE, Error, library_file

_NAME = "libstrata_cupy.so"
_Object, _Pointer, _Size, _Int = ctypes.py_object, ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int


def _open() -> ctypes.PyDLL:
    # The package's own copy matches this code, and works with whichever libstrata is loaded.
    folders = [PACKAGE / "lib", library_file().parent]
    found = next((folder / _NAME for folder in folders if (folder / _NAME).exists()), _NAME)
    try:
        return ctypes.PyDLL(str(found))
    except OSError as error:
        raise Error(f"Cannot load Strata's allocator for CuPy: {error}") from None


_loaded = _open()


def _function(name: str, result: Any, *arguments: Any) -> Any:
    return ctypes.PYFUNCTYPE(result, *arguments)((f"strata_cupy_{name}", _loaded))


bind = _function("bind", _Object, _Object)
start = _function("start", None, _Int)
charge = _function("charge", ctypes.c_bool, _Int, _Size)
refund = _function("refund", None, _Int, _Size)
used = _function("used", _Size, _Int)
set_limit = _function("set_limit", None, _Int, _Size, _Size)
adopt = _function("adopt", _Object, _Pointer, _Size, _Int, _Object)
free = _function("free", None, _Object)
move = _function("move", _Int, _Object, _Object)
trim = ctypes.CFUNCTYPE(_Int, _Int)(("strata_cupy_trim", _loaded))  # It releases the GIL.
