"""On a GPU, programs that know nothing of Strata give the same results under `strata run`.

STRATA_TEST_BUILD_DIR names the build folder.
"""

import os
import re
import subprocess
import sys
import unittest
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from difflib import unified_diff
from importlib.util import find_spec
from pathlib import Path

BUILD = Path(os.environ.get("STRATA_TEST_BUILD_DIR", "build")).resolve()
PROGRAMS = BUILD / "tests/preload/gpu"
FILL = "--alloc_fill_value=255"
# Two of the contracts are given up by the flags that say so.
ALWAYS = ("new_data_survives", "errors", "layouts", "captures", "forks", "reset", "frees_at_exit")
KINDS = ("device", "ordered", "managed", "pinned")
AT_ONCE = 8  # Each process has a context of its own, and up to 2 GiB besides.

Command = Sequence[str | Path]


def run(command: Command) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, capture_output=True, text=True, timeout=240, check=False)


def run_all(commands: Mapping[str, Command]) -> dict[str, subprocess.CompletedProcess[str]]:
    with ThreadPoolExecutor(AT_ONCE) as pool:
        return dict(zip(commands, pool.map(run, commands.values()), strict=True))


def differences(plain: str, found: str) -> str:
    lines = unified_diff(plain.splitlines(), found.splitlines(), "CUDA", "Strata", n=0, lineterm="")
    return "\n".join(line for line in lines if not line.startswith("@@"))


def checks_of(program: str) -> list[str]:
    return subprocess.check_output([PROGRAMS / program], text=True).split()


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

    def test_ipc_from_virtual_memory(self) -> None:
        flags = ["--malloc_uses_virtual_memory", "--guard_pages=1"]
        self.compare([PROGRAMS / "contracts", "ipc"], flags)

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


