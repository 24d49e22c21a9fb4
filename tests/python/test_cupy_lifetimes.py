"""How CuPy's blocks are made and freed, with no GPU."""

import textwrap
import unittest

from cupy_support import STAND_INS, run_installed, run_unmodified
from support import run_injected

# Shows each free that waits for the device.
SHOW_WAITS = """
real_free = library().strata_free
library().strata_free = lambda address: print("waited") or real_free(address)
"""


def show_waits(code: str) -> str:
    return run_installed(SHOW_WAITS + textwrap.dedent(code))


class Allocation(unittest.TestCase):
    def test_the_common_case_runs_none_of_the_packages_python(self) -> None:
        output = run_installed("""
            cuda.alloc(1)
            modules = set()
            sys.setprofile(lambda frame, *_: modules.add(frame.f_globals["__name__"]))
            for stream in (Stream.null, Stream.ptds, Stream()):
                with stream:
                    for size in (0, 100, 4 * MIB):
                        cuda.alloc(size)
            sys.setprofile(None)
            print([name for name in modules if "strata" in name], strata_alloc.stats().frees)
        """)
        self.assertEqual(output, "[] 7\n")

    def test_any_way_to_give_a_size(self) -> None:
        output = run_installed("""
            class Seven:
                __index__ = lambda self: 7
            for _ in range(2):  # The first request takes another path.
                blocks = [adapter.allocate(size=5), cuda.alloc(Seven()), cuda.alloc(0)]
                print([block.mem.size for block in blocks], blocks[2].ptr, live())
            for arguments in ([-1], [1 << 64], [1.5], [], [1, 2], [(1 << 64) - 1], [1 << 63]):
                print(type(error_of(cuda.alloc, *arguments)).__name__)
            print(pool().used_bytes())
        """)
        errors = ["ValueError"] * 2 + ["TypeError"] * 3 + ["OutOfMemoryError"] * 2
        self.assertEqual(output.splitlines(), ["[5, 7, 0] 0 12"] * 2 + errors + ["1024"])

    def test_the_allocator_can_be_sent_to_another_process(self) -> None:
        code = "import pickle; print(pickle.loads(pickle.dumps(adapter.allocate)) is cuda.alloc)"
        self.assertEqual(run_installed(code), "True\n")

    def test_garbage_is_collected_before_memory_runs_out(self) -> None:
        output = run_installed("""
            gc.disable()
            for _ in range(3):
                cycle = [cuda.alloc(600 * MIB)]
                cycle.append(cycle)
                del cycle
            print("advice" in str(error_of(cuda.alloc, 2048 * MIB).__cause__), pool().used_bytes())
        """)
        self.assertEqual(output, "True 0\n")

    def test_other_threads_run_while_a_request_waits(self) -> None:
        output = run_installed("""
            cuda.alloc(1)
            with Stream() as busy:
                block = cuda.alloc(700 * MIB)
                release = busy.hold()
                del block
            strata_alloc.set_option("sync_after_alloc", True)
            threading.Timer(0.1, release).start()
            print(cuda.alloc(700 * MIB).mem.size // MIB)
        """)
        self.assertEqual(output, "700\n")

    def test_each_device_has_its_own_blocks_and_limit(self) -> None:
        code = """
            pool().set_limit(MIB)
            cupy.set_device(1)
            blocks = [cuda.alloc(2 * MIB) for _ in range(2)]
            print(blocks[1].mem.device_id, live(1) // MIB, pool().used_bytes() // MIB)
            cupy.set_device(0)
            print(fits(2 * MIB), pool().used_bytes(), strata_alloc.get_option("use_virtual_memory"))
            blocks.clear()
            print(live(1))
        """
        self.assertEqual(run_installed(code, STRATA_TEST_DEVICES="2"), "1 4 4\nFalse 0 false\n0\n")

    def test_hooks_see_each_step_on_their_own_thread(self) -> None:
        output = run_installed("""
            class Hook:
                def __getattr__(self, event):
                    return lambda **told: print(event, told["mem_size"] <= 512, *sorted(told))
            cuda.memory_hook.get_memory_hooks()["test"] = Hook()
            cuda.alloc(100)
            on_a_thread(lambda: cuda.alloc(100))
            cuda.memory_hook.get_memory_hooks().clear()
            cuda.alloc(100)
        """)
        expected = [
            "malloc_preprocess True device_id mem_size size",
            "alloc_preprocess False device_id mem_size",
            "alloc_postprocess False device_id mem_ptr mem_size",
            "malloc_postprocess True device_id mem_ptr mem_size pmem_id size",
            "free_preprocess True device_id mem_ptr mem_size pmem_id",
            "free_postprocess True device_id mem_ptr mem_size pmem_id",
        ]
        self.assertEqual(output.splitlines(), expected)

    def test_a_pinned_shortage_is_the_error_that_uploads_survive(self) -> None:
        output = run_installed("""
            import pickle
            error = pickle.loads(pickle.dumps(error_of(cuda.alloc_pinned_memory, 1 << 50)))
            kinds = cuda.runtime.CUDARuntimeError, cuda.memory.OutOfMemoryError
            print([isinstance(error, kind) for kind in kinds], error.status)
        """)
        self.assertEqual(output, "[True, True] 2\n")


