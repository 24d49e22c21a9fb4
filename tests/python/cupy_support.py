"""Runs code in a fresh process, with stand-ins for CuPy and the driver."""

import atexit
import os
import tempfile
import textwrap
from pathlib import Path

from support import ROOT, run_code, run_injected

_folder = tempfile.TemporaryDirectory()
atexit.register(_folder.cleanup)
Path(_folder.name, "cupy.py").symlink_to(ROOT / "tests/python/cupy_stand_in.py")

BUILD = Path(os.environ.get("STRATA_TEST_BUILD_DIR", ROOT / "build"))
STAND_INS = {
    "PYTHONPATH": f"{_folder.name}:{ROOT / 'python'}",
    "LD_LIBRARY_PATH": f"{BUILD / 'tests/preload/driver'}:{BUILD}",
    "STRATA_BACKEND": "cuda",
    "STRATA_TEST_DEVICE_MB": "1024",
}

PRELUDE = """
import ctypes, gc, os, sys, threading
import cupy, strata_alloc
from cupy import Stream, cuda
from strata_alloc._library import check, library

MIB = 1 << 20
pool = cupy.get_default_memory_pool

def live(place=0):
    return strata_alloc.stats(place).live_bytes

def error_of(call, *arguments):
    try:
        call(*arguments)
    except Exception as error:
        return error

def fits(size):
    error = error_of(cuda.alloc, size)
    assert error is None or isinstance(error, cuda.memory.OutOfMemoryError), error
    return error is None

def on_a_thread(work):
    thread = threading.Thread(target=work)
    thread.start()
    thread.join()
"""

INSTALL = """
import strata_alloc.cupy as adapter
adapter.install()
"""


def run_unprepared(code: str, **variables: str) -> str:
    return run_code(PRELUDE + textwrap.dedent(code), **STAND_INS | variables)


def run_installed(code: str, **variables: str) -> str:
    return run_unprepared(INSTALL + textwrap.dedent(code), **variables)


def run_unmodified(code: str, *flags: str, **variables: str) -> str:
    return run_injected(PRELUDE + textwrap.dedent(code), *flags, **STAND_INS | variables)
