"""Compiles torch_plugin/ against one build of PyTorch, once."""

import contextlib
import errno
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

from . import _build_failure
from ._library import PACKAGE, Error, library_file

OLDEST_TORCH = (2, 11)
NEWEST_TESTED_TORCH = (2, 16)
SOURCES = PACKAGE / "torch_plugin"
FLAGS = ["-std=c++20", "-O2", "-DNDEBUG", "-fPIC", "-fno-plt", "-shared", "-fvisibility=hidden"]


@dataclass(frozen=True)
class Target:
    """A build of PyTorch."""

    folder: Path
    version: str
    commit: str
    cuda: str

    @property
    def release(self) -> tuple[int, ...]:
        return tuple(map(int, re.findall(r"\d+", self.version)[:2]))


def cache_folder() -> Path:
    base = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    if base.startswith("~"):
        raise Error("This user has no home folder. Set XDG_CACHE_HOME to a writable folder.")
    return Path(base).absolute() / "strata"


def _strata_include() -> Path:
    installed = PACKAGE / "include"
    return installed if installed.is_dir() else PACKAGE.parent.parent / "include"  # A checkout.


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


def _include_flags(target: Target) -> list[str]:
    flags = ["-I", str(SOURCES), "-I", str(_strata_include())]
    for folder in (target.folder / "include", *_cuda_includes(target)):
        if folder != Path("/usr/include"):  # Naming it breaks the standard library's own search.
            flags += ["-isystem", str(folder)]
    return flags


def _fingerprint(target: Target) -> str:
    """Covers what the plug-in's code depends on, and no path, so a cache can be copied."""
    digest = hashlib.sha256(repr((target.version, target.commit, target.cuda, FLAGS)).encode())
    for folder in (SOURCES, _strata_include() / "strata"):
        for path in sorted([*folder.rglob("*.h"), *folder.rglob("*.cc")]):
            digest.update(path.read_bytes())
    return f"{platform.machine()}-{digest.hexdigest()[:16]}"


def _compiler() -> list[str]:
    try:
        compiler = shlex.split(os.environ.get("CXX", "")) or ["c++"]
    except ValueError as error:
        raise Error(f"CXX is not a command: {error}") from None
    program = shutil.which(compiler[0])
    if program is None:
        raise Error(
            f"Strata's allocator for PyTorch is compiled at first use, but there is no "
            f"{compiler[0]}. Install g++, or set CXX."
        )
    return [os.path.abspath(program), *compiler[1:]]  # It runs in another folder.


def _command(target: Target) -> list[str]:
    """It reads the source from standard input, and lacks only the output's name."""
    libraries = [target.folder / "lib/libc10_cuda.so", target.folder / "lib/libc10.so"]
    # This one holds the pinned allocator. A folder with only c10 is enough to try the build.
    libraries += (target.folder / "lib").glob("libtorch_cpu.so")
    flags = [*FLAGS, *_include_flags(target), "-x", "c++", "-", "-x", "none"]
    return [*_compiler(), *flags, str(library_file()), *map(str, libraries), "-ldl"]


def _compile(command: list[str], plugin: Path) -> subprocess.CompletedProcess[bytes]:
    """The plug-in appears whole, or not at all."""
    # As one unit, which reads PyTorch's headers once.
    sources = sorted(source.relative_to(SOURCES) for source in SOURCES.rglob("*.cc"))
    environment = {name: value for name, value in os.environ.items() if name != "LD_PRELOAD"}
    partial = _build_failure.partial_name(plugin)
    try:
        result = subprocess.run(
            [*command, "-o", str(partial)],
            input="".join(f'#include "{source}"\n' for source in sources).encode(),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=environment | {"LC_ALL": "C"},  # A failure is judged by its English words.
            cwd=SOURCES,  # It is searched for those sources first, so it must not be the user's.
            check=False,
        )
    except OSError as error:
        raise Error(
            f"Cannot run {command[0]}: {error.strerror}. Install g++, or set CXX."
        ) from None
    else:
        if result.returncode == 0 and partial.exists():
            partial.replace(plugin)
        return result
    finally:
        partial.unlink(missing_ok=True)


@contextlib.contextmanager
def _locked(path: Path) -> Iterator[None]:
    with open(path, "w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX)
        except OSError as error:
            # Some clusters' file systems have no locks. Each process then compiles for itself.
            if error.errno not in (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP):
                raise
        yield


def _build_once(target: Target, plugin: Path) -> str | None:
    """Returns why it could not."""
    command = _command(target)
    record = _build_failure.Record(plugin, command)
    if failure := record.recall():  # Before anything is written, so the folder may be read-only.
        return failure
    plugin.parent.mkdir(parents=True, exist_ok=True)
    with _locked(plugin.with_suffix(".lock")):  # The ranks of a job start together.
        if plugin.exists():
            return None
        if failure := record.recall():
            return failure
        result = _compile(command, plugin)
        return None if plugin.exists() else record.keep(result)


def _dotted(release: tuple[int, ...]) -> str:
    return ".".join(map(str, release))


def build(target: Target) -> Path:
    """The compiled plug-in, from the cache if it is there. Every error is one line."""
    if target.release < OLDEST_TORCH:
        raise Error(
            f"Strata needs PyTorch {_dotted(OLDEST_TORCH)} or later, and this is {target.version}"
        )
    plugin = cache_folder() / f"torch-{_fingerprint(target)}.so"
    try:
        failure = None if plugin.exists() else _build_once(target, plugin)
    except OSError as error:
        raise Error(
            f"Cannot build in {plugin.parent}: {error}. Set XDG_CACHE_HOME to a writable folder."
        ) from None
    if failure is None:
        return plugin
    subject = f"PyTorch {target.version}"
    if target.release > NEWEST_TESTED_TORCH:
        subject += f" (this Strata was tested up to {_dotted(NEWEST_TESTED_TORCH)})"
    raise Error(f"Cannot compile Strata's allocator for {subject}: {failure}")
