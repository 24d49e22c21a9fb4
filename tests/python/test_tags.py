"""Tags, sleep and spill without a framework. Each case runs in a fresh process, with no GPU."""

import textwrap
import unittest

from cupy_support import run_installed
from sim_support import simulate

import strata_alloc

PRELUDE = """
import threading
from strata_alloc import sleep, stats, tag, tag_stats, wake

MIB = 1 << 20

def on_device(mib):
    pointer = ctypes.c_void_p()
    check(library().strata_malloc_async(ctypes.byref(pointer), mib * MIB, None))
    return pointer

def free(pointer):
    check(library().strata_free_async(pointer, None))

def tagged(name, mib):
    with tag(name):
        return on_device(mib)

def values_in(pointer, mib):
    check(library().strata_check(None))  # It waits for the device.
    return set(ctypes.string_at(pointer, mib * MIB))

def in_mib(field):
    return {name: getattr(each, field) // MIB for name, each in sorted(tag_stats().items())}
"""


def printed_by(code: str, **variables: str) -> list[str]:
    return simulate(PRELUDE, textwrap.dedent(code), **variables).splitlines()


class Tagging(unittest.TestCase):
    def test_the_innermost_tag_counts_and_an_exception_restores_the_outer(self) -> None:
        lines = printed_by("""
            def fail():
                with tag("inner"):
                    on_device(2)
                    with tag(None):
                        on_device(4)
                    on_device(8)
                    raise KeyError
            with tag("outer"):
                error_of(fail)
                on_device(16)
            on_device(32)
            print(in_mib("live_bytes"))
        """)
        self.assertEqual(lines, ["{'inner': 10, 'outer': 16}"])

    def test_a_decorated_function_may_call_itself(self) -> None:
        lines = printed_by("""
            @tag("gewichte_ä")
            def load(depth):
                return (load(depth - 1) if depth else []) + [on_device(2)]
            print(len(load(2)), bool(on_device(4)), in_mib("live_bytes") == {"gewichte_ä": 6})
        """)
        self.assertEqual(lines, ["3 True True"])

    def test_scopes_that_end_out_of_order_leave_no_tag_behind(self) -> None:
        lines = printed_by("""
            def task(name):
                with tag(name):
                    yield
            first, second = task("first"), task("second")
            next(first), next(second), next(first, None)
            on_device(2)
            next(second, None)
            on_device(4)
            print(in_mib("live_bytes"))
        """)
        self.assertEqual(lines, ["{'second': 2}"])

    def test_a_function_whose_body_runs_later_cannot_be_decorated(self) -> None:
        async def coroutine() -> None:
            pass

        def generator() -> object:
            yield

        for function in (coroutine, generator):
            self.assertRaisesRegex(
                TypeError, "would not be tagged", strata_alloc.tag("x"), function
            )

    def test_other_threads_and_pinned_memory_are_not_tagged(self) -> None:
        lines = printed_by("""
            with tag("mine"):
                thread = threading.Thread(target=lambda: (on_device(4), tagged("theirs", 8)))
                thread.start()
                thread.join()
                allocate(16 * MIB)
                on_device(2)
            print(in_mib("live_bytes"))
        """)
        self.assertEqual(lines, ["{'mine': 2, 'theirs': 8}"])

    def test_a_tag_that_allocates_nothing_neither_starts_strata_nor_is_listed(self) -> None:
        lines = printed_by("""
            with tag("unused"):
                print(error_of(strata_alloc.set_option, "tight_memory", True))
            print(tag_stats(), sleep(), wake())
        """)
        self.assertEqual(lines, ["None", "{} None None"])

    def test_errors_name_their_cause_and_leave_the_tag_as_it_was(self) -> None:
        cases = {
            "tag('').__enter__": "^Error: .*(empty|255)",
            "tag('x' * 256).__enter__": "^Error: .*255",
            "tag('a\\0b').__enter__": "^ValueError: .*null",
            "tag(print).__enter__": "^TypeError: A tag's name is a string",
            "sleep, 'mistyped'": "^Error: .*mistyped",
            "wake, 'mistyped'": "^Error: .*mistyped",
        }
        *errors, live = simulate(
            PRELUDE,
            "with tag('outer'):",
            *(f"    print(error_of({call}).splitlines()[0])" for call in cases),
            "    on_device(2)",
            "print(in_mib('live_bytes'))",
        ).splitlines()
        for line, pattern in zip(errors, cases.values(), strict=True):
            self.assertRegex(line, pattern)
        self.assertEqual(live, "{'outer': 2}")


