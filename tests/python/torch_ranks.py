"""Programs of several processes, which test_torch_processes.py runs by name."""

import copy
import sys
import tempfile
from typing import Any

from torch_support import byte_tensor, torch


def train(rank: int, ranks: int, backend: str, store: str) -> None:
    torch.distributed.init_process_group(backend, f"file://{store}", rank=rank, world_size=ranks)
    torch.manual_seed(0)
    alone = torch.nn.Sequential(torch.nn.Linear(512, 512), torch.nn.Linear(512, 8)).cuda()
    together = torch.nn.parallel.DistributedDataParallel(copy.deepcopy(alone), bucket_cap_mb=0.1)
    for _ in range(5):
        batches = torch.randn(ranks, 16, 512, device="cuda")
        for model, batch in ((alone, batches), (together, batches[rank])):
            model.zero_grad()
            model(batch).square().mean().backward()
        for expected, found in zip(alone.parameters(), together.parameters(), strict=True):
            torch.testing.assert_close(found.grad, expected.grad)
    torch.distributed.destroy_process_group()


def reduce_in_registered_pool(store: str) -> None:
    import torch.distributed._symmetric_memory as symmetric

    device, world = torch.device("cuda", 0), torch.distributed
    world.init_process_group("nccl", f"file://{store}", rank=0, world_size=1, device_id=device)
    backend = world.group.WORLD._get_backend(device)
    pool = torch.cuda.MemPool(symmetric.get_mempool_allocator(device))
    with torch.cuda.use_mem_pool(pool):
        tensors = [byte_tensor(4 << 20, 1)]
        backend.register_mem_pool(pool)
        tensors.append(byte_tensor(64 << 20, 1))
    tensors.append(symmetric.empty(1024, device=device).fill_(1))
    for tensor in tensors:
        world.all_reduce(tensor)
        assert tensor.min().item() == 1
    assert torch.cuda.memory_reserved() >= torch.cuda.memory_allocated() >= 68 << 20
    backend.deregister_mem_pool(pool)  # It fails for a segment that was never registered.
    del tensors, tensor, pool
    world.destroy_process_group()


def increment(_rank: int, tensor: Any) -> None:
    tensor += 1
    torch.cuda.synchronize()


def share() -> None:
    before, shared, after = (byte_tensor(4096, value) for value in (10, 20, 30))
    torch.multiprocessing.spawn(increment, (shared,))
    print([tensor.unique().tolist() for tensor in (before, shared, after)])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        if sys.argv[1] == "share":
            share()
        elif sys.argv[1] == "registered":
            reduce_in_registered_pool(f"{folder}/store")
        elif sys.argv[1] == "nccl":  # It takes one rank for each GPU.
            train(0, 1, "nccl", f"{folder}/store")
        else:
            torch.multiprocessing.spawn(train, (2, "gloo", f"{folder}/store"), nprocs=2)
    print("done")
