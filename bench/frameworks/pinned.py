"""What pinned tensors cost in RAM and in time, and whether the RAM comes back."""

import os
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from .contenders import Contender
from .figures import MIB, Figures, Settings, median_and_range
from .processes import start

TENSORS = 8
TENSOR_MIB = 260  # Just over a power of two, which is the worst case for rounding.


class Round(NamedTuple):
    seconds: float
    held_bytes: int
    remaining_bytes: int


def resident_bytes() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


class PinnedTensors:
    def __init__(self, torch: Any) -> None:
        self.torch = torch
        torch.zeros(1, pin_memory=True).cuda()  # CUDA's own start is no part of the cost.
        torch._C._host_emptyCache()
        self.baseline = resident_bytes()

    def pin(self) -> Round:
        torch = self.torch
        started = time.perf_counter()
        tensors = [
            torch.empty(TENSOR_MIB * MIB, dtype=torch.uint8, pin_memory=True)
            for _ in range(TENSORS)
        ]
        seconds = time.perf_counter() - started
        held = resident_bytes() - self.baseline
        if not all(tensor[-1:].is_pinned() for tensor in tensors):
            raise RuntimeError("a tensor is not pinned")
        del tensors
        torch._C._host_emptyCache()
        return Round(seconds, held, resident_bytes() - self.baseline)


def compare(contenders: Sequence[Contender], settings: Settings, figures: Figures) -> None:
    with start(contenders, PinnedTensors, settings) as team:
        rounds: dict[str, list[Round]] = team.rounds(settings.rounds, "pin")
    title = f"{TENSORS * TENSOR_MIB} MiB of pinned tensors: the median round, and the range"
    for row, field, unit in (
        ("resident MiB", "held_bytes", MIB),
        ("ms to pin", "seconds", 0.001),
        ("MiB left after _host_emptyCache()", "remaining_bytes", MIB),
    ):
        values = {name: [getattr(r, field) / unit for r in each] for name, each in rounds.items()}
        figures.add(title, row, {name: median_and_range(each, 0) for name, each in values.items()})
