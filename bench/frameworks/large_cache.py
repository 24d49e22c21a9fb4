"""How long a server waits for the cache that takes most of its GPU."""

import time
from collections.abc import Sequence
from typing import Any

from .contenders import Contender
from .figures import Figures, Settings, median_and_range
from .processes import start

PERCENT = 85
SHAPES = {"one tensor": 1, "48 tensors": 48}
# An allocation soon after another's release was up to 0.3 s slower on an H200.
SETTLING_SECONDS = 0.75


class Cache:
    def __init__(self, torch: Any) -> None:
        self.torch = torch
        torch.empty(1, dtype=torch.uint8, device="cuda")[-1:].zero_()  # Loads the kernel.
        torch.cuda.synchronize()

    def seconds_to_allocate(self, count: int) -> float:
        """Until the GPU has written the end of each tensor, so that deferred work counts too."""
        torch = self.torch
        size = torch.cuda.get_device_properties(0).total_memory * PERCENT // 100 // count
        time.sleep(SETTLING_SECONDS)
        started = time.perf_counter()
        tensors = [torch.empty(size, dtype=torch.uint8, device="cuda") for _ in range(count)]
        for index in range(count):
            tensors[index][-1:].zero_()
        torch.cuda.synchronize()
        seconds = time.perf_counter() - started
        del tensors
        torch.cuda.empty_cache()
        return seconds


def compare(contenders: Sequence[Contender], settings: Settings, figures: Figures) -> None:
    title = f"ms to allocate {PERCENT}% of the GPU: the median round, and the range"
    with start(contenders, Cache, settings) as team:
        for row, count in SHAPES.items():
            rounds = team.rounds(settings.rounds, "seconds_to_allocate", count)
            times = {name: [1000 * s for s in each] for name, each in rounds.items()}
            figures.add(title, row, {name: median_and_range(ms, 0) for name, ms in times.items()})
