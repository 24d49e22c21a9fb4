"""CUDA graphs and private pools."""

from typing import Any

from support import MIB
from torch_support import TorchTest, byte_tensor, keep_busy, settle, torch

import strata_alloc


def capture_doubling(source: Any, **options: Any) -> tuple[Any, Any]:
    """A graph that uses a temporary of the source's size, and its small output."""
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, **options):
        output = (source * 2).max()
    return graph, output


class Graphs(TorchTest):
    def test_replays_leave_other_tensors_alone(self) -> None:
        for mode in ("global", "thread_local", "relaxed"):
            with self.subTest(mode):
                source = byte_tensor(32 * MIB, 1)
                graph, output = capture_doubling(source, capture_error_mode=mode)
                settle()
                canaries = [byte_tensor(32 * MIB, 9) for _ in range(4)]
                source.fill_(21)
                graph.replay()
                self.assertEqual(output.item(), 42)
                self.assert_all(torch.cat(canaries), 9)

    def test_memory_returns_with_the_graph(self) -> None:
        source = byte_tensor(64 * MIB, 1)
        before = strata_alloc.stats().live_bytes
        graph, output = capture_doubling(source)
        self.assertGreaterEqual(strata_alloc.stats().live_bytes, before + 64 * MIB)
        del graph, output
        settle()
        self.assertLess(strata_alloc.stats().live_bytes, before + MIB)

    def test_graphs_share_a_pool(self) -> None:
        source = byte_tensor(64 * MIB, 4)
        first, first_output = capture_doubling(source)
        before = strata_alloc.stats().live_bytes
        second, second_output = capture_doubling(source, pool=first.pool())
        self.assertLess(strata_alloc.stats().live_bytes, before + 8 * MIB)
        first.replay()
        second.replay()
        self.assertEqual((first_output.item(), second_output.item()), (8, 8))

    def test_graphs_of_growing_size_need_no_more_than_the_largest(self) -> None:
        pool, graphs, before = torch.cuda.graph_pool_handle(), [], torch.cuda.memory_reserved()
        for size in range(4 * MIB, 100 * MIB + 1, 4 * MIB):
            graphs.append(torch.cuda.CUDAGraph())
            with torch.cuda.graph(graphs[-1], pool=pool):
                byte_tensor(size, 1) + 1
        graphs[-1].replay()
        settle()
        self.assertLessEqual(torch.cuda.memory_reserved() - before, 202 * MIB)

    def test_a_capture_survives_a_restart_of_its_pool(self) -> None:
        """torch.cond does this."""
        source, side = byte_tensor(MIB, 1), torch.cuda.Stream()
        pool, graph = torch.cuda.graph_pool_handle(), torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, pool=pool):
            torch._C._cuda_endAllocateToPool(0, pool)
            torch._C._cuda_beginAllocateCurrentThreadToPool(0, pool)
            torch._C._cuda_releasePool(0, pool)
            shared = source * 2
            side.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(side):
                source.copy_(shared)
            shared.record_stream(side)
            torch.cuda.current_stream().wait_stream(side)
            del shared
            result = source + 1
        graph.replay()
        self.assert_all(result, 3)

    def test_a_green_contexts_default_stream_may_join_a_capture(self) -> None:
        context = torch.cuda.green_contexts.GreenContext.create(num_sms=16, device_id=0)
        source, graph = byte_tensor(8 * MIB, 1), torch.cuda.CUDAGraph()
        context.set_context()
        result = source + 1
        context.pop_context()
        with torch.cuda.graph(graph):
            context.set_context()
            result = source + 2  # This frees the earlier one.
            context.pop_context()
            total = result + source
        graph.replay()
        self.assert_all(total, 4)

    def test_a_forked_stream_with_record_stream(self) -> None:
        side, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
        with torch.cuda.stream(side):
            earlier = byte_tensor(MIB, 1)
        with torch.cuda.graph(graph):
            source = byte_tensor(4 * MIB, 5)
            side.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(side):
                keep_busy()
                copy = source.clone()
            source.record_stream(side)
            del source, earlier
            successor = byte_tensor(4 * MIB, 6)
            torch.cuda.current_stream().wait_stream(side)
        graph.replay()
        self.assert_all(copy, 5)
        self.assert_all(successor, 6)

    def test_the_fill_is_part_of_the_graph(self) -> None:
        graph = torch.cuda.CUDAGraph()
        with strata_alloc.fill(7), torch.cuda.graph(graph):
            tensor = byte_tensor(1000).add_(1)
        graph.replay()
        graph.replay()
        self.assert_all(tensor, 8)

    def test_out_of_memory_leaves_the_capture_valid(self) -> None:
        with torch.cuda.stream(torch.cuda.Stream()):
            held = byte_tensor(MIB)
        total = torch.cuda.mem_get_info()[1]
        self.addCleanup(torch.cuda.set_per_process_memory_fraction, 1.0)
        torch.cuda.set_per_process_memory_fraction(
            (torch.cuda.memory_reserved() + 256 * MIB) / total
        )
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            self.assertRaises(torch.OutOfMemoryError, byte_tensor, 512 * MIB)
            held = byte_tensor(128 * MIB, 3)
        graph.replay()
        self.assert_all(held, 3)

    def test_graphed_training_matches_eager(self) -> None:
        layers = torch.nn.Linear(64, 64), torch.nn.ReLU(), torch.nn.Linear(64, 8)
        model, batch = torch.nn.Sequential(*layers).cuda(), torch.randn(32, 64, device="cuda")
        expected = torch.autograd.grad(model(batch).sum(), model.parameters())
        graphed = torch.cuda.make_graphed_callables(model, (torch.zeros_like(batch),))
        found = torch.autograd.grad(graphed(batch).sum(), model.parameters())
        torch.testing.assert_close(found, expected)