class Frees(unittest.TestCase):
    def test_a_block_keeps_its_stream_even_in_a_cycle(self) -> None:
        output = show_waits("""
            import weakref
            for _ in range(2):
                with Stream() as stream:
                    cycle = [stream, cuda.alloc(1)]
                cycle.append(cycle)
                watched = weakref.ref(stream, lambda _: print("gone after", live()))
                del stream, cycle
                gc.collect()
        """)
        self.assertEqual(output, "gone after 0\n" * 2)

    def test_a_later_thread_is_not_taken_for_the_one_that_allocated(self) -> None:
        output = show_waits("""
            blocks = []
            def keep():
                with Stream.ptds:
                    cuda.alloc(1)
                    print("freed")
                    blocks.append(cuda.alloc(1))
            on_a_thread(keep)
            on_a_thread(blocks.clear)
            print(live())
        """)
        self.assertEqual(output, "freed\nwaited\n0\n")

    def test_a_stream_from_elsewhere_is_named_only_while_it_is_current(self) -> None:
        output = show_waits("""
            for wrap in (lambda handle: cupy.ExternalStream(handle, 0), Stream.from_external):
                owner = Stream()
                with wrap(owner.ptr):
                    cuda.alloc(1)
                    block = cuda.alloc(1)
                print("destroyed")
                del owner, block
            print(live())
        """)
        self.assertEqual(output, "destroyed\nwaited\n" * 2 + "0\n")

    def test_nothing_waits_during_a_capture(self) -> None:
        output = show_waits("""
            owner = Stream()
            with cupy.ExternalStream(owner.ptr):
                block = cuda.alloc(1)
            with Stream() as stream:
                stream.begin_capture()
                del block
                pool().free_all_blocks()
                cupy.get_default_pinned_memory_pool().free_all_blocks()
                stream.end_capture()
            print("captured")
            cuda.alloc(1)
            print(live())
        """)
        self.assertEqual(output, "captured\nwaited\n0\n")

    def test_a_recorded_block_waits_for_both_streams(self) -> None:
        output = run_installed("""
            from types import SimpleNamespace
            for busy in range(2):
                streams = Stream(), Stream()
                with streams[0]:
                    array = SimpleNamespace(size=1, data=cuda.alloc(4 * MIB))
                address, release = array.data.ptr, streams[busy].hold()
                adapter.record_stream(array, streams[1])
                del array
                with streams[1 - busy]:
                    print(cuda.alloc(4 * MIB).ptr == address)
                release()
        """)
        self.assertEqual(output, "False\nFalse\n")

    def test_a_block_can_be_freed_ahead_of_its_object(self) -> None:
        output = run_installed("""
            memory = cuda.alloc(1).mem
            memory.free()
            memory.free()
            print(memory.ptr, live())
            del memory
            print(strata_alloc.stats().frees, pool().used_bytes())
        """)
        self.assertEqual(output, "0 0\n1 0\n")

    def test_a_free_does_not_disturb_an_exception(self) -> None:
        output = show_waits("""
            owner = Stream()
            def external_block():
                with cupy.ExternalStream(owner.ptr):
                    return cuda.alloc(1)
            print(repr(error_of(lambda: [cuda.alloc(1), external_block(), {}["key"]])), live())
        """)
        self.assertEqual(output, "waited\nKeyError('key') 0\n")

    def test_a_forked_child_and_an_exiting_process_call_no_driver(self) -> None:
        output = show_waits("""
            owner = Stream()
            with owner:
                blocks = [cuda.alloc(1), cuda.alloc_pinned_memory(1)]
            with cupy.ExternalStream(owner.ptr):
                blocks.append(cuda.alloc(1))
            del owner
            cupy.driver.standInForbidCallsInChildren()
            if os.fork() == 0:
                blocks.clear()
                os._exit(0)
            print(os.wait()[1])
        """)
        self.assertEqual(output, "0\n")

    def test_a_child_that_is_forked_before_the_first_array_frees_its_own(self) -> None:
        output = run_installed("""
            if os.fork() == 0:
                cuda.alloc(1), cuda.alloc_pinned_memory(1)
                os._exit(live() + live("pinned"))
            print(os.wait()[1])
        """)
        self.assertEqual(output, "0\n")

    def test_daemon_threads_may_be_allocating_at_exit(self) -> None:
        output = run_installed("""
            def churn(started):
                while True:
                    cuda.alloc(100)
                    started.set()
            for started in (threading.Event() for _ in range(4)):
                threading.Thread(target=churn, args=(started,), daemon=True).start()
                started.wait()
        """)
        self.assertEqual(output, "")