@unittest.skipUnless(Path("/dev/nvidiactl").exists(), "there is no GPU")
class Contracts(unittest.TestCase):
    def compare_checks(
        self,
        program: str,
        *,
        clean: Sequence[str] = (),
        linked: Sequence[str] = (),
        beyond_cuda: Sequence[str] = (),
        only: Sequence[str] = (),
    ) -> None:
        """Runs each check in a process of its own, plain and injected.

        The `clean` ones then share a process under --check and the fill, and the `linked` ones
        another. Plain CUDA does not promise those `beyond_cuda`, so they need only pass.
        """
        checks = only or checks_of(program)
        path = PROGRAMS / program
        trials = {f"injected {name}": (injected("", [path, name]), [name]) for name in checks}
        if clean:
            flags = f"--check --nocheck_leaks {FILL}"
            trials["checked"] = (injected(flags, [path, *clean]), list(clean))
        if linked:
            trials["linked"] = ([PROGRAMS / f"{program}_linked", *linked], list(linked))
        references: dict[str, Command] = {
            name: [path, name] for name in checks if name not in beyond_cuda
        }
        results = run_all(references | {title: trial[0] for title, trial in trials.items()})

        for title, (_, names) in trials.items():
            with self.subTest(title):
                plain = {name: results[name] for name in names if name in references}
                for name, result in plain.items():
                    self.assertEqual(
                        result.returncode, 0, f"{name} without Strata: {result.stderr}"
                    )
                expected = (plain[n].stdout if n in plain else f"{n} passed\n" for n in names)
                result = results[title]
                self.assertEqual(result.returncode, 0, result.stdout[-300:] + result.stderr)
                if different := differences("".join(expected), result.stdout):
                    self.fail(different)
                self.assertNotIn("strata: warning", result.stderr)

    def test_blocks(self) -> None:
        # With so few addresses, cudaMallocAsync is left to the driver, which fails.
        checks = [name for name in checks_of("blocks") if name != "little_address_space_will_do"]
        others = [name for name in checks if "range" not in name]
        self.compare_checks("blocks", clean=others, linked=others, only=checks)

    def test_blocks_of_a_linked_program(self) -> None:
        program = PROGRAMS / "blocks_linked"
        ranges = ["ordered_ranges_cover_their_blocks"]
        commands: dict[str, Command] = {
            "address space": [program, "little_address_space_will_do"],
            "ranges": ["env", "STRATA_USE_VIRTUAL_MEMORY=false", program, *ranges],
        }
        for title, result in run_all(commands).items():
            with self.subTest(title):
                self.assertEqual(result.returncode, 0, result.stderr)

    def test_pools(self) -> None:
        ordering = [
            "a_free_on_another_stream_follows_that_stream",
            "a_free_from_another_thread_follows_its_stream",
            "a_new_stream_inherits_nothing_with_a_handle",
            "threads_have_their_own_default_streams",
            "blocks_outlive_their_streams",
            "other_streams_allocate_during_a_capture",
        ]
        self.compare_checks("pools", clean=ordering, linked=ordering)

    def test_managed_memory(self) -> None:
        linked = [name for name in checks_of("managed") if not name.startswith("bad_")]
        # The driver packs small blocks into a page, whose advice they share, in quarantine too.
        small = ["a_small_block_has_no_earlier_advice"]
        clean = [name for name in linked if name not in small]
        self.compare_checks("managed", clean=clean, linked=linked, beyond_cuda=small)

    def test_pinned_memory(self) -> None:
        checks = checks_of("pinned")
        self.compare_checks("pinned", clean=["large_copies_are_asynchronous"], linked=checks)

    def test_copies(self) -> None:
        clean = [f"inside:{kind}" for kind in KINDS] + ["queued_before_the_free"]
        self.compare_checks("copies", clean=clean)

    def test_per_thread_default_streams(self) -> None:
        self.compare_checks("copies_per_thread", only=["overrun:device", "freed:device"])
        pools = ["a_pointer_names_its_pool", "captures_get_allocation_nodes"]
        self.compare_checks("pools_per_thread", only=pools)

    def test_the_flags_decide_what_is_pooled(self) -> None:
        command: Command = [PROGRAMS / "bugs", "none:ordered", "none:managed"]
        off = "--leave_async_to_driver --leave_managed_to_driver"
        results = run_all(
            {"1 pooled, 0 left": injected("", command), "0 pooled, 1 left": injected(off, command)}
        )
        for counts, result in results.items():
            self.assertIn(f"cudaMallocAsync: {counts}", result.stderr)
            self.assertIn(f"cudaMallocManaged: {counts}", result.stderr)

    def test_a_fill_of_zero_brings_back_the_zeros(self) -> None:
        command: Command = [PROGRAMS / "bugs", *(f"relies_on_zeros:{kind}" for kind in KINDS)]
        result = run(injected("--alloc_fill_value=0", command))
        self.assertEqual(result.returncode, 0, result.stdout + result.stderr)

    def test_check_finds_each_bug_in_each_kind_of_memory(self) -> None:
        writes = {
            "overflow": "buffer overflow",
            "underflow": "buffer underflow",
            "late_write": "use after free",
        }
        findings = {"none": "", "long_memset": "", "late_memset": ""} | writes
        commands: dict[str, Command] = {}
        for bug in findings:
            checks = [f"{bug}:{kind}" for kind in KINDS]
            commands[bug] = injected("--check", [PROGRAMS / "bugs", *checks])
            if bug in writes:
                # A linked program's managed blocks have no red zone in front.
                checks = [check for check in checks if check != "underflow:managed"]
                linked = PROGRAMS / "bugs_linked"
                commands[f"{bug} linked"] = ["env", "STRATA_CHECK=1", linked, *checks]
        for title, result in run_all(commands).items():
            with self.subTest(title):
                bug = title.split()[0]
                kinds = sum(str(word).startswith(f"{bug}:") for word in commands[title])
                self.assertEqual(result.stdout.count(" passed\n"), kinds, result.stderr)
                found = result.stderr.count(f"strata: warning: {findings[bug]}")
                self.assertEqual(found, 0 if bug == "none" else kinds, result.stderr)


if __name__ == "__main__":
    unittest.main()
