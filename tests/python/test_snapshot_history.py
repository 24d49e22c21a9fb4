"""The trace that a PyTorch snapshot becomes."""

import copy
import csv
import io
import random
import unittest
from typing import Any
from urllib.parse import unquote

from snapshot_support import BASE, entry, freed, growing_job, segment, snapshot
from support import MIB

from strata_alloc._snapshot.history import History, history_of
from strata_alloc._snapshot.pickles import SnapshotError
from strata_alloc._snapshot.records import places_in
from strata_alloc._snapshot.trace import summary, write_trace

LIVE, WAITING, IDLE = "active_allocated", "active_pending_free", "inactive"
POOL = (0, 1)


def histories(content: object) -> list[History]:
    return [*map(history_of, places_in(content, 1 << 20))]


def rows(content: object) -> list[dict[str, str]]:
    text = io.StringIO()
    write_trace(histories(content), text)
    return list(csv.DictReader(text.getvalue().splitlines()))


def steps(content: object) -> str:
    """Each row's size in MiB, after + or -."""
    signs = {"allocate": "+", "free": "-"}
    return " ".join(f"{signs[row['Action']]}{int(row['Size']) / MIB:g}" for row in rows(content))


def peaks(content: object) -> tuple[float, float | None]:
    (history,) = histories(content)
    return history.peak_allocated / MIB, max(history.reserved) / MIB if history.reserved else None


def notes(content: object) -> str:
    return str(summary(histories(content))["notes"])


def without(content: dict[str, Any], *actions: str) -> dict[str, Any]:
    kept = [step for step in content["device_traces"][0] if step["action"] not in actions]
    return content | {"device_traces": [kept]}


def random_job(seed: int) -> tuple[dict[str, Any], list[tuple[int, int, int]]]:
    """Also the MiB allocated, live and reserved, at the start and after each entry."""
    choices = random.Random(seed)
    states: dict[int, str] = {}  # Each segment holds one block, of as many MiB as its number.
    history: list[dict[str, Any]] = []
    truth = [(0, 0, 0)]
    moves: dict[str | None, list[tuple[str, str | None]]] = {
        None: [("segment_alloc", IDLE)],
        IDLE: [("alloc", LIVE), ("alloc", LIVE), ("segment_free", None)],
        LIVE: [("free_requested", WAITING)],
        WAITING: [("free_completed", IDLE)],
    }
    for _ in range(80):
        mib = choices.randint(1, 6)
        action, state = choices.choice(moves[states.pop(mib, None)])
        states |= {mib: state} if state else {}
        history.append(entry(action, 10 * mib, mib))
        allocated = sum(size for size in states if states[size] == LIVE)
        truth.append((allocated, sum(size for size in states if states[size] != IDLE), sum(states)))
    return snapshot([segment(10 * mib, (mib, states[mib])) for mib in states], history), truth


