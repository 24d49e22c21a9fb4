"""The inputs and tables of the sleep and spill benchmarks. No test here needs a framework."""

import statistics
import unittest
from dataclasses import replace

from frameworks import lengths, sleep, spill
from frameworks.contenders import SPILL
from frameworks.figures import GIB, MIB, Figures
from frameworks.sleep_worker import Measures, weight_sizes
from frameworks.spill_worker import Run

OURS = Measures(
    first_sleep=1.0,
    sleeps_with_copy=[0.25, 0.5, 0.125],
    wakes_keeping_copy=[0.25],
    wake_releasing_copy=0.5,
    resident_growth=11 * GIB,
    own_host_figure=10 * GIB,
    own_device_figure=0,
    wakes_checked=4,
)
UNLIMITED = Run([0.01, 0.01, 0.04], "abc")


class SleepTest(unittest.TestCase):
    def test_weights_have_mixed_sizes_and_the_total_that_was_asked_for(self) -> None:
        for total in (MIB, 3001 * MIB, 16 * GIB):
            sizes = weight_sizes(total)
            self.assertEqual(sum(sizes), total)
            self.assertEqual({size % 4 for size in sizes}, {0})
        self.assertEqual((min(sizes), max(sizes) // MIB), (1024, 1039))

    def test_each_call_is_set_against_the_copy_that_goes_its_way(self) -> None:
        times, rates, _ = sleep.cells(OURS, 10 * GIB, (50 * GIB, 40 * GIB)).values()
        self.assertEqual(times["first sleep"], "1000")
        self.assertEqual(times["sleep that has its host copy"], "250 (125-500)")
        self.assertEqual(list(rates.values()), ["20.0%", "80.0%", "100.0%", "50.0%"])

    def test_a_peer_has_only_the_measured_figures(self) -> None:
        peer = replace(OURS, first_sleep=4, own_host_figure=None, own_device_figure=None)
        found, figures = {"strata": OURS, "saver_mmap": replace(peer, wakes_wrong=1)}, Figures()
        sleep.tabulate(found, 10 * GIB, (1, 1), figures)
        *_, held, ratios = figures.tables()
        self.assertEqual(
            [row[1:] for row in held.rows],
            [["1.000", "-"], ["1.100", "1.100"], ["0", "-"], ["0", "0"], ["4 of 4", "3 of 4"]],
        )
        self.assertEqual(ratios.rows, [["first sleep", "1.00", "4.00"]])


class SpillTest(unittest.TestCase):
    def test_lengths_repeat_and_follow_the_stated_distribution(self) -> None:
        drawn = lengths.padded_lengths(10000, 1)
        self.assertEqual(drawn, lengths.padded_lengths(10000, 1))
        self.assertAlmostEqual(statistics.median(drawn), lengths.MEDIAN, delta=10)
        self.assertEqual(max(drawn), lengths.CONTEXT)
        self.assertEqual(lengths.padded_lengths(2, 8), [max(drawn[:8]), max(drawn[8:16])])

    def test_a_run_that_completes_is_set_against_its_own_with_no_limit(self) -> None:
        limited = Run([0.01, 0.01, 0.1], "abc", peak_spilled_bytes=5 * MIB, steps_that_spilled=1)
        column = spill.cells(UNLIMITED, limited, "abc")
        self.assertEqual((column["outcome"], column["same bits"]), ("completed", "yes"))
        ratios = [column[f"{name} step, ms (over that)"] for name in ("mean", "median", "worst")]
        self.assertEqual(ratios, ["40.0 (2.00)", "10.0 (1.00)", "100.0 (2.50)"])
        self.assertEqual((column["steps that spilled"], column["peak spilled MiB"]), ("1", "5"))

    def test_bits_must_match_both_its_own_run_and_the_first_contenders(self) -> None:
        for own, first in (("abc", "xyz"), ("xyz", "xyz")):
            column = spill.cells(UNLIMITED, replace(UNLIMITED, digest=own), first)
            self.assertEqual(column["same bits"], "NO")

    def test_a_run_that_fails_has_no_ratio_and_does_not_order_the_rows(self) -> None:
        runs, figures = {"torch": Run([0.01]), "strata_spill": UNLIMITED}, Figures()
        figures.add_columns(
            {name: {"Title": spill.cells(UNLIMITED, run, "abc")} for name, run in runs.items()}
        )
        self.assertEqual(
            [row[1:] for row in figures.tables()[0].rows[:4]],
            [["failed at step 2", "completed"], ["-", "yes"], ["20.0"] * 2, ["-", "20.0 (1.00)"]],
        )

    def test_the_limit_is_added_to_a_contenders_own_flags(self) -> None:
        variables = spill.under_flag(SPILL, 100 * MIB + 1).variables
        self.assertEqual(variables, {**SPILL.variables, "STRATA_GPU_MEMORY_LIMIT_MB": "100"})
