"""CuPy's arrays and graphs that sleep and wake."""

import unittest

from support import MIB, framework

import strata_alloc
from strata_alloc import sleep, tag, tag_stats, wake

cupy = framework("cupy")


class CuPySleep(unittest.TestCase):
    def setUp(self) -> None:
        self.name = self.id()
        self.addCleanup(wake)
        with tag(self.name):
            self.array = cupy.arange(16 * MIB, dtype=cupy.int32)
        self.expected = self.array.get()

    def test_memory_goes_to_the_driver_and_the_same_bits_come_back(self) -> None:
        free = cupy.cuda.runtime.memGetInfo()[0]
        sleep(self.name)
        self.assertGreaterEqual(cupy.cuda.runtime.memGetInfo()[0] - free, 60 * MIB)
        with tag(self.name), self.assertRaisesRegex(RuntimeError, self.name):
            cupy.empty(1)
        wake(self.name)
        self.assertTrue((self.array.get() == self.expected).all())

    def test_an_array_may_be_freed_while_it_sleeps(self) -> None:
        sleep(self.name)
        del self.array
        self.assertEqual(tag_stats()[self.name].live_bytes, 0)

    def test_a_graph_and_its_temporaries_sleep_once_its_capture_has_ended(self) -> None:
        array = self.array
        cupy.add(array, array)  # Compiles the kernel.
        cupy.cuda.runtime.deviceSynchronize()
        with cupy.cuda.Stream(non_blocking=True) as stream, tag(self.name):
            stream.begin_capture()
            self.assertRaisesRegex(strata_alloc.Error, "capture", sleep, self.name)
            result = cupy.add(cupy.add(array, array), array)
            graph = stream.end_capture()
        self.assertGreaterEqual(tag_stats()[self.name].resident_bytes, 3 * array.nbytes)
        sleep(self.name)
        self.assertEqual(tag_stats()[self.name].resident_bytes, 0)
        wake(self.name)
        graph.launch(stream)
        stream.synchronize()
        self.assertTrue((result.get() == 3 * self.expected).all())
