"""Runs a model in a contender's own process."""

import gc
import hashlib
import os
import time
from collections.abc import Iterable
from typing import Any

DETERMINISTIC_STEPS = 4


class Worker:
    def __init__(self, torch: Any) -> None:
        os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"  # Deterministic algorithms require it.
        from .workloads import WORKLOADS

        self.torch = torch
        self.workloads = WORKLOADS
        self.workload: Any = None

    def import_libraries(self, name: str) -> None:
        """Builds the workload with no memory, so that the slow imports can run side by side."""
        with self.torch.device("meta"):
            self.workloads[name]()

    def unload(self) -> None:
        self.workload = None
        self.torch._C._cuda_clearCublasWorkspaces()
        self._empty_cache()

    def load(self, name: str) -> None:
        """Starts a workload afresh, with nothing cached."""
        self.unload()
        self.torch.cuda.reset_peak_memory_stats()
        self.torch.manual_seed(0)
        with self.torch.device("cuda"):
            self.workload = self.workloads[name]()

    def seconds_per_step(self, batch: int | None = None) -> float:
        """Runs the workload's series of steps once."""
        self.torch.cuda.synchronize()
        start = time.perf_counter()
        for size in self.workload.sizes:
            self.workload.step(batch or self.workload.batch, size)
        self.torch.cuda.synchronize()
        return (time.perf_counter() - start) / len(self.workload.sizes)

    def peaks(self) -> tuple[int, int]:
        """Allocated and reserved bytes since the workload was loaded."""
        return self.torch.cuda.max_memory_allocated(), self.torch.cuda.max_memory_reserved()

    def peaks_of_one_series(self, name: str) -> tuple[int, int]:
        self.load(name)
        self.seconds_per_step()
        peaks = self.peaks()
        self.unload()
        return peaks

    def be_deterministic(self) -> None:
        self.torch.use_deterministic_algorithms(True)
        # PyTorch's own fill would hide any dependence on what the allocator hands out.
        self.torch.utils.deterministic.fill_uninitialized_memory = False

    def digest(self, name: str) -> str:
        """A hash of every result and weight after a few deterministic steps."""
        torch = self.torch
        self.be_deterministic()
        self.load(name)
        sizes = self.workload.sizes[:DETERMINISTIC_STEPS]
        results = [self.workload.step(self.workload.batch, size) for size in sizes]
        torch.cuda.synchronize()
        torch.use_deterministic_algorithms(False)
        return self.hash_of((*results, *self.workload.state()))

    def hash_of(self, tensors: Iterable[Any]) -> str:
        digest = hashlib.sha256()
        for tensor in tensors:
            if not tensor.isfinite().all():
                return "not finite"
            digest.update(tensor.cpu().flatten().view(self.torch.uint8).numpy())
        return digest.hexdigest()[:8]

    def largest_batch(self, name: str, limit_bytes: int) -> int:
        """To within 3%, the largest batch at which the whole series runs under the limit."""
        cuda = self.torch.cuda
        self.load(name)
        self.seconds_per_step()
        guess = max(1, self.workload.batch * limit_bytes // cuda.max_memory_allocated())
        cuda.set_per_process_memory_fraction(limit_bytes / cuda.mem_get_info()[1])
        fits, fails = 0, guess + guess // 4 + 1
        while self._fits(fails):
            fits, fails = fails, 2 * fails
        while fails - fits > max(1, fits * 3 // 100):
            middle = (fits + fails) // 2 if fits else min(fails - 1, fails * 2 // 3 + 1)
            fits, fails = (middle, fails) if self._fits(middle) else (fits, middle)
        cuda.set_per_process_memory_fraction(1.0)
        return fits

    def _fits(self, batch: int) -> bool:
        self._empty_cache()
        try:
            self.seconds_per_step(batch)
        except self.torch.OutOfMemoryError:
            return False
        return True

    def _empty_cache(self) -> None:
        gc.collect()
        self.torch.cuda.synchronize()
        self.torch.cuda.empty_cache()
