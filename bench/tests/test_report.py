"""The arithmetic and the wording of the tables, and recovery from a case that kills its process."""

import os
import sys
import tempfile
import time
import unittest
from pathlib import Path

from report import allocator_tables
from report.journal import Case, Journal, parse
from report.process import run_cases
from report.results import Results
from report.table import Table


def cells(cases: dict[str, Case], title: str) -> dict[str, dict[str, str]]:
    """The table whose title starts with `title`, by row and column."""
    (table,) = (t for t in allocator_tables.tables(Results(cases)) if t.title.startswith(title))
    return {row[0]: dict(zip(table.header[1:], row[1:], strict=True)) for row in table.rows}


def ok(**figures: float) -> Case:
    """A case that ran."""
    return Case(figures=figures)


class TablesTest(unittest.TestCase):
    """From cases to cells."""

    def test_ratio_is_to_the_fastest_peer_that_finished(self) -> None:
        cases = {
            "trace/t/strata": ok(ns=50),
            "trace/t/strata_raw": ok(ns=800),
            "trace/t/torch": ok(ns=400),
            "trace/t/cub": ok(ns=1500),
            "trace/t/cuda_malloc": ok(ns=100, cut_short=1),
            "trace/t/rmm_pool": Case("error", "crashed", {"ns": 1}),
            "trace/t/rmm_arena": Case("out_of_memory"),
            "trace/t/loop": ok(ns=2),
        }
        row = cells(cases, "ns per free")["t"]
        self.assertEqual((row["strata x"], row["raw x"]), ("8.00", "0.50"))
        self.assertEqual(
            [row[peer] for peer in ("cub", "cuda_malloc", "rmm_pool", "rmm_arena")],
            ["1,500", "~100", "failed", "OOM"],
        )

    def test_no_ratio_without_a_peer(self) -> None:
        cases = {"pair/p/strata": ok(ns=50), "pair/p/loop": ok(ns=2)}
        self.assertEqual(cells(cases, "ns per free"), {"p": {"strata": "50.0", "loop": "2.00"}})

    def test_mean_memory_needs_every_trace(self) -> None:
        def used(reserved: float) -> Case:
            return ok(ns=1, live_bytes=100, reserved_bytes=reserved, device_bytes=reserved + 1)

        cases = {
            "trace/a/strata": used(110),
            "trace/b/strata": used(130),
            "trace/a/torch": used(100),
            "trace/b/torch": Case("out_of_memory"),
        }
        table = cells(cases, "Peak reserved")
        self.assertEqual(table["a"]["strata"], "1.100/1.110")
        self.assertEqual(table["mean"], {"strata": "1.200", "torch": "-"})
        self.assertEqual(table["worst"], {"strata": "1.300", "torch": "-"})

    def test_only_a_whole_replay_within_the_limit_completes(self) -> None:
        cases = {
            "limit103/a/torch": ok(ns=1, limit_bytes=103, reserved_bytes=103),
            "limit101/a/torch": ok(ns=1, limit_bytes=101, reserved_bytes=102),
            "limit103/b/torch": ok(ns=1, limit_bytes=103, cut_short=1),
            "limit101/b/torch": Case("out_of_memory"),
        }
        column = {name: row["torch"] for name, row in cells(cases, "Completes").items()}
        self.assertEqual(column, {"a": "yes/over", "b": "slow/OOM", "of 2": "1/0"})
        self.assertEqual(allocator_tables.notes(Results(cases)), [])

    def test_a_name_stays_text_in_markdown(self) -> None:
        page = Table("T", ["", "ns"], [["a|<b>_c_d", "1"]]).markdown()
        self.assertEqual(page.splitlines()[-1], r"| a\|\<b\>\_c_d | 1 |")


def cold(ms: float, played: float = 1, reserved: float = 110) -> Case:
    """A cold replay whose slowest call took a tenth of its time."""
    times = {"ns": ms * 1e6, "slowest_ns": ms * 1e5, "p999_ns": ms * 1e3}
    memory = {"live_bytes": 100, "reserved_bytes": reserved, "device_bytes": reserved}
    return ok(played=played, cut_short=played < 1, **times, **memory)


