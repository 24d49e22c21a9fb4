"""Sleeps and wakes a model's weights in a contender's own process."""

import importlib
import itertools
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from .figures import GIB
from .pinned import resident_bytes

# No more rounds start after this long, which only a slow contender reaches.
_SECONDS_OF_ROUNDS = 4


def weight_sizes(total: int) -> list[int]:
    """The bytes of Qwen2.5-7B's tensors in bf16, with as many layers as make `total`."""
    width, key_width, inner, vocabulary = 3584, 512, 18944, 152064
    attention = [width * width, width, *[width * key_width, key_width] * 2, width * width]
    layer = [width, *attention, width, *[width * inner] * 3]
    counts = itertools.chain([width * vocabulary] * 2, itertools.cycle(layer))
    sizes: list[int] = []
    while total > 0:
        sizes.append(min(2 * next(counts), total))
        total -= sizes[-1]
    return sizes


@dataclass
class Measures:
    """Times are in seconds, and the rest is in bytes while the weights are asleep."""

    drop: float = 0
    wake_after_drop: float = 0
    first_sleep: float = 0
    sleeps_with_copy: list[float] = field(default_factory=list)
    wakes_keeping_copy: list[float] = field(default_factory=list)
    wake_releasing_copy: float = 0
    resident_growth: int = 0
    device_growth: int = 0
    own_host_figure: int | None = None
    own_device_figure: int | None = None
    wakes_checked: int = 0
    wakes_wrong: int = 0


class StrataSleeper:
    def __init__(self) -> None:
        self._strata = importlib.import_module("strata_alloc")

    def region(self, tag: str, keep: bool) -> AbstractContextManager[None]:
        region: AbstractContextManager[None] = self._strata.tag(tag)
        return region

    def sleep(self, tag: str, keep: bool) -> None:
        self._strata.sleep(tag, keep=keep)

    def wake(self, tag: str, keep_host_copy: bool) -> None:
        self._strata.wake(tag, keep_host_copy=keep_host_copy)

    def host_and_device_bytes(self, tag: str) -> tuple[int | None, int | None]:
        figures = self._strata.tag_stats()[tag]
        return figures.host_bytes, figures.resident_bytes


class MemorySaver:
    """torch_memory_saver. The contender's variables choose its kind of host memory."""

    def __init__(self) -> None:
        self._saver = importlib.import_module("torch_memory_saver").torch_memory_saver
        self._saver.hook_mode = "torch"  # The modes differ only in how they catch an allocation.

    def region(self, tag: str, keep: bool) -> AbstractContextManager[None]:
        region: AbstractContextManager[None] = self._saver.region(tag, enable_cpu_backup=keep)
        return region

    def sleep(self, tag: str, keep: bool) -> None:
        self._saver.pause(tag)

    def wake(self, tag: str, keep_host_copy: bool) -> None:
        self._saver.retain_cpu_backup = keep_host_copy
        self._saver.resume(tag)

    def host_and_device_bytes(self, tag: str) -> tuple[int | None, int | None]:
        return None, None


class SleepWorker:
    def __init__(self, torch: Any) -> None:
        self.torch = torch
        self.tensors: list[Any] = []
        # The kernels that fill and compare take memory as they load, which is no tag's.
        torch.equal(self._random(self._empty(GIB), 0), self._random(self._empty(GIB), 1))

    def copy_rates(self, rounds: int) -> tuple[list[float], list[float]]:
        """Bytes a second to pinned memory, and from it."""
        device = self._random(self._empty(GIB), 0)
        host = self.torch.empty(device.shape, dtype=device.dtype, pin_memory=True)

        def rates(target: Any, source: Any) -> list[float]:
            copy = partial(target.copy_, source, non_blocking=True)
            return [GIB / self._seconds(copy) for _ in range(1 + rounds)][1:]

        return rates(host, device), rates(device, host)

    def measure(self, total: int, rounds: int) -> Measures:
        is_strata = self.torch.cuda.get_allocator_backend() == "strata"
        sleeper = StrataSleeper() if is_strata else MemorySaver()
        found = Measures()
        self._measure_dropping(sleeper, total, found)
        self._measure_keeping(sleeper, total, rounds, found)
        return found

    def _measure_dropping(
        self, sleeper: StrataSleeper | MemorySaver, total: int, found: Measures
    ) -> None:
        """The peer decides what to keep as it allocates, so these are tensors of their own."""
        with sleeper.region("dropped", keep=False):
            self._allocate(total)
        found.drop = self._seconds(sleeper.sleep, "dropped", False)
        found.wake_after_drop = self._seconds(sleeper.wake, "dropped", False)
        sleeper.sleep("dropped", False)

    def _measure_keeping(
        self, sleeper: StrataSleeper | MemorySaver, total: int, rounds: int, found: Measures
    ) -> None:
        free = self._free_bytes()
        with sleeper.region("kept", keep=True):
            weights = self._allocate(total)
        seeds = itertools.count(step=len(weights))

        def sleep() -> tuple[float, int]:
            """Each sleep has new bytes to save, so that a stale copy cannot pass."""
            seed = next(seeds)
            for index, tensor in enumerate(weights):
                self._random(tensor, seed + index)
            return self._seconds(sleeper.sleep, "kept", True), seed

        def wake(seed: int, keep_host_copy: bool) -> float:
            seconds = self._seconds(sleeper.wake, "kept", keep_host_copy)
            found.wakes_checked += 1
            found.wakes_wrong += not all(
                self.torch.equal(tensor, self._random(self._empty(tensor.nbytes), seed + index))
                for index, tensor in enumerate(weights)
            )
            return seconds

        resident = resident_bytes()
        found.first_sleep, seed = sleep()
        found.resident_growth = resident_bytes() - resident
        found.device_growth = free - self.torch.cuda.mem_get_info()[0]
        found.own_host_figure, found.own_device_figure = sleeper.host_and_device_bytes("kept")
        deadline = time.monotonic() + _SECONDS_OF_ROUNDS
        for _ in range(rounds):
            found.wakes_keeping_copy.append(wake(seed, True))
            seconds, seed = sleep()
            found.sleeps_with_copy.append(seconds)
            if time.monotonic() > deadline:
                break
        found.wake_releasing_copy = wake(seed, False)

    def _allocate(self, total: int) -> list[Any]:
        """The tensors live as long as the process, so no release runs beside a timed call."""
        tensors = [self._empty(size) for size in weight_sizes(total)]
        self.tensors += tensors
        return tensors

    def _empty(self, size: int) -> Any:
        return self.torch.empty(size // 4, dtype=self.torch.int32, device="cuda")

    def _random(self, tensor: Any, seed: int) -> Any:
        return tensor.random_(generator=self.torch.Generator(tensor.device).manual_seed(seed))

    def _free_bytes(self) -> int:
        self.torch.cuda.synchronize()
        self.torch.cuda.empty_cache()
        return int(self.torch.cuda.mem_get_info()[0])

    def _seconds(self, call: Callable[..., object], *arguments: object) -> float:
        self.torch.cuda.synchronize()
        started = time.perf_counter()
        call(*arguments)
        self.torch.cuda.synchronize()
        return time.perf_counter() - started
