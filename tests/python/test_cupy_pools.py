"""CuPy's default pools and their cap, with no GPU."""

import unittest

from cupy_support import run_installed, run_unprepared

CAPPED = {"CUPY_GPU_MEMORY_LIMIT": str(64 << 20)}
# A user of the heap other than CuPy, as PyTorch is.
OTHER_USER = """
            def other_block(size):
                block = ctypes.c_void_p()
                check(library().strata_malloc_async(ctypes.byref(block), size, None))
                return block
"""


class Cap(unittest.TestCase):
    def test_it_holds_to_the_unit_and_names_itself(self) -> None:
        code = """
            kept = cuda.alloc(64 * MIB - 1000)
            print(fits(512), fits(513), error_of(cuda.alloc, MIB).__cause__)
        """
        self.assertRegex(run_installed(code, **CAPPED), "^True False .*CUPY_GPU_MEMORY_LIMIT")

    def test_it_can_be_set_and_lifted_at_any_time(self) -> None:
        output = run_installed("""
            kept = cuda.alloc(512)
            pool().set_limit(1024)
            print(pool().get_limit(), fits(512), fits(1024))
            pool().set_limit(0)
            print(fits(1024))
        """)
        self.assertEqual(output, "1024 True False\nTrue\n")

    def test_it_holds_without_install(self) -> None:
        code = """
            from strata_alloc.cupy import allocate
            print(type(error_of(allocate, 65 * MIB)).__name__)
        """
        self.assertEqual(run_unprepared(code, **CAPPED), "OutOfMemoryError\n")

    def test_an_earlier_reference_to_the_pool_sets_it_and_draws_one_warning(self) -> None:
        output = run_unprepared("""
            earlier = pool()
            import strata_alloc.cupy
            strata_alloc.cupy.install()
            strata_alloc.cupy.install()
            cuda.alloc(1)
            earlier.set_limit(MIB)
            print(fits(MIB), fits(MIB + 1))
        """)
        self.assertEqual(output.count("before Strata was installed"), 1)
        self.assertEqual(output.splitlines()[-1], "True False")

    def test_threads_cannot_pass_it_together(self) -> None:
        code = """
            kept = []
            def fill():
                while error_of(lambda: kept.append(cuda.alloc(MIB // 4))) is None:
                    pass
            threads = [threading.Thread(target=fill) for _ in range(4)]
            [thread.start() for thread in threads]
            [thread.join() for thread in threads]
            print(len(kept))
        """
        self.assertEqual(run_installed(code, **CAPPED), "256\n")

    def test_the_cache_stays_within_it(self) -> None:
        code = """
            streams = [Stream() for _ in range(6)]
            for stream in streams:
                with stream:
                    block = cuda.alloc(48 * MIB)
                    threading.Timer(0.05, stream.hold()).start()  # Nobody else can have it yet.
                    print(strata_alloc.stats().reserved_bytes <= 64 * MIB)
                    del block
        """
        self.assertEqual(run_installed(code, **CAPPED), "True\n" * 6)

    def test_the_cache_of_small_arrays_stays_within_it(self) -> None:
        code = """
            def peak_with(size):
                peak = 0
                for stream in [Stream() for _ in range(6)]:
                    with stream:
                        blocks = [cuda.alloc(size) for _ in range(48 * MIB // size)]
                        threading.Timer(0.3, stream.hold()).start()
                        peak = max(peak, strata_alloc.stats().reserved_bytes)
                        del blocks
                return peak
            print(max(peak_with(256 << 10), peak_with(300 << 10)) // MIB)
        """
        self.assertLessEqual(int(run_installed(code, **CAPPED)), 64)

    def test_a_lower_one_reaches_the_cache(self) -> None:
        output = run_installed("""
            pool().set_limit(1024 * MIB)
            cuda.alloc(1)
            with Stream() as busy:
                block = cuda.alloc(48 * MIB)
                threading.Timer(0.3, busy.hold()).start()
                del block
            pool().set_limit(64 * MIB)
            block = cuda.alloc(48 * MIB)
            print(strata_alloc.stats().reserved_bytes // MIB)
        """)
        self.assertLessEqual(int(output), 64)

    def test_it_neither_counts_nor_binds_the_heaps_other_users(self) -> None:
        code = """
            kept = cuda.alloc(32 * MIB)
            other_block(200 * MIB)
            print(fits(32 * MIB), fits(33 * MIB), pool().used_bytes() // MIB)
        """
        self.assertEqual(run_installed(OTHER_USER + code, **CAPPED), "True False 32\n")

    def test_it_does_not_lift_the_heaps_limit(self) -> None:
        code = """
            pool().set_limit(512 * MIB)
            print(fits(100 * MIB), fits(200 * MIB))
        """
        self.assertEqual(run_installed(code, STRATA_GPU_MEMORY_LIMIT_MB="128"), "True False\n")


class Figures(unittest.TestCase):
    def test_the_device_pool_counts_arrays_and_releases_the_cache(self) -> None:
        code = """
            def show():
                sizes = pool().used_bytes(), pool().free_bytes(), pool().total_bytes()
                print(*(size // MIB for size in sizes), pool().n_free_blocks())
            other_block(64 * MIB)
            kept, freed = cuda.alloc(64 * MIB), pool().malloc(128 * MIB)
            del freed
            show()
            pool().free_all_blocks()
            show()
        """
        self.assertEqual(run_installed(OTHER_USER + code), "64 128 192 1\n64 0 64 0\n")

    def test_the_pinned_pool_releases_only_its_own_cache(self) -> None:
        output = run_installed("""
            pinned = cupy.get_default_pinned_memory_pool()
            cuda.alloc(64 * MIB), pinned.malloc(8 * MIB)
            print(pinned.n_free_blocks())
            pinned.free_all_blocks()
            print(pinned.n_free_blocks(), strata_alloc.stats("pinned").reserved_bytes)
            print(pool().total_bytes() // MIB)
        """)
        self.assertEqual(output, "1\n0 0\n64\n")
