"""scripts/bench.sh from end to end, on the simulated device."""

import json
import os
import subprocess
import tempfile
import unittest
from pathlib import Path
from typing import Any
from unittest import mock

SCRIPT = Path(__file__).resolve().parents[2] / "scripts/bench.sh"
BUILD_DIR = os.environ.get("BENCH_BUILD_DIR", "")
MIB = 2**20
KINDS = ("serving", "joins", "kept_results", "phases", "accumulate")
COLD_CASES = ("cold/{}/strata", "cold/{}/strata_raw", "cold_malloc/{}/strata_malloc")

# Its peak is 1,000 MiB. One block is freed on another stream, and one is never freed.
TRACE = f"""Thread,Time,Action,Pointer,Size,Stream
1,0,allocate,0x100,{600 * MIB},0x10
1,0,allocate,0x200,{400 * MIB},0x20
1,0,free,0x100,{600 * MIB},0x20
1,0,allocate,0x300,{100 * MIB},0x20
1,0,free,0x300,{100 * MIB},0x20
"""


@unittest.skipUnless(BUILD_DIR, "BENCH_BUILD_DIR names no build")
class SimulatedRunTest(unittest.TestCase):
    """No test here depends on how long anything takes."""

    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def bench(self, *words: str | Path) -> subprocess.CompletedProcess[str]:
        """With samples as short as they can usefully be."""
        fixed = ["--sim", "--no-build", "--sample-seconds=0.002", "--build-dir", BUILD_DIR]
        fixed.append("--cold-seconds=3600")  # So that a busy machine stops no replay.
        command = [SCRIPT, *fixed, "--out", self.folder, *words]
        return subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)

    def cases(self, *words: str | Path) -> dict[str, Any]:
        """The saved cases of a run that has to succeed."""
        process = self.bench(*words)
        self.assertEqual(process.returncode, 0, process.stdout + process.stderr)
        self.assertIn("simulated device", process.stdout)
        saved = json.loads((self.folder / "bench.json").read_text(encoding="utf-8"))
        return dict(saved["suites"]["allocators"]["data"])

    def test_a_trace_is_measured_alone(self) -> None:
        trace = self.folder / "my run.csv"
        trace.write_text(TRACE, encoding="utf-8")
        cases = self.cases(trace)
        self.assertEqual({name.split("/")[1] for name in cases}, {"my run"})
        figures = cases["trace/my run/strata"]["figures"]
        self.assertEqual(figures["live_bytes"], 1000 * MIB)
        self.assertGreaterEqual(figures["reserved_bytes"], 1000 * MIB)
        self.assertEqual(figures["device_bytes"], figures["reserved_bytes"])
        self.assertEqual(cases["limit103/my run/strata"]["figures"]["limit_bytes"], 1030 * MIB)
        for case in COLD_CASES:
            figures = cases[case.format("my run")]["figures"]
            self.assertEqual((figures["calls"], figures["live_bytes"]), (5, 1000 * MIB))

    def test_every_kind_is_replayed_cold(self) -> None:
        cases = self.cases("--filter", f"^cold.*/({'|'.join(KINDS)})/", "--scale=1", "--length=.01")
        self.assertEqual(set(cases), {case.format(kind) for case in COLD_CASES for kind in KINDS})
        for name, case in cases.items():
            with self.subTest(name):
                figures = case["figures"]
                self.assertEqual((figures["played"], figures["cut_short"]), (1, 0))
                self.assertLessEqual(figures["p999_ns"], figures["slowest_ns"])
                self.assertLess(figures["slowest_ns"], figures["ns"])
                self.assertGreaterEqual(figures["reserved_bytes"], figures["device_bytes"])
                self.assertGreaterEqual(figures["device_bytes"], figures["live_bytes"])
        page = (self.folder / "bench.md").read_text(encoding="utf-8")
        self.assertEqual(page.count("| kept_results |"), 8)

    def test_seed_scale_and_length_reach_the_generator(self) -> None:
        def figures(kind: str, *flags: str) -> dict[str, float]:
            name = f"cold/{kind}/strata"
            return dict(
                self.cases("--filter", f"^{name}/", "--length=.01", *flags)[name]["figures"]
            )

        accumulate = figures("accumulate", "--scale=2")
        self.assertEqual(accumulate["calls"], 1 + 3 * 20)
        self.assertAlmostEqual(accumulate["live_bytes"] / MIB, 1024 * 1.95 + 1.2 * 19, delta=1)
        self.assertNotEqual(
            figures("joins", "--seed=0")["live_bytes"], figures("joins")["live_bytes"]
        )

    def test_running_out_of_memory_leaves_the_whole_device_to_the_next_case(self) -> None:
        too_large, fits = self.folder / "too_large.csv", self.folder / "fits.csv"
        too_large.write_text(TRACE + f"1,0,allocate,0x400,{900 * MIB},0x10\n", encoding="utf-8")
        fits.write_text(TRACE, encoding="utf-8")
        with mock.patch.dict(os.environ, STRATA_SIM_MEMORY_MB="1100"):
            cases = self.cases("--filter", "^cold", too_large, fits)
        for case in COLD_CASES:
            failed = cases[case.format("too_large")]
            self.assertEqual((failed["status"], failed["figures"]), ("out_of_memory", {}))
            self.assertIn("at call 6 of 6, with 400.00 MiB live", failed["message"])
            self.assertEqual(cases[case.format("fits")]["status"], "ok")

    def test_a_replay_past_its_bound_says_how_far_it_got(self) -> None:
        # No call takes less than a picosecond.
        words = ("--filter", "^cold/phases/strata/", "--cold-seconds=1e-12")
        figures = self.cases(*words)["cold/phases/strata"]["figures"]
        self.assertEqual((figures["calls"], figures["cut_short"]), (1, 1))
        self.assertEqual(figures["live_bytes"], 8192 * MIB // 48)

    def test_a_bad_value_is_named(self) -> None:
        for flag in ("--seed=-1", "--scale=0.01", "--scale=5000.0", "--length=101.0"):
            with self.subTest(flag):
                process = self.bench("--suite=allocators", flag)
                self.assertEqual(process.returncode, 1)
                self.assertIn(f"{flag}: expected", process.stderr)

    def test_the_filter_selects_cases(self) -> None:
        cases = self.cases("--filter", "(8_threads|other_thread|other_stream)/strata/")
        self.assertEqual(
            {name: case["status"] for name, case in cases.items()},
            {
                "pair/8_threads/strata": "ok",
                "cross/other_thread/strata": "ok",
                "cross/other_stream/strata": "ok",
            },
        )

    def test_a_bad_trace_is_named(self) -> None:
        trace = self.folder / "bad.csv"
        trace.write_text(TRACE + "1,0,allocate,0x400,lots,0x10\n", encoding="utf-8")
        process = self.bench(trace)
        self.assertEqual(process.returncode, 1)
        self.assertRegex(process.stderr, r"bad\.csv.*\b7\b")
