"""Compiles torch_plugin/ against one build of PyTorch, once."""

import ctypes
import fcntl
import hashlib
import os
import platform
import re
import shlex
import shutil
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ._library import PACKAGE, Error, library

OLDEST_TORCH = (2, 11)
SOURCES = PACKAGE / "torch_plugin"
FLAGS = ["-std=c++20", "-O2", "-DNDEBUG", "-fPIC", "-shared", "-fvisibility=hidden"]


@dataclass(frozen=True)
class Target:
    """A build of PyTorch."""

    folder: Path
    version: str
    commit: str
    cuda: str


def cache_folder() -> Path:
    base = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    if base.startswith("~"):
        raise Error("This user has no home folder. Set XDG_CACHE_HOME to a writable folder.")
    return Path(base).absolute() / "strata"


def _strata_include() -> Path:
    installed = PACKAGE / "include"
    return installed if installed.is_dir() else PACKAGE.parent.parent / "include"  # A checkout.


def _library_file() -> str:
    class Origin(ctypes.Structure):  # Dl_info
        _fields_ = (("file", ctypes.c_char_p), ("rest", ctypes.c_void_p * 3))

    origin = Origin()
    ctypes.CDLL("libdl.so.2").dladdr(library().strata_trim, ctypes.byref(origin))
    return os.path.abspath(os.fsdecode(origin.file))


def _cuda_include_candidates(target: Target) -> Iterator[Path]:
    packages = target.folder.parent
    yield packages / "nvidia" / f"cu{target.cuda.split('.')[0]}" / "include"
    yield packages / "nvidia/cuda_runtime/include"
    for variable in ("CUDA_HOME", "CUDA_PATH"):
        if home := os.environ.get(variable):
            yield Path(home, "include")
    if nvcc := shutil.which("nvcc"):
        yield Path(nvcc).resolve().parent.parent / "include"
    yield Path("/usr/local/cuda/include")
    # PyTorch's CUDA wheels lack the crt/ headers, which Triton's has.
    yield packages / "triton/backends/nvidia/include"


def _cuda_includes(target: Target) -> list[Path]:
    candidates = list(_cuda_include_candidates(target))
    chosen = []
    for header in ("cuda_runtime_api.h", "crt/host_defines.h"):
        found = next((folder for folder in candidates if (folder / header).exists()), None)
        if found is None:
            raise Error(f"Cannot find CUDA's header {header}. Set CUDA_HOME to a CUDA Toolkit.")
        chosen.append(found)
    return chosen


def _fingerprint(target: Target) -> str:
    """Covers what the plug-in's code depends on, and no path, so a cache can be copied."""
    digest = hashlib.sha256(repr((target.version, target.commit, target.cuda, FLAGS)).encode())
    headers = sorted((_strata_include() / "strata").rglob("*.h"))
    for path in [*sorted(SOURCES.iterdir()), *headers]:
        digest.update(path.read_bytes())
    return f"{platform.machine()}-{digest.hexdigest()[:16]}"


def _compile(target: Target, output: Path) -> None:
    compiler = shlex.split(os.environ.get("CXX", "")) or ["c++"]
    if shutil.which(compiler[0]) is None:
        raise Error(
            f"Strata's allocator for PyTorch is compiled at first use, but there is no "
            f"{compiler[0]}. Install g++, or set CXX."
        )
    command = [*compiler, *FLAGS, "-I", str(SOURCES), "-I", str(_strata_include())]
    for folder in (target.folder / "include", *_cuda_includes(target)):
        if folder != Path("/usr/include"):  # Naming it breaks the standard library's own search.
            command += ["-isystem", str(folder)]
    # As one unit, which reads PyTorch's headers once.
    unit = "".join(f'#include "{source.name}"\n' for source in sorted(SOURCES.glob("*.cc")))
    command += ["-x", "c++", "-", "-x", "none", "-o", str(output), _library_file()]
    command += ["-L", str(target.folder / "lib"), "-lc10_cuda", "-lc10", "-ldl"]
    # It holds the pinned allocator. A folder with only c10 is enough to try the build.
    if (target.folder / "lib/libtorch_cpu.so").exists():
        command.append("-ltorch_cpu")
    environment = {name: value for name, value in os.environ.items() if name != "LD_PRELOAD"}
    # The working folder is searched for those sources first, so it must not be the user's.
    result = subprocess.run(
        command, input=unit.encode(), capture_output=True, env=environment, cwd=SOURCES, check=False
    )
    if result.returncode != 0:
        raise Error(
            f"Cannot compile Strata's allocator for PyTorch {target.version}:\n"
            f"{shlex.join(command)}\n{result.stderr.decode(errors='replace')[:4000]}"
        )


def build(target: Target) -> Path:
    """The compiled plug-in, from the cache if it is there."""
    if tuple(map(int, re.findall(r"\d+", target.version)[:2])) < OLDEST_TORCH:
        oldest = ".".join(map(str, OLDEST_TORCH))
        raise Error(f"Strata needs PyTorch {oldest} or later, and this is {target.version}")
    plugin = cache_folder() / f"torch-{_fingerprint(target)}.so"
    try:
        if plugin.exists():
            return plugin
        plugin.parent.mkdir(parents=True, exist_ok=True)
        with open(plugin.with_suffix(".lock"), "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)  # The ranks of a job start together.
            if not plugin.exists():
                partial = plugin.with_suffix(f".{platform.node()}.partial")
                _compile(target, partial)
                partial.replace(plugin)
    except OSError as error:
        raise Error(
            f"Cannot build in {plugin.parent}: {error}. Set XDG_CACHE_HOME to a writable folder."
        ) from None
    return plugin
