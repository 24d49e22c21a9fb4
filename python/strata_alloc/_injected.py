"""Puts the frameworks on Strata in a script that runs under `strata run` or `strata hunt`.

Python imports this as it starts, if the injection library is preloaded.
"""

import importlib.util
import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType

from . import Error, get_option


def _install_torch(torch: ModuleType) -> None:
    from ._torch_install import replace_allocators
    from ._torch_settings import reason_to_stand_aside

    if getattr(getattr(torch, "version", None), "cuda", None) is None:
        return
    try:
        if get_option("torch_allocator") == "false":
            return
        if reason := reason_to_stand_aside():
            raise Error(reason)
        replace_allocators(lambda caveat: print(f"strata: {caveat}", file=sys.stderr))
    except Exception as error:  # The script did not ask for this, so it must go on.
        print(f"strata: PyTorch keeps its own allocator. {error}", file=sys.stderr)


def _install_cupy(_cupy: ModuleType) -> None:
    """Only where the debug flags need to see each array.

    A script may hand an array to IPC or MPI, so the blocks are those that `cudaMalloc` would give.
    With no such need, CuPy's own pool over that call is the faster way to get them.
    """
    if os.environ.get("STRATA_CUPY_ARRAYS", "0").lower() in ("", "0", "false", "no", "off"):
        return
    try:
        from ._cupy import device, pools

        pools.install(device.allocate_exportable, None)
    except Exception as error:  # The script did not ask for this, so it must go on.
        print(f"strata: CuPy keeps its own pool. {error}", file=sys.stderr)


_INSTALLERS = {"torch": _install_torch, "cupy": _install_cupy}


class _FrameworkWatcher:
    """An import hook that lets the usual finders load a framework, and then calls its installer."""

    def __init__(self) -> None:
        self._searching = False

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in _INSTALLERS or self._searching:
            return None
        self._searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._searching = False
        if spec is None or spec.loader is None:
            return spec
        execute = spec.loader.exec_module

        def execute_and_install(module: ModuleType) -> None:
            execute(module)
            if module.__name__ == name:  # Some loaders serve many modules.
                _INSTALLERS[name](module)

        spec.loader.exec_module = execute_and_install  # type: ignore[method-assign]
        return spec


sys.meta_path.insert(0, _FrameworkWatcher())
