"""Compiles the watch's test programs as a user would, and runs them. Thread-safe.

STRATA_TEST_BUILD_DIR names the build folder, and STRATA_TEST_NVCC the compiler.
STRATA_TEST_TIMEOUT gives the seconds after which a process is ended.
"""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import threading
import unittest
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[2]
BUILD = Path(os.environ.get("STRATA_TEST_BUILD_DIR", "build")).resolve()
NVCC = os.environ.get("STRATA_TEST_NVCC") or shutil.which("nvcc") or "/usr/local/cuda/bin/nvcc"
TIMEOUT = os.environ.get("STRATA_TEST_TIMEOUT", "240")
WITH_STRATA = (f"-I{ROOT / 'include'}", f"-L{BUILD}", "-lstrata")

# Each run has a context of its own, and one of them a few GiB besides.
_slots = threading.Semaphore(min(os.cpu_count() or 1, 16))
_folder = tempfile.TemporaryDirectory(prefix="strata-watch-")
# With this, Python takes the source tree's package for an installed one.
Path(_folder.name, "sitecustomize.py").write_text(
    f"import site\nsite.addsitedir({str(ROOT / 'python')!r})\n"
)


@dataclass(frozen=True)
class Run:
    command: Sequence[str]
    status: int
    output: str
    report: str

    def require(self, condition: object, complaint: str) -> None:
        if not condition:
            raise AssertionError(
                f"{complaint}\n$ {shlex.join(self.command)}\n"
                f"{self.output}{self.report}[exit status {self.status}]"
            )


def run(command: Sequence[str | Path], variables: Mapping[str, str] | None = None) -> Run:
    words = [str(word) for word in command]
    # `timeout` ends the program under `strata run` too, and what it printed is kept.
    limited = ["timeout", "--kill-after=5", TIMEOUT, *words]
    environment = {**os.environ, **(variables or {})}
    for name, first in (("PYTHONPATH", _folder.name), ("LD_LIBRARY_PATH", str(BUILD))):
        environment[name] = os.pathsep.join(filter(None, [first, environment.get(name)]))
    with _slots:
        result = subprocess.run(
            limited, env=environment, capture_output=True, text=True, errors="replace", check=False
        )
    status = result.returncode if result.returncode >= 0 else 128 - result.returncode
    return Run(words, status, result.stdout, result.stderr)


def run_watched(command: Sequence[str | Path], flags: Sequence[str] = ()) -> Run:
    return run([BUILD / "strata", "run", "--watch", *flags, "--", *command])


def nvidia_library(name: str) -> list[str]:
    """Flags for a library of the toolkit's, or for the one that came with PyTorch."""
    toolkit = Path(NVCC).resolve().parents[1] / "lib64"
    if (toolkit / f"lib{name}.so").exists():
        return [f"-l{name}", f"-Xlinker=-rpath={toolkit}"]
    for folder in sys.path:
        for file in Path(folder).glob(f"nvidia/cu*/lib/lib{name}.so.*"):
            headers = f"-Xcompiler=-idirafter,{file.parents[1] / 'include'}"
            return [headers, f"-Xlinker={file}", f"-Xlinker=-rpath={file.parent}"]
    raise unittest.SkipTest(f"lib{name} is not installed")


@dataclass
class Program:
    """A Python script, or a CUDA source that is compiled once, when it is first needed."""

    source: Path
    flags: Sequence[str] = ()
    libraries: Sequence[str] = ()
    _lock: threading.Lock = field(default_factory=threading.Lock)
    _compilation: Run | None = None

    def command(self) -> list[str | Path]:
        if self.source.suffix == ".py":
            if find_spec("torch") is None:
                raise unittest.SkipTest("torch is not installed")
            return [sys.executable, self.source]
        binary = Path(_folder.name, f"{self.source.stem}-{id(self)}")
        with self._lock:
            self._compilation = self._compilation or self._compile(binary)
        self._compilation.require(self._compilation.status == 0, "It does not compile.")
        return [binary]

    def linked(self) -> "Program":
        """The same source, calling Strata's functions in place of CUDA's."""
        renamed = f"--pre-include={ROOT / 'tests/preload/gpu/renamed.h'}"
        return Program(self.source, [*self.flags, *WITH_STRATA, renamed], self.libraries)

    def _compile(self, binary: Path) -> Run:
        lines = [] if "-G" in self.flags else ["-lineinfo"]
        libraries = [flag for name in self.libraries for flag in nvidia_library(name)]
        flags = ["-std=c++17", "-arch=native", "-g", *lines, *self.flags, *libraries]
        return run([NVCC, self.source, "-o", binary, *flags])
