"""CuPy on Strata."""

import gc
import threading
import unittest
from typing import Any

from support import MIB, ROOT, framework, run_python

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
        array = cupy.arange(1000, dtype=cupy.int64)
        self.assertEqual(strata_alloc.stats().live_bytes, self.live + 8000)
        self.assertEqual(cupy.get_default_memory_pool().total_bytes(), 0)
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

    def test_the_example(self) -> None:
        self.assertIn("uninitialized: nan", run_python(ROOT / "examples/cupy_allocator.py"))
