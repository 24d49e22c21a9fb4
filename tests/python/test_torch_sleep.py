"""Tensors and graphs that sleep and wake."""

import unittest
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from support import MIB, ROOT, run_code, run_python
from torch_support import TorchTest, byte_tensor, keep_busy, settle, torch

import strata_alloc
from strata_alloc import sleep, tag, wake


def free_device_bytes() -> int:
    return int(torch.cuda.mem_get_info()[0])


class TagTest(TorchTest):
    """Each test has a tag of its own, which is awake again before the next test."""

    def setUp(self) -> None:
        super().setUp()
        self.name = self.id()
        self.addCleanup(wake)

    def tagged(self, size: int, value: int) -> Any:
        with tag(self.name):
            return byte_tensor(size, value)

    def figures(self) -> strata_alloc.TagStats:
        return strata_alloc.tag_stats()[self.name]


class Tensors(TagTest):
    def test_memory_goes_to_the_driver_and_the_same_bits_come_back(self) -> None:
        sizes = (1, 1000, MIB + 1, 5 * MIB, 300 * MIB)
        originals = [torch.randint(256, (size,), dtype=torch.uint8).cuda() for size in sizes]
        with tag(self.name):
            tensors = [original.clone() for original in originals]
        addresses = [tensor.data_ptr() for tensor in tensors]
        settle()
        free = free_device_bytes()
        sleep(self.name)
        self.assertGreaterEqual(free_device_bytes() - free, 300 * MIB)
        self.assertEqual(self.figures().resident_bytes, 0)
        self.assertGreaterEqual(self.figures().host_bytes, sum(sizes))
        self.assert_all(byte_tensor(400 * MIB, 9), 9)  # It may get the very same pages.
        wake(self.name)
        self.assertEqual([tensor.data_ptr() for tensor in tensors], addresses)
        self.assertEqual(list(map(torch.equal, tensors, originals)), [True] * len(sizes))
        self.assertEqual(self.figures().host_bytes, 0)

    def test_small_neighbours_outside_the_tag_stay_awake(self) -> None:
        before, asleep = byte_tensor(100, 1), self.tagged(100, 2)
        with tag("neighbour"):
            after = byte_tensor(100, 3)
        self.tagged(100, 4)  # Its block is free, and must serve no other tag.
        sleep(self.name)
        self.assert_all(before + after + byte_tensor(100, 5), 9)
        wake(self.name)
        self.assert_all(asleep, 2)

    def test_dropped_bytes_come_back_with_the_fill(self) -> None:
        tensors = [self.tagged(size, 1) for size in (1000, 40 * MIB)]
        with strata_alloc.fill(7):
            sleep(self.name, keep=False)
            self.assertEqual(self.figures().host_bytes, 0)
            wake(self.name)
        self.assert_all(torch.cat(tensors), 7)

    def test_a_tensor_may_be_freed_while_it_sleeps(self) -> None:
        kept, freed = self.tagged(8 * MIB, 1), [self.tagged(size, 2) for size in (100, 64 * MIB)]
        sleep(self.name)
        freed.clear()
        self.assertEqual(self.figures().live_bytes, 8 * MIB)
        self.assert_all(byte_tensor(64 * MIB, 3), 3)
        wake(self.name)
        self.assert_all(self.tagged(64 * MIB, 4), 4)
        self.assert_all(kept, 1)

    def test_a_sleeping_tag_refuses_to_allocate(self) -> None:
        self.tagged(1000, 1)
        sleep(self.name)
        for size in (1000, 8 * MIB):
            with self.assertRaisesRegex(RuntimeError, self.name) as caught:
                self.tagged(size, 2)
            # A training library would answer that one by trying a smaller batch.
            self.assertNotIsInstance(caught.exception, torch.OutOfMemoryError)
        wake(self.name)
        self.assert_all(self.tagged(1000, 3), 3)

    def test_a_wake_that_does_not_fit_says_so_and_works_later(self) -> None:
        tensor = self.tagged(768 * MIB, 5)
        sleep(self.name)
        intruder = byte_tensor(free_device_bytes() - 512 * MIB)
        with self.assertRaisesRegex(strata_alloc.OutOfMemoryError, r"\b768(\.0+)? MiB"):
            wake(self.name)
        self.assertEqual(self.figures().resident_bytes, 0)
        del intruder  # Its memory stays in the cache, from which the wake must take it.
        wake(self.name)
        self.assert_all(tensor, 5)

    def test_sleep_waits_for_a_side_stream(self) -> None:
        tensor, copy = self.tagged(32 * MIB, 1), byte_tensor(32 * MIB, 0)
        torch.cuda.synchronize()
        with torch.cuda.stream(torch.cuda.Stream()):
            keep_busy()
            copy.copy_(tensor)
            tensor.fill_(2)
        sleep(self.name)
        wake(self.name)
        self.assert_all(copy, 1)
        self.assert_all(tensor, 2)

    def test_any_thread_may_sleep_and_wake_a_tag(self) -> None:
        tensor = self.tagged(8 * MIB, 6)
        for call, is_resident in ((sleep, False), (wake, True)):
            with ThreadPoolExecutor() as new_thread:
                new_thread.submit(call, self.name).result()
            self.assertEqual(self.figures().resident_bytes > 0, is_resident)
        self.assert_all(tensor, 6)

    def test_gradients_are_tagged_only_if_this_thread_makes_them(self) -> None:
        for has_threads, expected in ((True, 4 * MIB), (False, 8 * MIB)):
            with tag(self.name), torch.autograd.set_multithreading_enabled(has_threads):
                weights = torch.ones(MIB, device="cuda", requires_grad=True)
                (2 * weights).sum().backward()
            self.assertEqual(self.figures().live_bytes, expected)

    def test_pytorchs_figures_and_empty_cache_work_during_a_sleep(self) -> None:
        tensor = self.tagged(64 * MIB, 3)
        reserved = strata_alloc.stats().reserved_bytes
        sleep(self.name)
        torch.cuda.empty_cache()
        self.assertLessEqual(strata_alloc.stats().reserved_bytes, reserved - 64 * MIB)
        self.assertGreaterEqual(strata_alloc.stats().sleeping_bytes, 64 * MIB)
        for name, value in torch.cuda.memory_stats().items():
            self.assertTrue(-1 <= value < 1 << 60, name)  # None has wrapped around.
        for segment in torch.cuda.memory_snapshot():
            self.assertEqual(sum(each["size"] for each in segment["blocks"]), segment["total_size"])
        wake(self.name)
        blocks = [block for segment in torch.cuda.memory_snapshot() for block in segment["blocks"]]
        self.assertEqual({b["address"]: b["size"] for b in blocks}[tensor.data_ptr()], 64 * MIB)
        self.assert_all(tensor, 3)


