"""The framework benchmark's processes, statistics and tables. No test here needs a framework."""

import contextlib
import io
import math
import os
import random
import signal
import tempfile
import time
import unittest
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar
from unittest import mock

from frameworks import __main__ as command
from frameworks import host_bound
from frameworks.contenders import EXPANDABLE, STRATA_RUN, TORCH, Contender
from frameworks.figures import Figures, Settings
from frameworks.pinned import resident_bytes
from frameworks.processes import Team, start
from frameworks.ratios import ratio, student_95
from report.suite import BenchError

SETTINGS = Settings(rounds=1, processes=3, limit_mb=0, timeout=60, strata="/no/such/strata")


class Job:
    """Its framework is the module `os`."""

    def __init__(self, module: Any) -> None:
        self.getenv = module.getenv

    def act(self, how: str) -> None:
        if how == "raise":
            raise ValueError("no room")
        if how == "die":
            os.kill(os.getpid(), signal.SIGKILL)
        signal.pause()


def team_of(
    *contenders: Contender, settings: Settings = SETTINGS
) -> contextlib.AbstractContextManager[Team]:
    return start(contenders, Job, settings, "os")


class ProcessTest(unittest.TestCase):
    def test_each_contender_has_only_its_own_settings(self) -> None:
        mine = {"PYTORCH_ALLOC_CONF": "max_split_size_mb:40"}
        with mock.patch.dict(os.environ, mine), team_of(TORCH, EXPANDABLE) as team:
            self.assertEqual(
                team.rounds(2, "getenv", "PYTORCH_ALLOC_CONF"),
                {"torch": [None] * 2, "torch_expandable": ["expandable_segments:True"] * 2},
            )
        self.assertEqual([each.child.returncode for each in team.processes], [0, 0])

    def test_a_failure_is_named_and_ends_a_rank_that_waits(self) -> None:
        for how, cause in (("raise", "ValueError: no room"), ("die", "crashed")):
            with (
                self.subTest(how),
                self.assertRaisesRegex(BenchError, f"(?s)^torch_expandable: .*{cause}"),
                team_of(TORCH, EXPANDABLE) as team,
            ):
                team.processes[0].send("act", "wait")
                team.processes[1].send("act", how)
                team.answers(team.processes)
            self.assertEqual(team.processes[0].child.returncode, -signal.SIGKILL)

    def test_a_process_that_hangs_is_an_error(self) -> None:
        with self.assertRaisesRegex(BenchError, "torch: no answer"), team_of(TORCH) as team:
            Team(team.processes, timeout=0.01).together("act", "wait")

    def test_strata_run_starts_the_process(self) -> None:
        with tempfile.TemporaryDirectory() as folder:
            strata = Path(folder, "strata")
            strata.write_text('#!/bin/sh\nexport WORDS="$1 $2"\nshift 2\nexec "$@"\n')
            strata.chmod(0o755)
            with team_of(TORCH, STRATA_RUN, settings=replace(SETTINGS, strata=str(strata))) as team:
                words = team.together("getenv", "WORDS")
        self.assertEqual(words, {"torch": None, "strata_run": "run --"})

    def test_a_missing_command_is_named(self) -> None:
        with self.assertRaisesRegex(BenchError, "cannot start /no/such"), team_of(STRATA_RUN):
            pass

    def test_a_column_cannot_show_another_allocator(self) -> None:
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "torch.py").write_text(
                "class cuda:\n    get_allocator_backend = lambda: 'strata'\n"
            )
            with (
                mock.patch.dict(os.environ, PYTHONPATH=folder),
                self.assertRaisesRegex(BenchError, "allocator is strata"),
                start([TORCH], Job, SETTINGS),
            ):
                pass


