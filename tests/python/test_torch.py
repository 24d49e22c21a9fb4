"""Ordinary tensors: statistics, streams, limits and errors."""

import ctypes
import threading
from typing import Any

from support import MIB
from torch_support import TorchTest, byte_tensor, keep_busy, settle, torch

import strata_alloc
from strata_alloc._library import check, library


def external_stream() -> Any:
    torch.cuda.synchronize()  # Makes the context current.
    handle = ctypes.c_void_p()
    if status := ctypes.CDLL("libcuda.so.1").cuStreamCreate(ctypes.byref(handle), 1):
        raise RuntimeError(f"cuStreamCreate gave {status}")
    return torch.cuda.ExternalStream(handle.value)


class Statistics(TorchTest):
    def test_tensors_are_strata_blocks(self) -> None:
        self.assertEqual(torch.cuda.get_allocator_backend(), "strata")
        before = strata_alloc.stats().live_bytes
        tensor = byte_tensor(25 * 512)
        self.assertEqual(strata_alloc.stats().live_bytes - before, tensor.numel())

    def test_allocated_reserved_peaks_and_resets(self) -> None:
        cuda = torch.cuda
        cuda.reset_peak_memory_stats()
        allocated, reserved = cuda.memory_allocated(), cuda.memory_reserved()
        tensor = byte_tensor(256 * MIB)
        self.assertEqual(cuda.memory_allocated(), allocated + 256 * MIB)
        self.assertEqual(torch.accelerator.memory_allocated(), allocated + 256 * MIB)
        del tensor
        self.assertEqual(cuda.memory_allocated(), allocated)
        self.assertGreaterEqual(cuda.memory_reserved(), 256 * MIB)
        cuda.empty_cache()
        self.assertLessEqual(cuda.memory_reserved(), reserved)
        self.assertEqual(cuda.max_memory_allocated(), allocated + 256 * MIB)
        self.assertGreaterEqual(cuda.max_memory_reserved(), 256 * MIB)
        cuda.reset_peak_memory_stats()
        self.assertEqual(cuda.max_memory_allocated(), allocated)
        self.assertEqual(cuda.max_memory_reserved(), cuda.memory_reserved())

    def test_memory_stats_and_snapshot(self) -> None:
        torch.cuda.reset_accumulated_memory_stats()
        kept = byte_tensor(1000)
        byte_tensor(2 * MIB)
        stats = torch.cuda.memory_stats()
        self.assertEqual(stats["allocation.all.allocated"], 2)
        self.assertEqual(stats["requested_bytes.small_pool.allocated"], 1000)
        self.assertEqual(stats["allocated_bytes.large_pool.freed"], 2 * MIB)
        for pool in ("all", "small_pool", "large_pool"):
            for figure in ("current", "peak"):
                reserved, allocated = (
                    stats[f"{n}_bytes.{pool}.{figure}"] for n in ("reserved", "allocated")
                )
                self.assertGreaterEqual(reserved, allocated)
        self.assertRegex(torch.cuda.memory_summary(), r"GPU reserved segments *\| +[1-9]")
        blocks = [block for segment in torch.cuda.memory_snapshot() for block in segment["blocks"]]
        self.assertEqual({b["address"]: b["requested_size"] for b in blocks}[kept.data_ptr()], 1000)

    def test_the_profiler_sees_memory(self) -> None:
        with torch.autograd.profiler.profile(profile_memory=True, use_kineto=True) as profile:
            kept = byte_tensor(MIB)
        usage = {event.key: event.device_memory_usage for event in profile.key_averages()}
        self.assertEqual(usage["aten::empty"], kept.numel())