class Histories(unittest.TestCase):
    def test_a_history_cut_at_any_entry_gives_the_peaks_from_there_on(self) -> None:
        for seed in range(10):
            job, truth = random_job(seed)
            for cut in range(70):
                rest = job | {"device_traces": [job["device_traces"][0][cut:]]}
                allocated, live, reserved = map(max, zip(*truth[cut:], strict=True))
                self.assertEqual(peaks(rest), (allocated, reserved), (seed, cut))
                sizes = [float(step) for step in steps(rest).split()]
                self.assertEqual(max(sum(sizes[: n + 1]) for n in range(len(sizes))), live)
                self.assertEqual(sum(sizes), truth[-1][1])

    def test_what_was_there_before_the_history_is_stated(self) -> None:
        job = snapshot([segment(0, (4, LIVE), (16, IDLE))], [*freed(4, 6), entry("alloc", 4, 2)])
        job["device_traces"][0] += freed(4, 2)
        self.assertEqual(steps(job), "+4 +6 -6 +2 -2")
        self.assertIn("begins with 20.0 MiB reserved, of which 10.0 MiB is live", notes(job))
        self.assertEqual(notes(growing_job()), "[]")

    def test_a_block_that_another_stream_used_is_held_until_its_free_completes(self) -> None:
        history = [entry("alloc", 0, 8), entry("free_requested", 0, 8), entry("alloc", 8, 4)]
        history.append(entry("free_completed", 0, 8))
        job = snapshot([segment(0, (8, IDLE), (4, LIVE))], history)
        self.assertEqual((steps(job), peaks(job)), ("+8 +4 -8", (8, 12)))

    def test_either_kind_of_free_is_enough(self) -> None:
        for skipped in ("free_requested", "free_completed"):
            job = without(growing_job(), skipped)
            self.assertEqual((steps(job), peaks(job)), ("+40 -40 +80 -80 +120 -120", (120, 240)))

    def test_a_history_without_allocations_or_frees_is_refused(self) -> None:
        job, _ = random_job(1)
        with self.assertRaisesRegex(SnapshotError, "gpu:0 lacks the allocation .*skip_actions"):
            histories(without(job, "alloc"))
        with self.assertRaisesRegex(SnapshotError, "gpu:0 lacks the free .*skip_actions"):
            histories(without(growing_job(), "free_requested", "free_completed"))

    def test_skipped_segment_events_leave_the_reserved_bytes_unknown(self) -> None:
        for skipped in ("segment_alloc", "segment_free"):
            job = without(random_job(1)[0], skipped)
            self.assertIsNone(peaks(job)[1])
            self.assertIn("peak reserved is unknown", notes(job))

    def test_other_threads_may_go_on_while_the_snapshot_is_taken(self) -> None:
        history = [entry("alloc", 0, 2), *freed(0, 2), entry("alloc", 8, 4)]
        self.assertEqual(steps(snapshot([segment(0, (8, LIVE), (4, IDLE))], history)), "+2 -2 +4")

    def test_expandable_segments_count_what_is_mapped(self) -> None:
        history = [entry("segment_map", 0, 20), entry("alloc", 0, 10), entry("segment_map", 20, 40)]
        history += [entry("alloc", 10, 45), *freed(10, 45), entry("segment_unmap", 20, 20)]
        job = snapshot([segment(0, (10, LIVE), (10, IDLE)), segment(40, (20, IDLE))], history)
        self.assertEqual(peaks(job), (55, 60))
        self.assertEqual([int(row["Reserved"]) // MIB for row in rows(job)], [20, 60, 60])

    def test_a_private_pool_keeps_its_segments(self) -> None:
        # The entries name no pool, as in PyTorch 2.11, and the address was first an ordinary one.
        history = [entry("segment_alloc", 0, 30), entry("alloc", 0, 25), *freed(0, 25)]
        history += [entry("segment_free", 0, 30), entry("segment_map", 0, 20), entry("alloc", 0, 9)]
        history += [
            entry("segment_map", 20, 40),
            entry("alloc", 9, 50),
            *freed(0, 9),
            *freed(9, 50),
        ]
        job = snapshot([segment(0, (60, IDLE), segment_pool_id=POOL)], history)
        self.assertEqual((steps(job), peaks(job)), ("+25 -25 +20 +40", (59, 60)))
        self.assertIn("private pools hold up to 60.0 MiB", notes(job))

    def test_a_private_pool_may_shrink_in_other_pieces_than_it_grew_in(self) -> None:
        history = [entry("segment_map", 0, 60), entry("alloc", 0, 7), *freed(0, 7)]
        history += [entry("segment_unmap", 20, 10), entry("segment_unmap", 0, 20)]
        job = snapshot([segment(30, (30, IDLE), segment_pool_id=POOL)], history)
        for step in history:
            step["pool_id"] = POOL
        self.assertEqual(steps(job), "+20 +10 +30 -10 -20")

    def test_marks_failures_and_the_allocators_own_blocks_are_not_replayed(self) -> None:
        job = growing_job()
        job["device_traces"][0] += [
            {"action": "oom", "size": 900 * MIB, "device_free": 5 * MIB, "stream": 0},
            entry("alloc", 40, 80, internal_metadata="mallocWithAddress"),
            *freed(40, 80),
            *(entry(action, 0, 1) for action in ("snapshot", "annotate", "from_a_later_release")),
        ]
        self.assertEqual(steps(job), steps(growing_job()))
        self.assertIn("1 time(s), first for 900.0 MiB with 5.0 MiB of the device free", notes(job))

    def test_places_are_merged_by_time_and_keep_their_streams(self) -> None:
        def used(start: int, stream: int) -> list[dict[str, Any]]:
            return [
                entry("alloc", 0, 1, time_us=start, stream=stream),
                *freed(0, 1, time_us=start + 1),
            ]

        job = snapshot([], used(3_600_000_005, 0), [], used(3_600_000_001, -16))
        job["host_traces"] = used(3_600_000_003, 0)
        found = [(row["Time"], row["Place"], row["Stream"], row["Pointer"]) for row in rows(job)]
        expected = [
            ("01:00:00.000001", "gpu:2", "0xfffffffffffffff0", hex(BASE)),
            ("01:00:00.000003", "pinned", "0x1", hex(BASE)),
            ("01:00:00.000005", "gpu:0", "0x1", hex(BASE)),
        ]
        self.assertEqual(found[::2], expected)


class Sites(unittest.TestCase):
    def cells(self, *stacks: list[tuple[str, int, str]]) -> list[tuple[str, str]]:
        history = []
        for stack in stacks:
            frames = [dict(zip(("filename", "line", "name"), f, strict=True)) for f in stack]
            history += [entry("alloc", 0, 1, frames=frames), *freed(0, 1)]
        return [(row["Site"], row["Stack"]) for row in rows(snapshot([], history))[::2]]

    def test_python_frames_make_the_site_and_each_stack_is_written_once(self) -> None:
        python = [("model.py", 7, "forward"), ("/bin/serve", 1, "<module>")]
        native = [("??", 0, "torch::unwind::unwind()"), ("Module.cpp", 0, "gather")]
        first, again, other, none = self.cells(native + python, python, python[1:], [])
        self.assertEqual(first[1], "py:model.py:7:forward<py:/bin/serve:1:%3Cmodule%3E")
        self.assertEqual((again, none), ((first[0], ""), ("", "")))
        self.assertNotEqual(other[0], first[0])

    def test_the_backward_pass_is_named_by_its_node(self) -> None:
        names = ("BackwardKernel()", "torch::autograd::mm()", "torch::autograd::MmBackward0(int)")
        stack = [*(("??", 0, name) for name in names), ("engine.cpp", 9, "run")]
        node, other = (unquote(text) for _, text in self.cells(stack, stack[:2]))
        self.assertEqual(node, "py:??:0:torch::autograd::MmBackward0<py:engine.cpp:9:run")
        self.assertEqual(other, "py:??:0:torch::autograd::mm")

    def test_any_name_stays_text_and_any_stack_fits_in_a_line(self) -> None:
        name = '=é,"<:\n%41~'
        ((_, stack),) = self.cells([(name, 3, "\udcff")])
        self.assertEqual([*map(unquote, stack.split(":"))], ["py", name, "3", "\\udcff"])
        self.assertRegex(stack, r"^[\w%:]+$")
        self.addCleanup(csv.field_size_limit, csv.field_size_limit(1 << 30))
        self.assertLess(len(self.cells([("€" * 5000, 1, "€" * 5000)] * 500)[0][1]), MIB - 200)


class Damage(unittest.TestCase):
    def test_any_value_anywhere_gives_a_trace_or_an_error_that_says_so(self) -> None:
        job = growing_job()
        job["segments"].append(segment(300, (2, LIVE), segment_pool_id=POOL))
        job["device_traces"][0][1]["frames"] = [{"filename": "a.py", "line": 1, "name": "f"}]
        odd: list[object] = [None, True, -1, 0, 1 << 63, 1 << 900, 1.5, "x", b"x"]
        odd += [[], [[]], [1], {}, (0,), {1}]

        def slots(node: Any) -> list[tuple[Any, Any]]:
            if not isinstance(node, dict | list):
                return []
            keys = node if isinstance(node, dict) else range(len(node))
            return [slot for key in keys for slot in [(node, key), *slots(node[key])]]

        refused = 0
        for index in range(len(slots(job))):
            for value in odd:
                damaged = copy.deepcopy(job)
                node, key = slots(damaged)[index]
                node[key] = value
                try:
                    rows(damaged)
                    notes(damaged)
                except SnapshotError:
                    refused += 1
        self.assertGreater(refused, 500)
