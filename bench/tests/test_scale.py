"""strata_bench_scale's figures of memory. No test here depends on how long anything takes."""

import json
import os
import subprocess
import tempfile
import unittest
from pathlib import Path
from typing import Any

from tests.test_simulated_run import BUILD_DIR, KINDS, TRACE

CONTENDERS = ("strata", "strata_malloc")


def scale(*words: str, device_mb: int = 8192) -> subprocess.CompletedProcess[str]:
    """Runs the program."""
    command = [f"{BUILD_DIR}/bench/strata_bench_scale", "--benchmark_format=json", *words]
    variables = {**os.environ, "STRATA_SIM_MEMORY_MB": str(device_mb)}
    return subprocess.run(command, env=variables, capture_output=True, text=True, check=False)


@unittest.skipUnless(BUILD_DIR, "BENCH_BUILD_DIR names no build")
class ScaleTest(unittest.TestCase):
    """From the command line to the counters."""

    def cases(self, pattern: str, *words: str, device_mb: int = 8192) -> dict[str, Any]:
        """The cases of a run that has to succeed, by name."""
        process = scale(f"--benchmark_filter={pattern}", *words, device_mb=device_mb)
        self.assertEqual(process.returncode, 0, process.stderr)
        listed = json.loads(process.stdout)["benchmarks"]
        return {case["name"].partition("/iterations")[0]: case for case in listed}

    def write_trace(self, name: str) -> str:
        """Returns its path."""
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        path = Path(folder.name, name)
        path.write_text(TRACE, encoding="utf-8")
        return str(path)

    def test_every_kind_and_file_has_both_ratios(self) -> None:
        namesake = self.write_trace("joins.csv")
        cases = self.cases("^(reserved|smallest_device)/", "--scale=1", "--length=.01", namesake)
        for group in ("reserved", "smallest_device"):
            for name in (f"{group}/{t}/{c}" for t in (*KINDS, "joins_2") for c in CONTENDERS):
                self.assertGreaterEqual(cases[name][f"{group}_per_live"], 1, name)
        self.assertEqual(cases["reserved/joins_2/strata"]["live_mib"], 1000)

    def test_the_smallest_device_is_enough_and_a_little_less_is_not(self) -> None:
        flags = ("--scale=1", "--length=.01")
        for contender in CONTENDERS:
            with self.subTest(contender):
                (found,) = self.cases(f"^smallest_device/phases/{contender}/", *flags).values()
                device_mb = round(found["smallest_device_per_live"] * found["live_mib"])
                pattern = f"^reserved/phases/{contender}/"
                (enough,) = self.cases(pattern, *flags, device_mb=device_mb).values()
                self.assertIn("reserved_per_live", enough)
                (less,) = self.cases(pattern, *flags, device_mb=int(device_mb / 1.005)).values()
                self.assertIn("out of memory", less["error_message"])

    def test_a_trace_that_fits_no_device_says_so(self) -> None:
        cases = self.cases("/large/", self.write_trace("large.csv"), device_mb=900)
        messages = [case["error_message"] for case in cases.values()]
        self.assertEqual(messages, ["out of memory on a device of 900.00 MiB"] * 4)

    def test_streams_report_memory_and_a_stitch_needs_no_growth(self) -> None:
        cases = self.cases("^(sparse_streams/30|stitch_reuse/100)$", "--benchmark_min_time=0.001")
        self.assertGreaterEqual(cases["sparse_streams/30"]["reserved_per_live"], 1)
        self.assertNotIn("error_message", cases["stitch_reuse/100"])

    def test_a_bad_word_is_named(self) -> None:
        for word in ("--seed=x", "--scale=nan", "--length=0", "--length=", "--sead=1", "no.csv"):
            with self.subTest(word):
                process = scale(word)
                self.assertEqual(process.returncode, 1)
                self.assertIn(word, process.stderr)