class Pools(TorchTest):
    def test_a_mem_pool_keeps_its_tensors(self) -> None:
        pool = torch.cuda.MemPool()
        with torch.cuda.use_mem_pool(pool):
            self.assertEqual(pool.use_count(), 2)
            inside = byte_tensor(3 * MIB, 1)
        outside = byte_tensor(3 * MIB, 2)
        (segment,) = pool.snapshot()
        self.assertEqual(segment["address"], inside.data_ptr())
        self.assertEqual(segment["allocated_size"], 3 * MIB)
        del pool
        settle()
        self.assert_all(inside + outside, 3)

    def test_a_deleted_pool_is_no_longer_reserved(self) -> None:
        before, pool = torch.cuda.memory_reserved(), torch.cuda.MemPool()
        with torch.cuda.use_mem_pool(pool):
            byte_tensor(64 * MIB)
        self.assertEqual(torch.cuda.memory_reserved(), before + 64 * MIB)
        del pool
        self.assertEqual(torch.cuda.memory_reserved(), before)

    def test_a_pool_that_does_not_split_and_one_that_lends(self) -> None:
        whole, lender = torch.cuda.MemPool(no_split=True), torch.cuda.MemPool(use_on_oom=True)
        with torch.cuda.use_mem_pool(whole):
            tensors = [byte_tensor(1000), byte_tensor(1000)]
        self.assertEqual({s["address"] for s in whole.snapshot()}, {t.data_ptr() for t in tensors})
        with torch.cuda.use_mem_pool(lender):
            address = byte_tensor(256 * MIB).data_ptr()
        self.addCleanup(torch.cuda.set_per_process_memory_fraction, 1.0)
        torch.cuda.set_per_process_memory_fraction(
            torch.cuda.memory_reserved() / torch.cuda.mem_get_info()[1]
        )
        self.assertEqual(byte_tensor(200 * MIB).data_ptr(), address)

    def test_record_stream_in_a_pool(self) -> None:
        pool, side, copy = torch.cuda.MemPool(), torch.cuda.Stream(), byte_tensor(MIB, 0)
        with torch.cuda.use_mem_pool(pool):
            source = byte_tensor(MIB, 1)
            side.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(side):
                keep_busy()
                copy.copy_(source)
            source.record_stream(side)
            del source
            byte_tensor(MIB, 2)
        torch.cuda.current_stream().synchronize()
        self.assertFalse(side.query(), "the tensor's own stream waited for the other")
        torch.cuda.synchronize()
        self.assert_all(copy, 1)

    def test_a_checkpoint_brings_blocks_back(self) -> None:
        pool = torch.cuda.MemPool()
        with torch.cuda.use_mem_pool(pool):
            tensors = [byte_tensor(size) for size in (100, 5000, 3 * MIB)]
        del tensors[0]
        addresses = {tensor.data_ptr() for tensor in tensors}
        state = torch._C._cuda_getCheckpointState(0, pool.id)
        tensors.clear()
        self.assertFalse(torch._C._cuda_checkPoolLiveAllocations(0, pool.id, addresses))
        torch._C._cuda_setCheckpointPoolState(0, state, [], [])
        self.assertTrue(torch._C._cuda_checkPoolLiveAllocations(0, pool.id, addresses))
        for address in addresses:
            torch.cuda.caching_allocator_delete(address)
