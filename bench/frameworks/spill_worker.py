"""Trains on a card that may be too small, in a contender's own process."""

import contextlib
import ctypes
import importlib
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from .worker import Worker


@dataclass
class Run:
    seconds: list[float] = field(default_factory=list)  # Of each step that finished.
    digest: str | None = None  # Of the final weights. None means that memory ran out.
    peak_live_bytes: int = 0
    # Only Strata has these.
    peak_spilled_bytes: int | None = None
    steps_that_spilled: int = 0
    steps_that_left_spill: int = 0


class SpillWorker(Worker):
    def __init__(self, torch: Any) -> None:
        super().__init__(torch)
        self.be_deterministic()
        is_strata = torch.cuda.get_allocator_backend() == "strata"
        self.strata = importlib.import_module("strata_alloc") if is_strata else None

    def train(self, name: str) -> Run:
        """From new weights and an empty cache."""
        run = Run()
        try:
            self.load(name)
            self._take_steps(run)
            run.digest = self.hash_of(self.workload.state())
        except RuntimeError as error:
            if "out of memory" not in str(error):
                raise
        run.peak_live_bytes = self.peaks()[0]
        self.unload()
        return run

    def train_beside_ballast(self, name: str, room: int) -> Run:
        with self._leaving_only(room):
            return self.train(name)

    def train_under_fraction(self, name: str, room: int) -> Run:
        """Strata has a flag for this, which its process was started with."""
        if not self.strata:
            cuda = self.torch.cuda
            cuda.set_per_process_memory_fraction(room / cuda.mem_get_info()[1])
        return self.train(name)

    def _take_steps(self, run: Run) -> None:
        if self.strata:
            self.strata.reset_peaks()
        for size in self.workload.sizes:
            spills = self.strata.stats().spills if self.strata else 0
            self.torch.cuda.synchronize()
            started = time.perf_counter()
            self.workload.step(self.workload.batch, size)
            self.torch.cuda.synchronize()
            run.seconds.append(time.perf_counter() - started)
            if self.strata:
                stats = self.strata.stats()
                run.peak_spilled_bytes = stats.peak_spilled_bytes
                run.steps_that_spilled += stats.spills > spills
                run.steps_that_left_spill += stats.spilled_bytes > 0

    @contextlib.contextmanager
    def _leaving_only(self, room: int) -> Iterator[None]:
        """Takes the rest of the device straight from the driver, unknown to any allocator."""
        self.unload()
        driver, address = ctypes.CDLL("libcuda.so.1"), ctypes.c_uint64()
        size = self.torch.cuda.mem_get_info()[0] - room
        if status := driver.cuMemAlloc_v2(ctypes.byref(address), ctypes.c_size_t(size)):
            raise RuntimeError(f"cuMemAlloc of {size} bytes gave {status}")
        try:
            yield
        finally:
            driver.cuMemFree_v2(address)