class RatioTest(unittest.TestCase):
    def test_student_matches_the_published_table(self) -> None:
        for freedom, bound in ((1, 12.706), (2, 4.303), (7, 2.365), (30, 2.042), (1000, 1.962)):
            self.assertAlmostEqual(student_95(freedom), bound, places=3)

    def test_drift_and_one_interruption_cancel(self) -> None:
        baseline = [[10.0, 20.0, 30.0], [40.0, 50.0, 60.0]]
        for bound in ratio([[9.0, 18.0, 999.0], [36.0, 45.0, 54.0]], baseline):
            self.assertAlmostEqual(bound, 0.9)

    def test_the_interval_holds_the_truth_95_times_in_100(self) -> None:
        noise = random.Random(1)

        def processes(truth: float) -> list[list[float]]:
            luck = [noise.gauss(0, 0.02) for _ in range(4)]
            return [[truth * math.exp(x + noise.gauss(0, 0.01)) for _ in range(9)] for x in luck]

        found = [ratio(processes(0.95), processes(1)) for _ in range(2000)]
        held = sum(each.low <= 0.95 <= each.high for each in found)
        self.assertAlmostEqual(held / len(found), 0.95, delta=0.02)


class ClockedLoops(host_bound.Loops):
    """A pass costs 2 microseconds of a false clock, or 3 with expandable segments."""

    framework = "os"
    rows: ClassVar = {"passes": ("passes", 100)}

    def __init__(self, module: Any) -> None:
        self.now = 0.0
        self.cost = 3e-6 if module.getenv("PYTORCH_ALLOC_CONF") else 2e-6
        self.synchronize = lambda: None
        mock.patch.object(time, "perf_counter", lambda: self.now).start()

    def passes(self, count: int) -> None:
        self.now += count * self.cost


class FiguresTest(unittest.TestCase):
    def test_loops_are_timed_in_several_batches_of_processes(self) -> None:
        figures = Figures()
        with mock.patch.object(host_bound, "MOST_PROCESSES", 4):
            host_bound.compare(ClockedLoops, [TORCH, EXPANDABLE], SETTINGS, figures)
        times, ratios = figures.tables()
        self.assertEqual(times.header, ["workload", "torch", "torch_expandable"])
        self.assertEqual(times.rows, [["passes", "2.00", "3.00"]])
        self.assertEqual(ratios.header, ["workload", "torch_expandable"])
        self.assertEqual(ratios.rows, [["passes", "1.500 (1.500-1.500)"]])

    def test_resident_bytes_follow_memory_that_is_written(self) -> None:
        before = resident_bytes()
        block = b"x" * (64 << 20)
        self.assertAlmostEqual(resident_bytes() - before, len(block), delta=8 << 20)


class CommandTest(unittest.TestCase):
    def run_command(self, *words: str) -> tuple[object, str]:
        output = io.StringIO()
        with (
            mock.patch("sys.argv", ["frameworks", *words]),
            contextlib.redirect_stdout(output),
            contextlib.redirect_stderr(output),
        ):
            try:
                return command.main(), output.getvalue()
            except SystemExit as stop:
                return stop.code, output.getvalue()

    def test_one_workload_fails_and_the_next_is_still_shown(self) -> None:
        def fail(*_: object) -> None:
            raise BenchError("no GPU")

        def name_them(contenders: Sequence[Contender], _: Settings, figures: Figures) -> None:
            figures.add("Names", "second", {each.name: each.name.upper() for each in contenders})

        workloads = {"first": (fail, [TORCH]), "second": (name_them, [TORCH, EXPANDABLE])}
        with mock.patch.object(command, "WORKLOADS", workloads):
            status, output = self.run_command("--contender", "torch", "--markdown")
        self.assertEqual(status, 1)
        self.assertIn("first failed: no GPU", output)
        self.assertIn("| second | TORCH |\n", output)

    def test_bad_numbers_are_named(self) -> None:
        bad = {"--rounds": "0", "--processes": "1", "--timeout": "nan", "--sleep-mb": "0"}
        for flag, value in bad.items():
            status, output = self.run_command(flag, value)
            self.assertEqual(status, 2)
            self.assertIn(f"error: {flag} must", output)
