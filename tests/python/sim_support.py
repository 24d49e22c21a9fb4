"""Runs code on the simulator, in a fresh process."""

from support import run_code

PRELUDE = """
import ctypes, sys, strata_alloc
from strata_alloc._library import check, library

def allocate(size):
    pointer = ctypes.c_void_p()
    check(library().strata_host_alloc(ctypes.byref(pointer), size, 0))
    return pointer

def error_of(call, *arguments):
    try:
        call(*arguments)
    except Exception as error:
        return f"{type(error).__name__}: {error}"
"""


def simulate(*lines: str, **variables: str) -> str:
    return run_code(PRELUDE + "\n".join(lines), STRATA_BACKEND="sim", **variables)