class Unmodified(unittest.TestCase):
    def test_cupy_keeps_its_pool_unless_a_flag_needs_each_array(self) -> None:
        code = "print('installed:', cuda.alloc is not None)"
        self.assertIn("installed: False", run_unmodified(code))
        for flag in ("--check", "--spill_to_host_mb=64"):
            self.assertIn("installed: True", run_unmodified(code, flag))
        self.assertIn("installed: False", run_unmodified(code, "--check", STRATA_CUPY_ARRAYS="0"))

    def test_each_array_is_filled_exportable_and_capped(self) -> None:
        code = """
            for _ in range(3):
                block = cuda.alloc(100)
                print(ctypes.string_at(block.ptr, 100) == b"x" * 100)
                ctypes.memset(block.ptr, 0, 100)
            cupy.call("cuIpcGetMemHandle", (ctypes.c_char * 64)(), ctypes.c_void_p(block.ptr))
            print(fits(65 * MIB), all(fits(16 * MIB) for _ in range(200)))
        """
        output = run_unmodified(code, "--alloc_fill_value=120", CUPY_GPU_MEMORY_LIMIT=str(64 << 20))
        self.assertEqual(output, "True\n" * 3 + "False True\n")

    def test_a_size_needs_more_than_32_bits(self) -> None:
        code = "block = cuda.alloc(4097 * MIB); print(live() // MIB)"
        output = run_unmodified(code, STRATA_CUPY_ARRAYS="1", STRATA_TEST_DEVICE_MB="8192")
        self.assertEqual(output, "4097\n")

    def test_freed_arrays_are_reused(self) -> None:
        code = """
            for _ in range(200):
                cuda.alloc(16 * MIB)
            print(strata_alloc.stats().peak_reserved_bytes // MIB)
        """
        self.assertLessEqual(int(run_unmodified(code, "--alloc_fill_value=0")), 64)

    def test_the_script_may_import_the_adapter_before_cupy(self) -> None:
        code = """
            import strata_alloc.cupy as adapter, cupy
            cupy.cuda.alloc(1)
            adapter.install()
            print(cupy.cuda.alloc is cupy.get_default_memory_pool().malloc is adapter.allocate)
        """
        output = run_injected(code, "--check", **STAND_INS)
        self.assertRegex(output, r"\ATrue\nstrata: no findings\..*\n\Z")
