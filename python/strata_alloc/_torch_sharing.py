"""Lets a process whose allocator is not Strata receive tensors from Strata's virtual memory.

PyTorch pickles a CUDA tensor as a handle, which it has the receiver's allocator open. Only Strata
can open a handle of virtual memory, so such a handle's pickle first prepares the receiver. Hooking
the handle covers every way of sending one, and leaves all other pickles as PyTorch makes them.
"""

import ctypes
import functools
import os
from collections.abc import Callable
from typing import Any

from ._library import check, library

_VIRTUAL_MEMORY_MARK = b"\xffStraV"  # As in src/facade/sharing/ticket.cc.


class _IpcHandle(ctypes.Structure):
    _fields_ = (("bytes", ctypes.c_ubyte * 64), ("offset", ctypes.c_uint64))


def _names_virtual_memory(handle: object) -> bool:
    return (
        isinstance(handle, bytes)
        and len(handle) == _IpcHandle.bytes.size
        and handle.startswith(_VIRTUAL_MEMORY_MARK)
    )


class _SentHandle(bytes):
    def __reduce__(self) -> tuple[Callable[[bytes], bytes], tuple[bytes]]:
        return receive_handle, (bytes(self),)


@functools.cache
def enable() -> None:
    """Makes the tensors that this process sends fit for any receiver that has this package."""
    import torch

    share = torch.UntypedStorage._share_cuda_

    @functools.wraps(share)
    def share_cuda(storage: Any) -> tuple[Any, ...]:
        if hasattr(storage, "_strata_import"):  # PyTorch would say only "invalid device pointer".
            raise RuntimeError(
                "A CUDA tensor that was received from another process cannot be sent on. Clone it."
            )
        device, handle, *rest = share(storage)
        return device, _SentHandle(handle) if _names_virtual_memory(handle) else handle, *rest

    torch.UntypedStorage._share_cuda_ = share_cuda


def receive_handle(handle: bytes) -> bytes:
    """Runs in the receiver, as the handle is unpickled. Pickles name it, so keep its name."""
    _prepare_receiver()
    return _SentHandle(handle)  # It may be only passing through.


@functools.cache
def _prepare_receiver() -> None:
    import torch

    enable()
    own_way = torch.UntypedStorage._new_shared_cuda

    def new_shared_cuda(device: int, handle: bytes, *rest: Any) -> Any:
        if _names_virtual_memory(handle) and torch.cuda.get_allocator_backend() != "strata":
            return _import_storage(device, handle, *rest)
        return own_way(device, handle, *rest)

    torch.UntypedStorage._new_shared_cuda = staticmethod(new_shared_cuda)


def _import_storage(
    device: int,
    handle: bytes,
    size: int,
    offset: int,
    counter_file: bytes,
    counter_index: int,
    event: bytes,
    must_wait_for_event: bool,
) -> Any:
    import torch

    memory = _IpcHandle.from_buffer_copy(handle + bytes(ctypes.c_uint64(offset)))
    pointer = ctypes.c_void_p()
    with torch.cuda.device(device):
        stream = torch.cuda.current_stream()  # This starts CUDA.
        check(library().strata_import(ctypes.byref(memory), ctypes.byref(pointer)))
        opened = _OpenImport(torch, device, pointer, (counter_file, counter_index))
        if must_wait_for_event:
            torch.cuda.Event.from_ipc_handle(device, event).wait(stream)
    place = torch.device("cuda", device)
    storage = torch._C._construct_storage_from_data_pointer(pointer.value, place, size)
    # PyTorch keeps a storage's Python object, attributes and all, while any tensor uses it.
    storage._strata_import = opened
    return storage


class _OpenImport:
    """Closes an import, and then tells the sender that it may reuse the memory.

    It may die as Python exits, when a module's names are gone, so it keeps all that it needs.
    """

    def __init__(
        self, torch: Any, device: int, pointer: ctypes.c_void_p, counter: tuple[bytes, int]
    ) -> None:
        self._current_stream = functools.partial(torch.cuda.current_stream, device)
        self._close = functools.partial(library().strata_close_import, pointer)
        self._release = functools.partial(torch.UntypedStorage._release_ipc_counter_cuda, *counter)
        self._process = os.getpid()

    def __del__(self, current_process: Callable[[], int] = os.getpid) -> None:
        if current_process() != self._process:
            return  # A forked child's copy.
        self._current_stream().synchronize()  # As PyTorch does for a tensor that it has received.
        self._close()
        self._release()
