"""Loops whose speed the host sets, timed finely enough to show a small difference."""

import os
import random
import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from .contenders import Contender
from .figures import Figures, Settings
from .processes import start
from .ratios import ratio

TURNS_PER_ROUND = 8
MOST_PROCESSES = 16  # At one time. Each has a CUDA context.


class Loops:
    framework: ClassVar[str]
    # The name of a row, its method, and a count that takes a few milliseconds.
    rows: ClassVar[dict[str, tuple[str, int]]]
    synchronize: Callable[[], None]

    def prepare(self, core: int) -> None:
        self.microseconds()
        # Only this thread moves. The driver's threads have started, and stay off its core.
        os.sched_setaffinity(0, {core})

    def microseconds(self) -> dict[str, float]:
        """For one pass of each loop."""
        times = {}
        for row, (method, count) in self.rows.items():
            loop = getattr(self, method)
            loop(count // 5)  # Another process has just had the core's caches, and the GPU.
            self.synchronize()
            started = time.perf_counter()
            loop(count)
            self.synchronize()
            times[row] = 1e6 * (time.perf_counter() - started) / count
        return times


class TorchLoops(Loops):
    framework = "torch"
    rows: ClassVar = {
        "ten small operations": ("operations", 80),
        "torch.empty and its free": ("empty", 1500),
    }

    def __init__(self, torch: Any) -> None:
        self.torch = torch
        self.synchronize = torch.cuda.synchronize
        self.inputs = torch.randn(8, 256, device="cuda")
        self.weight = torch.randn(256, device="cuda")

    def operations(self, count: int) -> None:
        """A normalization, a gate and a residual, as in one step of decoding."""
        inputs, weight = self.inputs, self.weight
        for _ in range(count):
            scale = (inputs.square().mean(-1, keepdim=True) + 1e-6).rsqrt()
            hidden = inputs * scale * weight
            (hidden.sigmoid() * hidden + inputs).relu()

    def empty(self, count: int) -> None:
        empty, device = self.torch.empty, self.inputs.device
        for _ in range(count):
            empty(256, device=device)


class CupyLoops(Loops):
    framework = "cupy"
    rows: ClassVar = {
        "cupy.empty and its free": ("empty", 600),
        "the same on a stream": ("empty_on_stream", 600),
    }

    def __init__(self, cupy: Any) -> None:
        self.cupy = cupy
        self.synchronize = cupy.cuda.runtime.deviceSynchronize
        self.stream = cupy.cuda.Stream(non_blocking=True)

    def empty(self, count: int) -> None:
        empty = self.cupy.empty
        for _ in range(count):
            empty(256, "f")

    def empty_on_stream(self, count: int) -> None:
        with self.stream:
            self.empty(count)


def take_turns(
    loops: type[Loops], contenders: Sequence[Contender], settings: Settings
) -> list[tuple[str, list[dict[str, float]]]]:
    """For one process of each entry of `contenders`, its name and its times in each turn."""
    with start(contenders, loops, settings, loops.framework) as team:
        team.call(team.processes, "prepare", max(os.sched_getaffinity(0)))
        times: dict[object, list[dict[str, float]]] = {each: [] for each in team.processes}
        order = random.Random(0)
        for _ in range(TURNS_PER_ROUND * settings.rounds):
            for process in order.sample(team.processes, len(team.processes)):
                times[process] += team.call([process], "microseconds")
        return [(process.name, times[process]) for process in team.processes]


def compare(
    loops: type[Loops], contenders: Sequence[Contender], settings: Settings, figures: Figures
) -> None:
    """The first contender is the baseline."""
    at_once = MOST_PROCESSES // len(contenders)
    processes = []
    for done in range(0, settings.processes, at_once):
        copies = min(at_once, settings.processes - done)
        processes += take_turns(loops, [*contenders] * copies, settings)
    for row in loops.rows:
        times: dict[str, list[list[float]]] = {each.name: [] for each in contenders}
        for name, turns in processes:
            times[name].append([turn[row] for turn in turns])
        figures.add(
            f"Microseconds on the host: the median of {settings.processes} processes",
            row,
            {
                name: f"{statistics.median(map(statistics.median, each)):.2f}"
                for name, each in times.items()
            },
        )
        baseline = times.pop(contenders[0].name)
        figures.add(
            f"Time over {contenders[0].name}'s, and its 95% confidence interval",
            row,
            {name: ratio(each, baseline) for name, each in times.items()},
        )
