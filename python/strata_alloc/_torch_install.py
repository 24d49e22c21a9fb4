"""Loads the plug-in into PyTorch."""

import ctypes
from collections.abc import Callable
from pathlib import Path

from . import _torch_build, _torch_graphs, _torch_settings, _torch_sharing
from ._library import Error, library

_TOO_LATE = (
    "PyTorch has already started CUDA, so its allocator cannot be replaced. Call "
    "strata_alloc.torch.install() before the first CUDA tensor, stream or device query."
)


def build_plugin() -> Path:
    import torch

    if torch.version.cuda is None:
        raise Error(f"PyTorch {torch.__version__} was built without CUDA")
    return _torch_build.build(
        _torch_build.Target(
            folder=Path(torch.__file__).parent,
            version=str(torch.__version__),
            commit=torch.version.git_version,
            cuda=torch.version.cuda,
        )
    )


def replace_allocators(report: Callable[[str], None]) -> None:
    """`report` gets a sentence for each of the program's settings that will not work."""
    import torch

    if torch.version.cuda is not None and torch.cuda.get_allocator_backend() == "strata":
        return
    if torch.cuda.is_initialized():
        raise Error(_TOO_LATE)
    library()  # The plug-in asks for it by name, and gets this copy.
    path = build_plugin()
    try:
        plugin = ctypes.CDLL(str(path))
    except OSError as error:
        raise Error(f"Cannot load Strata's allocator for PyTorch: {error}") from None
    plugin.strata_torch_install.restype = ctypes.c_char_p
    if reason := plugin.strata_torch_install():
        raise Error(f"Cannot install Strata in PyTorch: {reason.decode(errors='replace')}")
    _torch_sharing.enable()
    _torch_graphs.untag_random_state(torch)
    _torch_settings.adapt(torch, report)
