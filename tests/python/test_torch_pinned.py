"""Pinned tensors."""

from typing import Any

from support import MIB
from torch_support import TorchTest, byte_tensor, keep_busy, torch

import strata_alloc


def pinned_bytes(size: int) -> Any:
    return torch.empty(size, dtype=torch.uint8, pin_memory=True)


class Pinned(TorchTest):
    def test_they_take_what_was_asked_for_and_give_it_back(self) -> None:
        torch._C._host_emptyCache()
        before = strata_alloc.stats("pinned").reserved_bytes
        tensors = [pinned_bytes(65 * MIB) for _ in range(4)]
        self.assertTrue(tensors[0][MIB:].is_pinned())
        self.assertEqual(strata_alloc.stats("pinned").reserved_bytes - before, 260 * MIB)
        self.assertEqual(
            torch.cuda.host_memory_stats()["allocated_bytes.current"], before + 260 * MIB
        )
        tensors.clear()
        torch._C._host_emptyCache()
        self.assertEqual(strata_alloc.stats("pinned").reserved_bytes, before)

    def test_a_queued_copy_keeps_its_source_and_the_host_does_not_wait(self) -> None:
        for stream in (torch.cuda.default_stream(), torch.cuda.Stream()):
            for size in (4096, 8 * MIB):
                with self.subTest(stream=stream, size=size), torch.cuda.stream(stream):
                    target, source = byte_tensor(size), pinned_bytes(size).fill_(1)
                    keep_busy()
                    target[8:].copy_(source[8:], non_blocking=True)
                    del source
                    pinned_bytes(size).fill_(2)
                    self.assertFalse(stream.query())
                    self.assertEqual(target[8:].cpu().unique().tolist(), [1])

    def test_one_that_a_graph_copies_lasts_as_long_as_the_graph(self) -> None:
        graph, target = torch.cuda.CUDAGraph(), byte_tensor(4096)
        with torch.cuda.graph(graph, capture_error_mode="thread_local"):
            target.copy_(pinned_bytes(4096).fill_(3), non_blocking=True)
        torch._C._host_emptyCache()
        others = [pinned_bytes(4096).fill_(4) for _ in range(600)]
        graph.replay()
        self.assertEqual((target.cpu().unique().tolist(), len(others)), ([3], 600))

    def test_a_data_loader_pins_on_its_own_thread(self) -> None:
        rows = [torch.full((1000,), float(index)) for index in range(64)]
        loader = torch.utils.data.DataLoader(rows, 4, num_workers=2, pin_memory=True)
        batches = [batch.cuda(non_blocking=True) for batch in loader]
        self.assertTrue(torch.equal(torch.cat([each.cpu() for each in batches]), torch.stack(rows)))
