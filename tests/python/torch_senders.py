"""Programs that send CUDA tensors, which test_torch_sharing.py runs by name.

The second argument is the receiver's allocator: strata, native, or injected for a run in which
neither process calls install().
"""

import contextlib
import gc
import sys
import unittest
from collections.abc import Callable, Iterator
from multiprocessing.reduction import ForkingPickler
from typing import Any

import torch

import strata_alloc

MIB = 1 << 20
PATIENCE = 120
RECEIVER = sys.argv[2]
spawning = torch.multiprocessing.get_context("spawn")
if RECEIVER == "strata" or (RECEIVER == "native" and __name__ == "__main__"):
    strata_alloc.torch.install()


def pattern(size: int, seed: int) -> Any:
    generator = torch.Generator().manual_seed(seed)
    return torch.randint(256, (size,), dtype=torch.uint8, generator=generator)


def holds(tensor: Any, seed: int) -> Any:
    return torch.equal(tensor.detach().cpu(), pattern(tensor.numel(), seed))


def check_and_rewrite(tensor: Any, seed: int) -> None:
    expected = "native" if RECEIVER == "native" else "strata"
    assert torch.cuda.get_allocator_backend() == expected
    assert holds(tensor, seed)
    tensor.copy_(pattern(tensor.numel(), seed + 1))
    torch.cuda.synchronize()


@contextlib.contextmanager
def running(target: Callable[..., None], *arguments: Any) -> Iterator[None]:
    process = spawning.Process(target=target, args=arguments, daemon=True)
    process.start()
    yield
    process.join(PATIENCE)
    assert process.exitcode == 0, process.exitcode


def stitched_tensor() -> tuple[Any, list[Any]]:
    """Returns it with the tensors that lie between its pieces."""
    pieces = [torch.empty(32 * MIB, dtype=torch.uint8, device="cuda") for _ in range(8)]
    del pieces[::2]
    reserved = strata_alloc.stats().reserved_bytes
    whole = torch.empty(96 * MIB, dtype=torch.uint8, device="cuda")
    assert strata_alloc.stats().reserved_bytes == reserved, "it is not stitched"
    return whole, pieces


def serve_queue(queue: Any) -> None:
    while (item := queue.get(timeout=PATIENCE)) is not None:
        check_and_rewrite(*item)


def by_queue() -> None:
    stitched, between = stitched_tensor()
    small = [torch.empty(100, dtype=torch.uint8, device="cuda") for _ in range(3)]
    large = torch.empty(40 * MIB, dtype=torch.uint8, device="cuda")
    sent, kept = [stitched, small[1], large[MIB:]], [small[0], small[2], large[:MIB], *between]
    for tensor in sent + kept:
        tensor.copy_(pattern(tensor.numel(), 1))
    queue = spawning.Queue()
    with running(serve_queue, queue):
        for tensor in sent:
            queue.put((tensor, 1))
        queue.put(None)
    assert all(holds(tensor, 2) for tensor in sent)
    assert all(holds(tensor, 1) for tensor in kept)


def serve_model(weights: dict[int, Any], parameter: Any, empty: Any) -> None:
    assert all(holds(tensor, seed) for seed, tensor in weights.items())
    assert isinstance(parameter, torch.nn.Parameter) and parameter.tolist() == [1.0, 2.0]
    assert empty.numel() == 0
    check_and_rewrite(weights[0], 0)


def by_arguments() -> None:
    weights = {seed: pattern(1000 + 100 * seed, seed).cuda() for seed in range(300)}
    parameter = torch.nn.Parameter(torch.tensor([1.0, 2.0]).cuda())
    with running(serve_model, weights, parameter, torch.empty(0, device="cuda")):
        pass
    assert holds(weights[0], 1)


def serve_pipe(pipe: Any) -> None:
    first, second = pipe.recv(), pipe.recv()
    assert first.untyped_storage()._cdata == second.untyped_storage()._cdata
    view = first[:]
    with unittest.TestCase().assertRaisesRegex(RuntimeError, "received from another process"):
        ForkingPickler.dumps(view)
    del first, second
    gc.collect()
    pipe.send("holding")
    pipe.recv()
    assert holds(view, 1)
    del view
    pipe.send("dropped")
    assert holds(pipe.recv(), 2)


def by_pipe() -> None:
    """The sender's memory is its own again when the receiver's last view dies, and no sooner."""
    here, there = spawning.Pipe()
    with running(serve_pipe, there):
        there.close()
        tensor = pattern(8 * MIB, 1).cuda()
        here.send(tensor)
        here.send(tensor)
        del tensor
        assert here.recv() == "holding"
        torch.cuda.ipc_collect()
        assert torch.cuda.memory_allocated() == 8 * MIB
        here.send("drop it")
        assert here.recv() == "dropped"
        for _ in range(2):  # Each sending wraps the one before.
            torch.cuda.ipc_collect()
        assert torch.cuda.memory_allocated() == 0

        # The receiver has to wait for this copy, which is still queued when the tensor arrives.
        source, late = pattern(MIB, 2).cuda(), pattern(MIB, 3).cuda()
        torch.cuda._sleep(1_000_000_000)
        here.send(late.copy_(source))


def serve_sleeper(pipe: Any) -> None:
    tensor = pipe.recv()
    pipe.send("holding")
    pipe.recv()
    check_and_rewrite(tensor, 1)
    del tensor
    pipe.send("closed")
    pipe.recv()


def from_a_tag() -> None:
    """The tag cannot sleep while the receiver has its tensor open, and can once it is closed."""
    with strata_alloc.tag("sent"):
        tensor = pattern(8 * MIB, 1).cuda()
    here, there = spawning.Pipe()
    with running(serve_sleeper, there):
        there.close()
        here.send(tensor)
        assert here.recv() == "holding"
        with unittest.TestCase().assertRaisesRegex(strata_alloc.Error, "process"):
            strata_alloc.sleep("sent")
        assert holds(tensor, 1)
        here.send("close it")
        assert here.recv() == "closed"
        strata_alloc.sleep("sent")
        assert strata_alloc.tag_stats()["sent"].resident_bytes == 0
        here.send("exit")
    strata_alloc.wake("sent")
    assert holds(tensor, 2)


def pickled() -> None:
    print("pickle:", ForkingPickler.dumps(pattern(100, 1).cuda()).hex())


if __name__ == "__main__":
    globals()[sys.argv[1]]()
    print("done")
