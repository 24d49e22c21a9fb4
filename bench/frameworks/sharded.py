"""The memory of FSDP2, with two ranks on one GPU."""

import importlib
import os
import tempfile
from collections.abc import Sequence
from typing import Any

from .contenders import Contender
from .figures import Figures, Settings
from .processes import start

RANKS = 2
WIDTH, BLOCKS = 2048, 4
BATCHES = (4096, 9000, 6100, 14000, 2500, 16000)


class Rank:
    def __init__(self, torch: Any) -> None:
        self.torch = torch
        self.fully_shard = importlib.import_module("torch.distributed.fsdp").fully_shard

    def join(self, rank: int, meeting_file: str) -> None:
        # NCCL refuses two ranks on one GPU unless each seems to be on a host of its own.
        os.environ.update(
            NCCL_HOSTID=f"rank{rank}",
            NCCL_SOCKET_IFNAME="lo",
            NCCL_IB_DISABLE="1",
            NCCL_RAS_ENABLE="0",
        )
        torch, nn = self.torch, self.torch.nn
        torch.cuda.set_device(0)
        torch.distributed.init_process_group(
            "nccl", init_method=f"file://{meeting_file}", rank=rank, world_size=RANKS
        )
        torch.distributed.all_reduce(torch.zeros(1, device="cuda"))  # Connects the ranks.
        torch.manual_seed(0)
        self.model = nn.Sequential()
        with torch.device("cuda"):
            for _ in range(BLOCKS):
                first, second = nn.Linear(WIDTH, WIDTH), nn.Linear(WIDTH, WIDTH)
                self.model.append(nn.Sequential(nn.LayerNorm(WIDTH), first, nn.GELU(), second))
        for module in (*self.model, self.model):
            self.fully_shard(module)
        self.optimizer = torch.optim.AdamW(self.model.parameters(), lr=1e-4)
        torch.manual_seed(rank)
        torch.cuda.synchronize()

    def train(self) -> tuple[int, int]:
        """The peaks of allocated and reserved bytes."""
        torch = self.torch
        for batch in BATCHES:
            inputs = torch.randn(batch, WIDTH, device="cuda")
            loss = (self.model(inputs) - inputs).square().mean()
            loss.backward()
            self.optimizer.step()
            self.optimizer.zero_grad()
        if not loss.isfinite():
            raise RuntimeError("the loss is not finite")
        peaks = torch.cuda.max_memory_allocated(), torch.cuda.max_memory_reserved()
        torch.cuda.empty_cache()  # The next contender finds as much room.
        return peaks

    def leave(self) -> None:
        self.torch.distributed.destroy_process_group()


def compare(contenders: Sequence[Contender], settings: Settings, figures: Figures) -> None:
    everyone = [contender for contender in contenders for _ in range(RANKS)]
    with tempfile.TemporaryDirectory() as folder, start(everyone, Rank, settings) as team:
        for index, process in enumerate(team.processes):
            process.send("join", index % RANKS, f"{folder}/{index // RANKS}")
        team.answers(team.processes)
        peaks = {}
        for contender in contenders:
            ranks = [each for each in team.processes if each.name == contender.name]
            allocated, reserved = zip(*team.call(ranks, "train"), strict=True)
            peaks[contender.name] = max(allocated), max(reserved)
        figures.add_peaks("fsdp2", peaks)
        team.together("leave")