class Streams(TorchTest):
    def test_record_stream_protects_a_late_reader(self) -> None:
        default, side, other = torch.cuda.default_stream(), torch.cuda.Stream(), torch.cuda.Stream()
        pairs = (default, side), (side, default), (side, other), (default, external_stream())
        for size in (4096, 8 * MIB):
            for home, reader in pairs:
                with self.subTest(size=size, home=home, reader=reader), torch.cuda.stream(home):
                    source, copy = byte_tensor(size, 1), byte_tensor(size, 0)
                    address = source.data_ptr()
                    reader.wait_stream(home)
                    with torch.cuda.stream(reader):
                        keep_busy()
                        copy.copy_(source)
                    source.record_stream(reader)
                    del source
                    successor = byte_tensor(size, 2)
                    self.assertNotEqual(successor.data_ptr(), address)
                    torch.cuda.synchronize()
                    self.assert_all(copy, 1)

    def test_a_free_protects_the_current_streams_reads(self) -> None:
        home, other = torch.cuda.Stream(), torch.cuda.Stream()
        for empties_cache in (False, True):
            copy = byte_tensor(64 * MIB, 0)
            with torch.cuda.stream(home):
                source = byte_tensor(64 * MIB, 1)
            torch.cuda.synchronize()
            keep_busy()
            copy.copy_(source)
            del source
            if empties_cache:
                torch.cuda.empty_cache()
            with torch.cuda.stream(other):
                for _ in range(4):
                    byte_tensor(64 * MIB, 2)
            self.assert_all(copy, 1)

    def test_recorded_memory_comes_back(self) -> None:
        before = torch.cuda.memory_reserved()
        for side in (torch.cuda.Stream(), external_stream()):
            for _ in range(100):
                byte_tensor(32 * MIB).record_stream(side)
                torch.cuda.synchronize()
        self.assertLessEqual(torch.cuda.memory_reserved() - before, 128 * MIB)

    def test_streams_share_memory(self) -> None:
        before = torch.cuda.memory_reserved()
        for _ in range(8):
            with torch.cuda.stream(torch.cuda.Stream()):
                byte_tensor(128 * MIB, 1)
            torch.cuda.synchronize()
        self.assertLessEqual(torch.cuda.memory_reserved() - before, 260 * MIB)

    def test_a_tensor_may_outlive_its_external_stream(self) -> None:
        stream = external_stream()
        before = strata_alloc.stats().live_bytes
        with torch.cuda.stream(stream):
            tensor = byte_tensor(8 * MIB)
            keep_busy()
            tensor.fill_(1)
        handle = ctypes.c_void_p(stream.cuda_stream)
        self.assertEqual(ctypes.CDLL("libcuda.so.1").cuStreamDestroy_v2(handle), 0)
        del tensor
        successor = byte_tensor(8 * MIB, 2)
        torch.cuda.synchronize()
        self.assert_all(successor, 2)
        del successor
        settle()
        self.assertEqual(strata_alloc.stats().live_bytes, before)

    def test_a_new_stream_with_an_old_handle_is_not_the_tensors_own(self) -> None:
        stream = external_stream()
        with torch.cuda.stream(stream):
            tensor = byte_tensor(8 * MIB)
            keep_busy()
            tensor.fill_(1)
        driver, handle = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(stream.cuda_stream)
        self.assertEqual(driver.cuStreamDestroy_v2(handle), 0)
        self.assertEqual(driver.cuStreamCreate(ctypes.byref(handle), 1), 0)
        with torch.cuda.stream(torch.cuda.ExternalStream(handle.value)):
            del tensor
            successor = byte_tensor(8 * MIB, 2)
        torch.cuda.synchronize()
        self.assert_all(successor, 2)

    def test_a_tensor_outlives_its_green_context(self) -> None:
        context = torch.cuda.green_contexts.GreenContext.create(num_sms=16, device_id=0)
        context.set_context()
        kept = byte_tensor(8 * MIB, 7)
        byte_tensor(8 * MIB, 8)
        context.pop_context()
        torch.cuda.synchronize()
        del context
        settle()
        self.assert_all(kept, 7)

    def test_threads_keep_their_own_data(self) -> None:
        wrong = [-1] * 4

        def work(index: int) -> None:
            with torch.cuda.stream(torch.cuda.Stream()):
                errors = torch.zeros((), device="cuda")
                for step in range(300):
                    errors += (byte_tensor(1 + step * step * 97, index) != index).sum()
                wrong[index] = errors.item()

        threads = [threading.Thread(target=work, args=(index,)) for index in range(4)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        self.assertEqual(wrong, [0] * 4)


class Limits(TorchTest):
    def test_the_fraction_caps_memory_and_can_be_lifted(self) -> None:
        limit = torch.cuda.memory_reserved() + 512 * MIB
        fraction = limit / torch.cuda.mem_get_info()[1]
        self.addCleanup(torch.cuda.set_per_process_memory_fraction, 1.0)
        torch.cuda.set_per_process_memory_fraction(fraction)
        self.assertAlmostEqual(torch.cuda.get_per_process_memory_fraction(), fraction)
        failures = torch.cuda.memory_stats()["num_ooms"]
        held = byte_tensor(400 * MIB)
        with self.assertRaisesRegex(torch.OutOfMemoryError, "(?s)^CUDA out of memory.*advice"):
            byte_tensor(400 * MIB)
        self.assertEqual(torch.cuda.memory_stats()["num_ooms"], failures + 1)
        del held
        with torch.cuda.stream(torch.cuda.Stream()):
            held = byte_tensor(480 * MIB, 3)
            self.assert_all(held, 3)
        self.assertLessEqual(torch.cuda.memory_reserved(), limit)
        torch.cuda.set_per_process_memory_fraction(1.0)
        self.assert_all(byte_tensor(400 * MIB, 4), 4)

    def test_a_fraction_among_the_settings_holds_at_run_time(self) -> None:
        apply = torch._C._accelerator_setAllocatorSettings
        self.addCleanup(apply, "per_process_memory_fraction:1.0")
        apply("per_process_memory_fraction:0.01")
        self.assertRaises(torch.OutOfMemoryError, byte_tensor, torch.cuda.mem_get_info()[1] // 50)

    def test_a_tensor_that_grows_among_kept_ones_needs_little_more_than_is_live(self) -> None:
        cuda = torch.cuda
        cuda.empty_cache()
        cuda.reset_peak_memory_stats()
        features, results = byte_tensor(0), []
        for _ in range(1000):
            features = torch.cat([features, byte_tensor(2 * MIB + 4096)])
            results.append(byte_tensor(1_200_000))
        self.assertLess(cuda.max_memory_reserved(), 1.06 * cuda.max_memory_allocated())

    def test_impossible_sizes(self) -> None:
        seen = []
        torch._C._cuda_attach_out_of_memory_observer(lambda *report: seen.append(report[1]))
        for size in (1 << 42, 1 << 62):
            self.assertRaises(torch.OutOfMemoryError, byte_tensor, size)
        self.assertEqual(seen, [1 << 42, 1 << 62])
        self.assertEqual(byte_tensor(0).data_ptr(), 0)

    def test_raw_calls(self) -> None:
        pointer = torch.cuda.caching_allocator_alloc(1000, stream=torch.cuda.Stream())
        torch.cuda.caching_allocator_delete(pointer)
        with self.assertRaisesRegex(RuntimeError, "not the memory of a live"):
            torch.cuda.caching_allocator_delete(pointer)

    def test_the_cache_can_be_switched_off(self) -> None:
        cached = byte_tensor(MIB)
        self.addCleanup(torch.cuda.memory.caching_allocator_enable, True)
        torch.cuda.memory.caching_allocator_enable(False)
        before = torch.cuda.memory_allocated()
        uncached = byte_tensor(MIB, 5)
        torch.cuda.caching_allocator_delete(torch.cuda.caching_allocator_alloc(1000))
        del cached
        self.assertEqual(torch.cuda.memory_allocated(), before - MIB)
        torch.cuda.memory.caching_allocator_enable(True)
        self.assert_all(uncached, 5)

    def test_emptying_a_cache_with_nothing_to_free_does_not_wait(self) -> None:
        keep_busy()
        torch.cuda.empty_cache()
        self.assertFalse(torch.cuda.current_stream().query())


class Kernels(TorchTest):
    def test_the_fill_shows_uninitialized_tensors(self) -> None:
        with strata_alloc.fill():
            self.assertTrue(torch.empty(1000, device="cuda").isnan().all())
        with strata_alloc.fill(7):
            self.assert_all(byte_tensor(3 * MIB), 7)

    def test_tensors_are_aligned_whoever_else_uses_the_heap(self) -> None:
        foreign, tensors = ctypes.c_void_p(), []
        for size in (1, 200, 700, 700, MIB + 1, MIB + 1):
            check(library().strata_malloc_async(ctypes.byref(foreign), size, None))
            self.addCleanup(library().strata_free_async, foreign.value, None)
            tensors.append(byte_tensor(size))
        self.assertEqual({tensor.data_ptr() % 512 for tensor in tensors}, {0})

    def test_cudnn_benchmark(self) -> None:
        layer = torch.nn.Conv2d(16, 32, 3)
        images = torch.randn(8, 16, 64, 64)
        expected = layer(images)
        with torch.backends.cudnn.flags(enabled=True, benchmark=True, allow_tf32=False):
            found = layer.cuda()(images.cuda())
            found.sum().backward()
        torch.testing.assert_close(found.cpu(), expected, atol=1e-3, rtol=1e-3)
