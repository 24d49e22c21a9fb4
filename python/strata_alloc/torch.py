"""Strata as PyTorch's CUDA allocator."""

import warnings
from pathlib import Path

from . import _torch_install

__all__ = ["build", "install"]


def build() -> Path:
    """Compiles the allocator for the installed PyTorch unless that is cached, and returns its file.

    `install` does this itself. Call it to do so ahead of time, as in a container image: it needs a
    C++ compiler and no GPU.
    """
    return _torch_install.build_plugin()


def install() -> None:
    """Makes Strata the allocator of CUDA and pinned tensors. Call it before PyTorch starts CUDA.

    It warns of settings that will have no effect. A second call does nothing.
    """
    _torch_install.replace_allocators(lambda caveat: warnings.warn(caveat, stacklevel=2))
