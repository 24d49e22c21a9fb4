"""Which processes the injection suite runs, and how it shows their figures."""

import unittest
from pathlib import Path

from report import injection
from report.suite import Config


class InjectionTest(unittest.TestCase):
    """No program is run."""

    def test_slow_cases_run_only_plain_and_injected(self) -> None:
        runs = dict(injection.plan(Config(Path(), case_filter="pinned|check:copy")))
        everything = ["pinned:1048576", injection.FIRST_PINNED, "check:copy"]
        self.assertEqual(runs["plain"], everything)
        self.assertEqual(runs["strata run"], everything)
        self.assertEqual(runs["--defer_free"], ["pinned:1048576"])

    def test_the_cost_of_a_check_is_a_difference_with_no_ratio(self) -> None:
        samples = {"check:copy": {"plain": [-2.0, 0.0, -1.0], "strata run": [30.0, 20.0, 90.0]}}
        self.assertEqual(injection.check_table(samples).rows[0][1:], ["-1.0", "30.0"])
        self.assertEqual(injection.table(samples).rows, [])
