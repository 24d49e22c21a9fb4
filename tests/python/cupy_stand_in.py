"""As much of CuPy's interface as Strata uses, over the stand-in driver.

Its classes are not laid out as CuPy's are, so it also plays a release that has changed them.
"""

# mypy: allow-untyped-defs, allow-untyped-calls

import ctypes
import os
import threading
from types import SimpleNamespace

__version__ = "14.0.0"

driver = ctypes.CDLL("libcuda.so.1")
_thread = threading.local()


def call(name, *arguments):
    status = getattr(driver, name)(*arguments)
    assert status == 0, f"{name} returned {status}"


def set_device(device):
    context = ctypes.c_void_p()
    call("cuInit", 0)
    call("cuDevicePrimaryCtxRetain", ctypes.byref(context), device)
    call("cuCtxSetCurrent", context)
    _thread.device = device


def get_device():
    if not hasattr(_thread, "device"):
        set_device(0)
    return _thread.device


class _AnyStream:
    def __init__(self, ptr, device_id=-1):
        self.ptr, self.device_id = ptr, device_id

    def __enter__(self):
        _streams(get_device()).append(self)
        return self

    def __exit__(self, *_):
        _streams(get_device()).pop()

    def is_capturing(self):
        status = ctypes.c_int()
        call("cuStreamIsCapturing", ctypes.c_void_p(self.ptr), ctypes.byref(status))
        return status.value != 0

    def begin_capture(self):
        call("cuStreamBeginCapture_v2", ctypes.c_void_p(self.ptr), 2)

    def end_capture(self):
        call("cuStreamEndCapture", ctypes.c_void_p(self.ptr), ctypes.byref(ctypes.c_void_p()))

    def hold(self):
        """Keeps the stream busy until the result is called."""
        driver.standInHold.restype = ctypes.c_uint64
        hold = ctypes.c_uint64(driver.standInHold(ctypes.c_void_p(self.ptr)))
        return lambda: driver.standInRelease(hold)


class ExternalStream(_AnyStream):
    pass


class Stream(_AnyStream):
    null: "Stream"
    ptds: "Stream"

    def __init__(self):
        device, handle = get_device(), ctypes.c_void_p()
        call("cuStreamCreate", ctypes.byref(handle), 1)
        super().__init__(handle.value, device)

    def __del__(self):
        if self.device_id != -1:
            driver.cuStreamDestroy_v2(ctypes.c_void_p(self.ptr))

    @classmethod
    def from_external(cls, handle):
        stream = cls.__new__(cls)
        _AnyStream.__init__(stream, handle)
        return stream


Stream.null, Stream.ptds = Stream.from_external(0), Stream.from_external(2)


def _streams(device):
    return vars(_thread).setdefault(f"streams of {device}", [Stream.null])


class BaseMemory:
    __slots__ = ("device_id", "ptr", "size")


class MemoryPointer:
    def __init__(self, mem, offset):
        self.mem, self.ptr = mem, mem.ptr + offset


class MemoryPool:
    """It holds nothing, and keeps a limit for each device."""

    def __init__(self):
        self._limits = {}

    def set_limit(self, size=None, fraction=None):
        self._limits[get_device()] = size

    def get_limit(self):
        return self._limits.get(get_device(), int(os.environ.get("CUPY_GPU_MEMORY_LIMIT", "0")))

    def free_all_blocks(self, stream=None):
        pass

    used_bytes = total_bytes = n_free_blocks = staticmethod(int)


class CUDARuntimeError(RuntimeError):
    pass


cuda: SimpleNamespace = SimpleNamespace(
    BaseMemory=BaseMemory,
    MemoryPointer=MemoryPointer,
    PinnedMemoryPointer=MemoryPointer,
    MemoryPool=MemoryPool,
    PinnedMemoryPool=MemoryPool,
    Stream=Stream,
    alloc=None,
    get_current_stream=lambda device=None: _streams(get_device() if device is None else device)[-1],
    set_allocator=lambda allocator: setattr(cuda, "alloc", allocator),
    set_pinned_memory_allocator=lambda allocator: setattr(cuda, "alloc_pinned_memory", allocator),
    memory=SimpleNamespace(OutOfMemoryError=type("OutOfMemoryError", (MemoryError,), {})),
    memory_hook=SimpleNamespace(get_memory_hooks=lambda: vars(_thread).setdefault("hooks", {})),
    runtime=SimpleNamespace(
        CUDARuntimeError=CUDARuntimeError,
        getDevice=get_device,
        getDeviceCount=lambda: int(os.environ.get("STRATA_TEST_DEVICES", "1")),
    ),
)

_default_memory_pool, _default_pinned_memory_pool = MemoryPool(), MemoryPool()


def get_default_memory_pool():
    return _default_memory_pool


def get_default_pinned_memory_pool():
    return _default_pinned_memory_pool
