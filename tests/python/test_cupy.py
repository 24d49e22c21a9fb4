"""CuPy on Strata."""

import gc
import io
import threading
import unittest
from typing import Any

from support import MIB, ROOT, framework, run_code, run_injected, run_python

import strata_alloc

cupy = framework("cupy")

SPIN = """extern "C" __global__ void spin() {
  for (long long start = clock64(); clock64() - start < 600000000;) {}
}"""


def keep_busy() -> None:
    cupy.RawKernel(SPIN, "spin")((1,), (1,), ())


def byte_array(size: int, value: int) -> Any:
    array = cupy.empty(size, cupy.uint8)
    array.data.memset_async(value, size, cupy.cuda.get_current_stream())
    return array


def values_of(array: Any) -> set[int]:
    return set(array.get().tobytes())


class CuPy(unittest.TestCase):
    def setUp(self) -> None:
        gc.collect()
        self.live = strata_alloc.stats().live_bytes

    def test_arrays_are_strata_blocks(self) -> None:
        used = cupy.get_default_memory_pool().used_bytes()
        array = cupy.arange(1000, dtype=cupy.int64)
        self.assertEqual(strata_alloc.stats().live_bytes, self.live + 8000)
        self.assertEqual(cupy.get_default_memory_pool().used_bytes(), used + 8192)
        self.assertEqual(cupy.sort(-array)[0].item(), -999)
        self.assertEqual(cupy.empty(0).data.ptr, 0)
        del array
        self.assertEqual(strata_alloc.stats().live_bytes, self.live)

    def test_a_free_follows_the_arrays_own_stream(self) -> None:
        first, second = (cupy.cuda.Stream(non_blocking=True) for _ in range(2))
        with first:
            array = cupy.empty(4 * MIB, cupy.uint8)
            keep_busy()
            array.data.memset_async(1, array.size, first)
        del first  # The array keeps it alive.
        with second:
            del array
            successor = byte_array(4 * MIB, 2)
        cupy.cuda.runtime.deviceSynchronize()
        self.assertEqual(values_of(successor), {2})

    def test_record_stream(self) -> None:
        source, copy = byte_array(4 * MIB, 1), byte_array(4 * MIB, 0)
        cupy.cuda.runtime.deviceSynchronize()
        with cupy.cuda.Stream(non_blocking=True) as side:
            keep_busy()
            copy.data.copy_from_device_async(source.data, source.size, side)
        strata_alloc.cupy.record_stream(source, side)
        del source
        byte_array(4 * MIB, 2)
        side.synchronize()
        self.assertEqual(values_of(copy), {1})

    def test_recorded_memory_comes_back(self) -> None:
        side = cupy.cuda.Stream(non_blocking=True)
        strata_alloc.trim()
        before = strata_alloc.stats().reserved_bytes
        for _ in range(50):
            strata_alloc.cupy.record_stream(cupy.empty(32 * MIB, cupy.uint8), side)
            cupy.cuda.runtime.deviceSynchronize()
        self.assertLessEqual(strata_alloc.stats().reserved_bytes - before, 128 * MIB)

    def test_streams_that_cannot_be_named_later(self) -> None:
        arrays = []

        def allocate_on(stream: Any) -> None:
            with stream:
                arrays.append(cupy.empty(4 * MIB, cupy.uint8))
                keep_busy()
                arrays[-1].data.memset_async(1, 4 * MIB, stream)

        thread = threading.Thread(target=allocate_on, args=(cupy.cuda.Stream.ptds,))
        thread.start()
        thread.join()
        handle = cupy.cuda.runtime.streamCreateWithFlags(1)
        allocate_on(cupy.cuda.ExternalStream(handle))
        cupy.cuda.runtime.streamDestroy(handle)
        self.assertEqual(len(arrays), 2)
        arrays.clear()
        with cupy.cuda.Stream(non_blocking=True):
            successors = [byte_array(4 * MIB, 2) for _ in range(2)]
        cupy.cuda.runtime.deviceSynchronize()
        self.assertEqual([values_of(array) for array in successors], [{2}, {2}])

    def test_pinned_memory_waits_for_the_current_stream(self) -> None:
        import cupyx

        copy = byte_array(MIB, 0)
        cupy.cuda.runtime.deviceSynchronize()
        before = strata_alloc.stats("pinned").allocations
        with cupy.cuda.Stream(non_blocking=True) as stream:
            staging = cupyx.empty_pinned(MIB, cupy.uint8)
            staging[:] = 1
            keep_busy()
            copy.data.copy_from_host_async(staging.ctypes.data, MIB, stream)
            del staging
            cupyx.empty_pinned(MIB, cupy.uint8)[:] = 2
        self.assertEqual(strata_alloc.stats("pinned").allocations, before + 2)
        stream.synchronize()
        self.assertEqual(values_of(copy), {1})

    def test_a_graph_keeps_its_temporaries(self) -> None:
        source = byte_array(8 * MIB, 3)
        result = source + source + source  # Compiles the kernel.
        cupy.cuda.runtime.deviceSynchronize()
        with cupy.cuda.Stream(non_blocking=True) as stream:
            stream.begin_capture()
            result = source + source + source
            graph = stream.end_capture()
            canaries = [byte_array(8 * MIB, 1) for _ in range(4)]
            graph.launch(stream)
        stream.synchronize()
        self.assertEqual([values_of(array) for array in (result, *canaries)], [{9}] + [{1}] * 4)

    def test_arrays_are_aligned_for_textures(self) -> None:
        arrays = [cupy.empty(size, cupy.uint8) for size in (1, 200, 700, 700, MIB + 1, MIB + 1)]
        self.assertEqual({array.data.ptr % 512 for array in arrays}, {0})

    def test_a_free_that_must_wait_does_not_spoil_a_capture(self) -> None:
        owner = cupy.cuda.Stream(non_blocking=True)
        with cupy.cuda.ExternalStream(owner.ptr):
            array = cupy.empty(MIB, cupy.uint8)
        with cupy.cuda.Stream(non_blocking=True) as stream:
            stream.begin_capture()
            del array
            stream.end_capture()
        cupy.empty(1)
        self.assertEqual(strata_alloc.stats().live_bytes, self.live)

    def test_out_of_memory_is_cupys_error(self) -> None:
        with self.assertRaises(cupy.cuda.memory.OutOfMemoryError) as caught:
            cupy.empty(1 << 42, cupy.uint8)
        self.assertIn("advice", str(caught.exception.__cause__))

    def test_this_release_has_the_layout_that_makes_allocation_cheap(self) -> None:
        from strata_alloc._cupy import device

        self.assertTrue(device.knows_layout)
        pointer = cupy.empty(100, cupy.uint8).data
        self.assertIs(type(pointer), cupy.cuda.MemoryPointer)
        self.assertEqual((pointer.ptr, pointer.mem.size), (pointer.mem.ptr, 100))
        self.assertEqual(pointer.device, cupy.cuda.Device())

    def test_the_default_pool_caps_and_releases(self) -> None:
        pool = cupy.get_default_memory_pool()
        self.addCleanup(pool.set_limit, 0)
        pool.set_limit(pool.used_bytes() + 256 * MIB)
        array = cupy.empty(256 * MIB, cupy.uint8)
        self.assertRaisesRegex(cupy.cuda.memory.OutOfMemoryError, "limit set to", cupy.empty, 1)
        before = pool.total_bytes()
        del array
        pool.free_all_blocks()
        self.assertLessEqual(pool.total_bytes(), before - 192 * MIB)

    def test_the_variable_caps_in_bytes_and_percent(self) -> None:
        code = """
            import cupy
            {install}
            limit = cupy.get_default_memory_pool().get_limit()
            kept = cupy.empty(limit // 2, "u1")
            try:
                cupy.empty(limit * 3 // 4, "u1")
            except cupy.cuda.memory.OutOfMemoryError:
                print("capped at", limit)
        """
        installed = code.format(install="import strata_alloc; strata_alloc.cupy.install()")
        percent = int(0.01 * cupy.cuda.Device().mem_info[1])
        output = run_code(installed, CUPY_GPU_MEMORY_LIMIT="1%")
        self.assertEqual(output, f"capped at {percent}\n")
        output = run_injected(code.format(install=""), "--check", CUPY_GPU_MEMORY_LIMIT=str(MIB))
        self.assertIn(f"capped at {MIB}\n", output)

    def test_cupys_profiler_sees_arrays(self) -> None:
        from cupy.cuda import memory_hooks

        with memory_hooks.LineProfileHook() as hook:
            cupy.empty(1000, cupy.uint8)
        hook.print_report(file=(report := io.StringIO()))
        self.assertIn("_root (1.00KB", report.getvalue())

    def test_an_upload_goes_on_when_pinned_memory_is_short(self) -> None:
        code = """
            import cupy, numpy, strata_alloc
            strata_alloc.cupy.install()
            print("copied:", cupy.asarray(numpy.ones(256 << 20, "u1")).get().all())
        """
        output = run_code(code, STRATA_FRACTION_OF_CUDA_PINNED_MEMORY_TO_USE="0.00001")
        self.assertIn("Using synchronous transfer", output)
        self.assertIn("copied: True", output)

    def test_an_unmodified_script_gets_the_fill_in_reused_and_exportable_arrays(self) -> None:
        code = """
            import cupy
            arrays = [cupy.zeros(4, "u1") for _ in range(2)]
            cupy.cuda.runtime.ipcGetMemHandle(arrays.pop().data.ptr)
            print(cupy.empty(4, "u1").get())
        """
        self.assertIn("[7 7 7 7]", run_injected(code, "--alloc_fill_value=7"))

    def test_the_example(self) -> None:
        self.assertIn("uninitialized: nan", run_python(ROOT / "examples/cupy_allocator.py"))
