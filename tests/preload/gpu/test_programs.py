"""On a GPU, programs that know nothing of Strata give the same results under `strata run`.

STRATA_TEST_BUILD_DIR names the build folder.
"""

import os
import re
import subprocess
import sys
import unittest
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path

BUILD = Path(os.environ.get("STRATA_TEST_BUILD_DIR", "build")).resolve()
PROGRAMS = BUILD / "tests/preload/gpu"
FILL = "--alloc_fill_value=255"
# Two of the contracts are given up by the flags that say so.
ALWAYS = ("new_data_survives", "errors", "layouts", "captures", "forks", "reset", "frees_at_exit")

Command = Sequence[str | Path]


def run(command: Command) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, capture_output=True, text=True, timeout=240, check=False)


def injected(flags: str, command: Command) -> Command:
    return [BUILD / "strata", "run", "--stats", *flags.split(), "--", *command]


@unittest.skipUnless(Path("/dev/nvidiactl").exists(), "there is no GPU")
class SameResults(unittest.TestCase):
    def compare(self, command: Command, variants: Sequence[str] = ("", FILL)) -> None:
        with ThreadPoolExecutor() as pool:
            plain, *others = pool.map(run, [command, *(injected(v, command) for v in variants)])
        self.assertEqual(plain.returncode, 0, f"without Strata:\n{plain.stdout}{plain.stderr}")
        self.assertNotEqual(plain.stdout, "")
        for flags, result in zip(variants, others, strict=True):
            with self.subTest(flags=flags):
                self.assertEqual(result.returncode, 0, result.stdout + result.stderr)
                self.assertEqual(result.stdout, plain.stdout)
                self.assertNotIn("strata: warning", result.stderr)
                pooled = re.search(r"strata: device: (\d+) pooled", result.stderr)
                self.assertTrue(pooled and int(pooled[1]) > 0, result.stderr)

    def compare_framework(self, name: str) -> None:
        if find_spec(name) is None:
            self.skipTest(f"{name} is not installed")
        self.compare([sys.executable, Path(__file__).with_name("framework_digests.py"), name])

    def test_static_runtime(self) -> None:
        for checks in (["frees_wait"], ["allocations_do_not_wait"], ["ipc"], ALWAYS):
            with self.subTest(checks=checks):
                self.compare([PROGRAMS / "contracts", *checks])

    def test_shared_runtime_with_per_thread_streams(self) -> None:
        self.compare([PROGRAMS / "contracts_shared", "frees_wait", *ALWAYS], [""])

    def test_flags_that_give_up_a_contract(self) -> None:
        flags = ["--defer_free", "--malloc_uses_virtual_memory"]
        self.compare([PROGRAMS / "contracts", *ALWAYS], flags)

    def test_fill_covers_every_kind_of_memory(self) -> None:
        result = run(injected("--alloc_fill_value=77", [PROGRAMS / "contracts", "show_new_memory"]))
        self.assertEqual(result.stdout, "77 77 77 77 show_new_memory passed\n", result.stderr)

    def test_whole_device(self) -> None:
        for check in ("cache_gives_way", "survivors_pin_little"):
            result = run(injected("", [PROGRAMS / "contracts", check]))
            self.assertEqual(result.returncode, 0, result.stderr)

    def test_thrust_and_cub(self) -> None:
        self.compare([PROGRAMS / "algorithms"], ["", FILL, "--defer_free"])

    def test_libraries(self) -> None:
        self.compare([PROGRAMS / "libraries"])

    def test_torch(self) -> None:
        self.compare_framework("torch")

    def test_cupy(self) -> None:
        self.compare_framework("cupy")

    def test_jax(self) -> None:
        self.compare_framework("jax")

    def test_numba(self) -> None:
        self.compare_framework("numba")


if __name__ == "__main__":
    unittest.main()