class Graphs(TagTest):
    def test_a_graph_replays_after_its_pool_has_slept(self) -> None:
        graph = torch.cuda.CUDAGraph()
        with tag(self.name):
            source = byte_tensor(32 * MIB, 1)
            with torch.cuda.graph(graph):
                output = (source * 2).max()
        self.assertGreaterEqual(self.figures().resident_bytes, 64 * MIB)
        for keep, value in ((True, 21), (False, 22)):
            graph.replay()
            sleep(self.name, keep=keep)
            self.assertEqual(self.figures().resident_bytes, 0)
            canary = byte_tensor(64 * MIB, 9)
            wake(self.name)
            source.fill_(value)
            graph.replay()
            self.assertEqual(output.item(), 2 * value)
            self.assert_all(canary, 9)

    def test_the_random_state_that_graphs_share_is_in_no_tag(self) -> None:
        self.tagged(1, 0)
        graph, generator = torch.cuda.CUDAGraph(), torch.Generator("cuda")
        with tag(self.name):
            graph.register_generator_state(generator)
            with torch.cuda.graph(graph), tag(None):
                output = torch.rand(8, device="cuda", generator=generator)
        self.assertEqual(self.figures().live_bytes, 0)
        sleep(self.name)
        graph.replay()
        self.assertEqual(len(set(output.tolist())), 8)

    def test_a_graph_may_be_deleted_while_it_sleeps(self) -> None:
        graph, source = torch.cuda.CUDAGraph(), byte_tensor(32 * MIB, 1)
        with torch.cuda.graph(graph), tag(self.name):
            output = source * 2
        sleep(self.name)
        del graph, output
        settle()
        self.assertEqual(self.figures().live_bytes, 0)

    def test_a_capture_refuses_sleep_and_wake_and_survives(self) -> None:
        source, graph = self.tagged(MIB, 4), torch.cuda.CUDAGraph()
        with tag("asleep in a capture"):
            other = byte_tensor(MIB, 1)
        sleep("asleep in a capture")
        with torch.cuda.graph(graph):
            self.assertRaisesRegex(strata_alloc.Error, "captur", sleep, self.name)
            output = source * 2
            self.assertRaisesRegex(strata_alloc.Error, "captur", wake, "asleep in a capture")
        graph.replay()
        wake()
        self.assert_all(output + other, 9)


class FreshProcess(unittest.TestCase):
    def test_state_that_pytorch_first_makes_in_a_tag_does_not_sleep_with_it(self) -> None:
        """That is cuBLAS's and cuBLASLt's workspaces, and the random state of all graphs."""
        output = run_code("""
            import strata_alloc, torch
            strata_alloc.torch.install()
            torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False

            def products():
                # With so long a sum, cuBLAS splits it and uses the workspace.
                left = torch.ones(64, 1 << 16, device="cuda")
                half, bias = left.bfloat16(), torch.zeros(64, device="cuda").bfloat16()
                biased = torch.nn.functional.linear(half, half, bias)
                return torch.stack([left @ left.T, biased.float()]).min()

            def captured():
                graph = torch.cuda.CUDAGraph()
                with torch.cuda.graph(graph):
                    result = products() + torch.rand((), device="cuda").floor()
                graph.replay()
                return graph, result

            with strata_alloc.tag("first"):
                print("eager", products().item(), flush=True)
            strata_alloc.sleep(keep=False)
            print("eager", products().item(), flush=True)
            strata_alloc.wake()
            with strata_alloc.tag("first"):
                first_graph, result = captured()
            print("graph", result.item(), flush=True)
            strata_alloc.sleep(keep=False)
            second_graph, result = captured()
            print("graph", result.item(), flush=True)
        """)
        self.assertIn("eager 65536.0\n" * 2 + "graph 65536.0\n" * 2, output)

    def test_the_example(self) -> None:
        settle()
        output = run_python(ROOT / "examples/trainer_and_generator.py")
        self.assertIn("both awake: out of memory\n", output)
        self.assertIn("taking turns: the same tokens\n", output)
