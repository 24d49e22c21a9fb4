"""On a GPU, a fault's finding names its launch, and a hunt's run lists the poison's reader.

STRATA_TEST_BUILD_DIR names the build folder.
"""

import sys
import tempfile
import unittest
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path

from test_programs import PROGRAMS, Command, injected, run, run_all

FAULTS = Path(__file__).with_name("faults.cu")
SCRIPT = Path(__file__).with_name("torch_launches.py")
CHECK = "--check --nocheck_leaks"
ROW_BYTES = 256
BLOCK_BYTES = 1664 * ROW_BYTES
UNWRITTEN = [str(1024 * ROW_BYTES), str(BLOCK_BYTES - 1)]

needs_gpu = unittest.skipUnless(Path("/dev/nvidiactl").exists(), "there is no GPU")
needs_torch = unittest.skipUnless(find_spec("torch"), "torch is not installed")


def marked_line(source: Path, mark: str) -> str:
    """As in "faults.cu:12", for the line that ends with `mark` in a comment."""
    lines = source.read_text().splitlines()
    ends = (f"// {mark}", f"# {mark}")
    return f"{source.name}:{next(n for n, line in enumerate(lines, 1) if line.endswith(ends))}"


def run_for_hunt(case: str, variable: str) -> tuple[str, list[list[str]]]:
    """What the case prints, and the fields of each launch that it lists."""
    with tempfile.TemporaryDirectory() as folder:
        flags = (
            f"--alloc_fill_baseline=0 --alloc_fill_value=255 --report_dir={folder}"
            f" --alloc_fill_min_bytes={BLOCK_BYTES} --alloc_fill_max_bytes={BLOCK_BYTES}"
        )
        result = run(["env", variable, *injected(flags, [sys.executable, SCRIPT, case])])
        listed = "".join(file.read_text() for file in Path(folder).rglob("*.launches"))
    return result.stdout.strip() or result.stderr, [line.split() for line in listed.splitlines()]


@needs_gpu
class Faults(unittest.TestCase):
    def expect(self, cases: dict[str, tuple[Command, list[str]]]) -> None:
        for title, result in run_all({title: case[0] for title, case in cases.items()}).items():
            with self.subTest(title):
                self.assertNotEqual(result.returncode, 0, result.stderr)
                for words in cases[title][1]:
                    self.assertIn(words, result.stderr)

    def test_the_launch_is_named_however_the_program_goes_on(self) -> None:
        words = ["illegal address: ", "in kernel scatter", marked_line(FAULTS, "wild")]
        endings = ("return", "free", "reset", "release", "sync", "copy", "poll")
        wild: Command = [PROGRAMS / "faults", "wild"]
        cases = {ending: (injected(CHECK, [*wild, ending]), words) for ending in endings}
        cases["blocking"] = (["env", "CUDA_LAUNCH_BLOCKING=1", *cases["return"][0]], words)
        self.expect(cases)

    def test_each_fault_has_its_kind(self) -> None:
        faults = {
            "overrun": ("--guard_pages=1", "illegal address", "kernel scatter"),
            "misaligned": (CHECK, "misaligned address", "kernel misalign"),
            "assert": (CHECK, "device assert", "kernel insist"),
            "trap": (CHECK, "kernel fault", "kernel trap"),
            "graph": (CHECK, "illegal address", "an unnamed kernel"),
        }
        self.expect(
            {
                fault: (
                    injected(flags, [PROGRAMS / "faults", fault, "free"]),
                    [f"{kind}: ", f"in {kernel}", marked_line(FAULTS, fault)],
                )
                for fault, (flags, kind, kernel) in faults.items()
            }
        )

    def expect_no_fault(self, case: str) -> None:
        result = run(injected("--check", [PROGRAMS / "faults", case, "free"]))
        self.assertEqual((result.returncode, result.stdout), (0, "cudaSuccess\n"), result.stderr)

    def test_a_capture_survives_a_launch_beside_it(self) -> None:
        self.expect_no_fault("none")

    def test_a_release_returns_while_a_kernel_waits_for_the_host(self) -> None:
        self.expect_no_fault("waits")

    @needs_torch
    def test_torch_has_its_python_line(self) -> None:
        self.expect(
            {
                case: (
                    injected(CHECK, [sys.executable, SCRIPT, case]),
                    [f"{kind}: ", "elementwise_kernel", marked_line(SCRIPT, case)],
                )
                for case, kind in (("wild", "illegal address"), ("index", "device assert"))
            }
        )


@needs_gpu
@needs_torch
class Readers(unittest.TestCase):
    def test_the_reader_is_listed_and_healing_singles_it_out(self) -> None:
        # The first launch is the one that writes some of the rows.
        variables = ("LIST_LAUNCHES=1", "HEAL_BEFORE=2", "HEAL_AFTER=2")
        with ThreadPoolExecutor(6) as pool:
            runs = {
                case: [pool.submit(run_for_hunt, case, f"STRATA_HUNT_{v}") for v in variables]
                for case in ("product", "attention")
            }
        for case, futures in runs.items():
            with self.subTest(case):
                (printed, launches), before, after = (future.result() for future in futures)
                self.assertEqual([printed, before[0], after[0]], ["poisoned", "finite", "poisoned"])
                self.assertEqual(launches[1][:4], ["2", "kernel", *UNWRITTEN])
                self.assertRegex(launches[1][4], r"^elf::0x0:\w", "it has no name")
                self.assertIn(marked_line(SCRIPT, case), launches[1][4])


if __name__ == "__main__":
    unittest.main()
