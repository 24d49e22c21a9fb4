"""The memory of graphs that share a pool, as a server captures one for each batch size."""

import random
from collections.abc import Sequence
from typing import Any

from .contenders import Contender
from .figures import MIB, Figures, Settings
from .processes import start

BATCHES = [128 * step for step in range(1, 31)]
ORDERS = {
    "ascending": BATCHES,
    "descending": BATCHES[::-1],
    "shuffled": random.Random(0).sample(BATCHES, len(BATCHES)),
}
WIDTH, HIDDEN = 4096, 14336


class FeedForwardGraphs:
    def __init__(self, torch: Any) -> None:
        self.torch = torch
        kind = {"device": "cuda", "dtype": torch.bfloat16}
        self.up = torch.randn(WIDTH, HIDDEN, **kind)
        self.down = torch.randn(HIDDEN, WIDTH, **kind)
        self.inputs = torch.randn(max(BATCHES), WIDTH, **kind)
        self.outputs = torch.empty_like(self.inputs)
        self.stream = torch.cuda.Stream()
        self.graphs: list[Any] = []  # Earlier pools stay, so their release cannot hide growth.
        torch.cuda.synchronize()
        with torch.cuda.stream(self.stream):
            self.step(min(BATCHES))  # cuBLAS takes its workspace outside the pool.

    def step(self, batch: int) -> None:
        silu = self.torch.nn.functional.silu
        self.outputs[:batch] = silu(self.inputs[:batch] @ self.up) @ self.down

    def pool_bytes(self, batches: Sequence[int]) -> int:
        """What one new pool reserves once each graph has been captured and replayed."""
        cuda = self.torch.cuda
        before, pool = self.reserved_without_cache(), cuda.graph_pool_handle()
        for batch in batches:
            self.graphs.append(cuda.CUDAGraph())
            with cuda.graph(self.graphs[-1], pool=pool, stream=self.stream):
                self.step(batch)
        for graph in self.graphs[-len(batches) :]:
            graph.replay()
        return self.reserved_without_cache() - before

    def reserved_without_cache(self) -> int:
        self.torch.cuda.synchronize()
        self.torch.cuda.empty_cache()
        return int(self.torch.cuda.memory_reserved())


def compare(contenders: Sequence[Contender], settings: Settings, figures: Figures) -> None:
    with start(contenders, FeedForwardGraphs, settings) as team:
        for order, batches in ORDERS.items():
            sizes = team.together("pool_bytes", batches)
            cells = {name: size // MIB for name, size in sizes.items()}
            figures.add(f"MiB reserved by {len(BATCHES)} graphs in one pool", order, cells)
