"""Measures PyTorch and CuPy programs on each allocator: cd bench && python3 -m frameworks"""

import argparse
import contextlib
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from importlib import metadata
from pathlib import Path

from report.suite import BenchError

from . import graph_pool, host_bound, large_cache, models, pinned, sharded, sleep, spill
from .contenders import (
    ALL,
    CUPY,
    EXPANDABLE,
    FILL,
    SAVER_MMAP,
    SAVER_PINNED,
    SPILL,
    STRATA,
    TIGHT,
    TORCH,
    USUAL,
    Contender,
)
from .figures import Figures, Settings

Comparison = Callable[[Sequence[Contender], Settings, Figures], None]

_BUILT_COMMAND = Path(__file__).resolve().parents[2] / "build/strata"

# These all hold a model at once, and a sixth copy of GPT-2's training would not fit in 80 GB.
_TRAINERS = (TORCH, EXPANDABLE, STRATA, TIGHT, FILL)

WORKLOADS: dict[str, tuple[Comparison, Sequence[Contender]]] = {
    "resnet50": (partial(models.compare, "resnet50"), _TRAINERS),
    "gpt2_varlen": (partial(models.compare, "gpt2_varlen"), _TRAINERS),
    "gat_varsize": (partial(models.compare, "gat_varsize"), _TRAINERS),
    "four_streams": (partial(models.compare, "four_streams"), (*USUAL, TIGHT, FILL)),
    "llama": (partial(models.compare_memory, "llama"), USUAL),
    "fsdp2": (sharded.compare, USUAL),
    "graph_pool": (graph_pool.compare, USUAL),
    "pinned": (pinned.compare, USUAL),
    "large_cache": (large_cache.compare, USUAL),
    "sleep": (sleep.compare, (STRATA, SAVER_PINNED, SAVER_MMAP)),
    "spill": (spill.compare, (TORCH, EXPANDABLE, STRATA, SPILL)),
    "eager": (partial(host_bound.compare, host_bound.TorchLoops), USUAL),
    "cupy_empty": (partial(host_bound.compare, host_bound.CupyLoops), (CUPY, STRATA)),
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python3 -m frameworks", description=__doc__)
    add = parser.add_argument
    add("--workload", action="append", choices=WORKLOADS, help="default: all")
    add("--contender", action="append", choices=[each.name for each in ALL], help="default: all")
    add("--rounds", type=int, default=5, help="timed rounds of each workload")
    add("--processes", type=int, default=12, help="of each contender, for eager and cupy_empty")
    add("--limit-mb", type=int, default=8192, help="for the largest batch; 0 skips that search")
    add(
        "--sleep-mb", type=int, default=Settings.sleep_mb, help="the size of the weights, for sleep"
    )
    add(
        "--shrink",
        choices=("ballast", "limit"),
        default=Settings.shrink,
        help="how spill makes the card small: by a plain allocation, or by each allocator's limit",
    )
    add("--timeout", type=float, default=600, help="seconds that one request of a process may take")
    add("--strata", help="the command for strata_run; default: the one on PATH, or build/strata")
    add("--markdown", action="store_true")
    arguments = parser.parse_args()
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    if arguments.processes < 2:
        parser.error("--processes must be at least 2, or there is no confidence interval")
    if arguments.sleep_mb < 1:
        parser.error("--sleep-mb must be at least 1")
    if not 0 < arguments.timeout <= 86400:
        parser.error("--timeout must be more than 0 and at most 86400")
    return arguments


def describe_machine() -> str:
    """Without starting CUDA, which would take memory and time."""
    parts = []
    with contextlib.suppress(OSError, subprocess.CalledProcessError):
        query = ["nvidia-smi", "--query-gpu=name,memory.total", "--format=csv,noheader"]
        parts += subprocess.check_output(query, text=True).splitlines()
    for package in ("torch", "cupy", "cupy-cuda12x", "cupy-cuda13x", sleep.PEER):
        with contextlib.suppress(metadata.PackageNotFoundError):
            parts.append(f"{package} {metadata.version(package)}")
    return "; ".join(parts)


def main() -> int:
    arguments = parse_arguments()
    settings = Settings(
        rounds=arguments.rounds,
        processes=arguments.processes,
        limit_mb=arguments.limit_mb,
        timeout=arguments.timeout,
        strata=arguments.strata or shutil.which("strata") or str(_BUILT_COMMAND),
        sleep_mb=arguments.sleep_mb,
        shrink=arguments.shrink,
    )
    print(describe_machine(), flush=True)
    started, figures, status = time.monotonic(), Figures(), 0
    try:
        for name in arguments.workload or WORKLOADS:
            compare, contenders = WORKLOADS[name]
            if arguments.contender:
                contenders = [each for each in contenders if each.name in arguments.contender]
            print(f"{time.monotonic() - started:.0f} s: {name}", flush=True)
            try:
                if not contenders:
                    raise BenchError("it runs none of the chosen contenders")
                compare(contenders, settings, figures)
            except BenchError as error:
                print(f"{name} failed: {error}", file=sys.stderr, flush=True)
                status = 1
    finally:  # An interrupted run still shows what it has.
        print(f"{time.monotonic() - started:.0f} s: done")
        for table in figures.tables():
            print(f"\n{table.markdown() if arguments.markdown else table.text()}", flush=True)
    return status


if __name__ == "__main__":
    sys.exit(main())