class ColdTablesTest(unittest.TestCase):
    """A whole replay, a stopped one and one that ran out of memory must not look alike."""

    def setUp(self) -> None:
        self.cases = {
            "cold/whole/strata": cold(20),
            "cold/whole/torch_expandable": cold(10),
            "cold/whole/cuda_async": cold(100),
            "cold/stopped/strata": cold(50, reserved=130),
            "cold/stopped/cuda_async": cold(5000, played=0.999),
            "cold/full/strata": cold(30),
            "cold/full/cuda_async": Case("out_of_memory", "at call 7"),
            "cold_malloc/stopped/strata_malloc": cold(5000, played=0.5),
            "cold_malloc/stopped/cuda_malloc": cold(1000, played=0.25),
        }

    def columns(self, title: str, *names: str) -> list[list[str]]:
        """The named cells of each row."""
        return [[row[name] for name in names] for row in cells(self.cases, title).values()]

    def test_times_are_shares_of_the_drivers_pool(self) -> None:
        names = ("cuda_async", "strata/cuda_async")
        self.assertEqual(
            self.columns("Cold: total", *names),
            [["100", "0.200"], [">5,000 (99%)", "<0.010"], ["OOM", "-"]],
        )
        self.assertEqual(
            self.columns("Cold: slowest", *names),
            [["10,000", "0.200"], ["~500,000", "<0.010"], ["OOM", "-"]],
        )

    def test_part_of_a_trace_does_not_bound_a_percentile(self) -> None:
        self.assertEqual(self.columns("Cold: 99.9", "strata/cuda_async"), [["0.200"], ["-"], ["-"]])

    def test_two_stopped_replays_have_no_ratio(self) -> None:
        self.assertEqual(
            cells(self.cases, "Cold with no stream: total"),
            {"stopped": {"strata_malloc": ">5,000 (50%)", "cuda_malloc": ">1,000 (25%)"}},
        )

    def test_memory_from_part_of_a_trace_is_marked(self) -> None:
        table = cells(self.cases, "Cold: peak reserved")
        self.assertEqual(table["stopped"]["cuda_async"], "~1.100/1.100")
        self.assertEqual((table["worst"]["strata"], table["worst"]["cuda_async"]), ("1.300", "-"))


class JournalTest(unittest.TestCase):
    """From an executable to cases."""

    # Case "b" does what the first argument says.
    PROGRAM = """
import os, sys, time
options = dict(word.split("=") for word in sys.argv[2:])
with open(options["--journal"], "a", buffering=1) as journal:
    for name in "abc".split(options.get("--resume_after", " "))[-1]:
        journal.write(f"begin\\t{name}\\n")
        if name == "b":
            eval(sys.argv[1])
        journal.write("figure\\tns\\t7\\nend\\n")
"""

    def run_program(self, fault: str, deadline: float | None = None) -> tuple[Journal, bool]:
        """Runs PROGRAM in place of a benchmark executable."""
        with tempfile.TemporaryDirectory() as folder:
            command = [sys.executable, "-c", self.PROGRAM, fault]
            return run_cases(command, Path(folder, "journal"), os.environ, deadline)

    def test_repetitions_give_their_median(self) -> None:
        text = "".join(f"begin\tx\nfigure\tns\t{ns}\nend\n" for ns in (9, 1, 2)) + "beg"
        self.assertEqual(parse(text), Journal(cases={"x": ok(ns=2)}))

    def test_the_run_goes_on_after_a_case_that_hangs(self) -> None:
        journal, finished = self.run_program("os.kill(os.getpid(), 14)")
        self.assertTrue(finished)
        expected = {"a": ok(ns=7), "b": Case("error", "timed out"), "c": ok(ns=7)}
        self.assertEqual(journal.cases, expected)

    def test_a_death_is_reported_with_its_last_words(self) -> None:
        journal, _ = self.run_program("sys.exit('no such block')")
        self.assertEqual(journal.cases["b"], Case("error", "exited with 1: no such block"))

    def test_the_time_limit_drops_the_unfinished_case(self) -> None:
        journal, finished = self.run_program("time.sleep(600)", time.monotonic() + 1)
        self.assertFalse(finished)
        self.assertNotIn("b", journal.cases)
