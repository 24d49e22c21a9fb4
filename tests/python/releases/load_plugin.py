"""Installs a compiled plug-in in PyTorch's libraries, and prints whose allocators they then use.

    load_plugin.py RELEASE PLUGIN

It needs no GPU, and none of PyTorch's Python or kernels for CUDA.
"""

import ctypes
import sys
from pathlib import Path

from strata_alloc._library import library

CUDA = ctypes.c_int8(1)  # c10::DeviceType


class Origin(ctypes.Structure):  # Dl_info
    _fields_ = (("file", ctypes.c_char_p), ("rest", ctypes.c_void_p * 3))


def owner(allocator: int | None) -> str:
    """The file that defines the object's class."""
    if allocator is None:
        return "none"
    origin = Origin()
    ctypes.CDLL("libdl.so.2").dladdr(ctypes.c_void_p.from_address(allocator), ctypes.byref(origin))
    return Path(origin.file.decode()).name


def main(release: Path, path: str) -> None:
    library()
    torch = ctypes.CDLL(str(release / "torch/lib/libtorch_cpu.so"))
    c10_cuda = ctypes.CDLL(str(release / "torch/lib/libc10_cuda.so"))
    caching = ctypes.c_void_p.in_dll(c10_cuda, "_ZN3c104cuda20CUDACachingAllocator9allocatorE")
    get_device = torch["_ZN3c1012GetAllocatorERKNS_10DeviceTypeE"]
    get_pinned = torch["_ZN2at16getHostAllocatorEN3c1010DeviceTypeE"]
    get_device.restype = get_pinned.restype = ctypes.c_void_p

    plugin = ctypes.CDLL(path)  # This binds every symbol at once.
    plugin.strata_torch_install.restype = ctypes.c_char_p
    if reason := plugin.strata_torch_install():
        sys.exit(reason.decode())
    print("caching", owner(caching.value))
    print("device", owner(get_device(ctypes.byref(CUDA))))
    print("pinned", owner(get_pinned(CUDA)))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