class Sleeping(unittest.TestCase):
    def test_bytes_go_to_the_host_and_come_back(self) -> None:
        lines = printed_by("""
            block = tagged("weights", 8)
            ctypes.memset(block, 7, 8 * MIB)
            for call in (sleep, sleep, wake, wake):
                call("weights")
                now = tag_stats()["weights"]
                figures = now.live_bytes, now.sleeping_bytes, now.host_bytes, stats().sleeping_bytes
                print(now.resident_bytes > 0, *(each // MIB for each in figures))
            print(values_in(block, 8))
        """)
        self.assertEqual(lines, [*["False 8 8 8 8"] * 2, *["True 8 0 0 0"] * 2, "{7}"])

    def test_no_name_means_every_tag(self) -> None:
        lines = printed_by("""
            tagged("a", 2), tagged("b", 4)
            for call, *name in ([sleep, "a"], [sleep], [wake, "a"], [wake]):
                call(*name)
                print(*in_mib("sleeping_bytes").values())
        """)
        self.assertEqual(lines, ["2 0", "2 4", "0 4", "0 0"])

    def test_dropped_bytes_take_no_host_memory_and_come_back_with_the_fill(self) -> None:
        lines = printed_by("""
            block = tagged("cache", 4)
            ctypes.memset(block, 7, 4 * MIB)
            with strata_alloc.fill(9):
                sleep("cache", keep=False)
                print(in_mib("host_bytes"))
                wake("cache")
            print(values_in(block, 4))
        """)
        self.assertEqual(lines, ["{'cache': 0}", "{9}"])

    def test_a_kept_host_copy_is_written_again_and_released_by_a_plain_wake(self) -> None:
        lines = printed_by("""
            block = tagged("weights", 4)
            for value in (1, 2):
                ctypes.memset(block, value, 4 * MIB)
                sleep()
                wake(keep_host_copy=True)
                print(values_in(block, 4), in_mib("host_bytes"))
            wake("weights")
            print(in_mib("host_bytes"))
        """)
        self.assertEqual(lines, ["{1} {'weights': 4}", "{2} {'weights': 4}", "{'weights': 0}"])

    def test_a_sleeping_tag_frees_but_does_not_allocate(self) -> None:
        error, live = printed_by("""
            first, second = tagged("weights", 4), tagged("weights", 8)
            sleep()
            print(error_of(tagged, "weights", 2).splitlines()[0])
            free(first)
            print(in_mib("live_bytes"))
        """)
        self.assertRegex(error, "^Error: .*weights")
        self.assertEqual(live, "{'weights': 8}")

    def test_a_wake_that_does_not_fit_can_be_repeated(self) -> None:
        code = """
            block = tagged("weights", 40)
            ctypes.memset(block, 7, 40 * MIB)
            sleep()
            intruder = on_device(40)
            print(error_of(wake).replace("\\n", " "))
            print(in_mib("resident_bytes"))
            free(intruder)
            wake()
            print(values_in(block, 40))
        """
        error, *rest = printed_by(code, STRATA_GPU_MEMORY_LIMIT_MB="64")
        self.assertRegex(error, r"^OutOfMemoryError: .*\b40(\.0+)? MiB")
        self.assertEqual(rest, ["{'weights': 0}", "{7}"])

    def test_a_cupy_capture_that_has_not_allocated_is_refused_and_survives(self) -> None:
        output = run_installed("""
            with strata_alloc.tag("arrays"):
                array = cuda.alloc(MIB)
            with Stream() as stream:
                stream.begin_capture()
                print(error_of(strata_alloc.sleep), error_of(strata_alloc.wake), sep="\\n")
                stream.end_capture()
            print(strata_alloc.tag_stats()["arrays"].sleeping_bytes)
        """)
        self.assertRegex(output, "^Cannot sleep during a capture.*\nCannot wake during .*\n0\n$")


class Spilling(unittest.TestCase):
    def test_spilled_bytes_are_counted_apart_from_reserved_ones(self) -> None:
        code = """
            held, spilled = on_device(48), on_device(32)
            now = stats()
            free(spilled)
            strata_alloc.trim()
            print(now.spills, now.spilled_bytes // MIB, now.reserved_bytes // MIB)
            print(stats().spilled_bytes, stats().peak_spilled_bytes // MIB)
        """
        lines = printed_by(code, STRATA_GPU_MEMORY_LIMIT_MB="64", STRATA_SPILL_TO_HOST_MB="64")
        self.assertEqual(lines[-2:], ["1 16 64", "0 16"])

    def test_only_the_spilled_part_of_a_block_cannot_be_exported(self) -> None:
        code = """
            block, handle = on_device(12), ctypes.create_string_buffer(256)
            for size in map(ctypes.c_size_t, (8 * MIB, 8 * MIB + 1)):
                print(error_of(lambda: check(library().strata_export(block, size, handle))))
        """
        lines = printed_by(code, STRATA_GPU_MEMORY_LIMIT_MB="8", STRATA_SPILL_TO_HOST_MB="8")
        self.assertEqual(["Cannot export" in line for line in lines[-2:]], [False, True])
        self.assertIn("it has spilled to the host", lines[-1])

    def test_stats_can_be_made_without_the_figures_of_spill_and_sleep(self) -> None:
        stats = strata_alloc.Stats(1, 2, 3, 4, 5, 6, 7, 8, 9)
        self.assertEqual((stats.fences, stats.spilled_bytes, stats.sleeping_bytes), (9, 0, 0))
