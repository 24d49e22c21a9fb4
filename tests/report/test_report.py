"""`strata report`, and its page as a person uses it in headless Chromium."""

import json
import os
import subprocess
import tempfile
import unittest
from pathlib import Path
from typing import Any
from unittest import mock
from urllib.parse import quote

from browser import CHROMIUM, Browser

ROOT = Path(__file__).resolve().parents[2]
STRATA = Path(os.environ.get("STRATA_TEST_BUILD_DIR", ROOT / "build")) / "strata"
MARKUP = "</script><img src=x onerror=\"document.title='run'\">é"
ESCAPED = quote(MARKUP, safe="")

# Along the 7 events of gpu:0 and up its 4 MiB of addresses, the blocks are:
#   weights  0-7, 0-1    forward  1-3, 1-3    markup  2-4, 3-4    forward  5-6, 1-2
TRACE = f"""\
Thread,Time,Action,Pointer,Size,Stream,Place,Reserved,Site,Stack,Version
1,10:00:00.000000,allocate,0x7f0000000000,1048576,0,gpu:0,2097152,0x1,py:model.py:10:weights,1
1,10:00:00.100000,allocate,0x7f0000100000,2097152,0,gpu:0,6291456,0x2,py:model.py:20:forward,1
1,10:00:00.150000,allocate,0x5000,300,0,pinned,4096,0x1,,1
1,10:00:00.200000,allocate,0x7fff00000000,1048576,0x9,gpu:0,8388608,0x3,py:a.py:3:{ESCAPED},1
1,10:00:00.250000,record_stream,0x7f0000100000,2097152,0x9,gpu:0,8388608,,,1
1,10:00:00.300000,free,0x7f0000100000,2097152,0,gpu:0,8388608,,,1
1,10:00:00.400000,free,0x7fff00000000,1048576,0x9,gpu:0,8388608,,,1
1,10:00:00.500000,allocate,0x7f0000100000,1048576,0,gpu:0,8388608,0x2,,1
1,10:00:02.000000,free,0x7f0000100000,1048576,0,gpu:0,8388608,,,1
"""

# Along the 8 events and up the 12 MiB of addresses, the blocks are:
#   weights  0-8, 0-4, asleep 2-7    untagged  1-8, 4-6    markup  3-6, 6-12, asleep 4-8
MIB = 1 << 20
TAGGED_TRACE = f"""\
Time,Action,Pointer,Size,Stream,Place,Reserved,Tag,Resident,Sleeping,Version
10:00:00,allocate,0x7f0000000000,{4 * MIB},0,gpu:0,{4 * MIB},tag:weights,{4 * MIB},0,2
10:00:01,allocate,0x7f0000400000,{2 * MIB},0,gpu:0,{6 * MIB},,,,2
10:00:01,record_stream,0x7f0000000000,{4 * MIB},0x9,gpu:0,{6 * MIB},tag:weights,{4 * MIB},0,2
10:00:01,allocate,0x5000,300,0,gpu:1,{2 * MIB},tag:weights,{2 * MIB},0,2
10:00:02,sleep,(nil),{4 * MIB},0,gpu:0,{2 * MIB},tag:weights,0,{4 * MIB},2
10:00:03,allocate,0x7f0000600000,{6 * MIB},0,gpu:0,{10 * MIB},tag:{ESCAPED},{8 * MIB},0,2
10:00:04,sleep,(nil),0,0,gpu:0,{2 * MIB},tag:{ESCAPED},0,{8 * MIB},2
10:00:05,sleep,(nil),0,0,gpu:0,{2 * MIB},tag:{ESCAPED},0,{8 * MIB},2
10:00:06,free,0x7f0000600000,{6 * MIB},0,gpu:0,{2 * MIB},tag:{ESCAPED},0,0,2
10:00:07,wake,(nil),{4 * MIB},0,gpu:0,{6 * MIB},tag:weights,{4 * MIB},0,2
"""


class InFolder(unittest.TestCase):
    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.trace = Path(folder.name) / "<b>run.csv"
        self.trace.write_text(TRACE)
        self.page = self.trace.with_name("page.html")

    def report(self, *words: str | Path) -> subprocess.CompletedProcess[str]:
        command = [STRATA, "report", *words]
        return subprocess.run(command, capture_output=True, encoding="utf-8", check=False)


class CommandTest(InFolder):
    def test_names_never_appear_in_the_markup(self) -> None:
        page = self.report(self.trace, "-o", "-").stdout
        self.assertTrue(page.startswith("<!doctype html>"))
        self.assertEqual(page.count("</script>"), 2)
        self.assertNotIn("run.csv", page)

    def test_a_failure_names_its_cause_and_loses_nothing(self) -> None:
        self.page.write_text("an earlier page")
        cases: list[tuple[list[str | Path], str]] = [
            ([self.trace], "-o FILE.html"),
            ([self.trace, "-o", self.trace], "the trace itself"),
            ([self.trace, "-o", self.page.parent / "absent/page.html"], "No such file"),
            ([self.trace, "-o", "/dev/full"], "No space left"),
            ([ROOT / "LICENSE", "-o", self.page], "LICENSE"),
        ]
        for words, cause in cases:
            result = self.report(*words)
            self.assertEqual(result.returncode, 2, words)
            self.assertIn(cause, result.stderr)
        left = sorted(path.read_text() for path in self.page.parent.iterdir())
        self.assertEqual(left, [TRACE, "an earlier page"])


@unittest.skipUnless(CHROMIUM, "it needs Chromium")
class PageTest(InFolder):
    browser: Browser

    @classmethod
    def setUpClass(cls) -> None:
        cls.browser = Browser()
        cls.addClassCleanup(cls.browser.close)

    def tearDown(self) -> None:
        self.assertEqual(self.browser.seen("Runtime.exceptionThrown"), [])
        requests = self.browser.seen("Network.requestWillBeSent")
        self.assertEqual([sent["request"]["url"] for sent in requests], [self.page.as_uri()])

    def open(self, trace: Path) -> None:
        result = self.report(trace, "-o", self.page)
        self.assertEqual(result.returncode, 0, result.stderr)
        self.browser.open(self.page)

    def ask(self, script: str) -> Any:
        """The value of `script`, once the page has drawn."""
        drawn = "await new Promise(requestAnimationFrame)"
        return self.browser.evaluate(f"loaded.then(async (report) => ({drawn}, {script}))")

    def rows(self, table: str) -> Any:
        cells = "[...row.cells].map((cell) => cell.innerText)"
        return self.ask(f"[...byId('{table}').rows].slice(1).map((row) => {cells})")

    def figures(self) -> dict[str, str]:
        return dict(self.ask("[...byId('figures').children].map((f) => f.innerText.split('\\n'))"))

    def point(self, chart: str, x: float, y: float) -> tuple[float, float]:
        """Where in the window these fractions of a plot are, from its bottom left corner."""
        box, plot = self.ask(
            f"[byId('{chart}').getBoundingClientRect().toJSON(), report.{chart}.plot]"
        )
        return (
            box["x"] + plot["left"] + x * plot["width"],
            box["y"] + plot["top"] + (1 - y) * plot["height"],
        )

    def pixel(self, x: float, y: float, chart: str = "map") -> Any:
        left, top = self.point(chart, x, y)
        box = self.ask(f"byId('{chart}').getBoundingClientRect().toJSON()")
        area = f"{left - box['x']}, {top - box['y']}, 1, 1"
        return self.ask(f"[...report.{chart}.context.getImageData({area}).data]")

    def tip(self, x: float, y: float, chart: str = "map") -> Any:
        self.browser.mouse("mouseMoved", self.point(chart, x, y))
        return self.ask("byId('tip').textContent")

    def open_text(self, text: str) -> None:
        self.trace.write_text(text)
        self.open(self.trace)

    def visible_text(self) -> Any:
        return self.ask("document.body.innerText")

    def test_a_snapshots_figures_and_notes(self) -> None:
        summary = self.trace.with_name("summary.json")
        place = {"peak_allocated": 3 << 20, "peak_reserved": 800 << 20, "has_history": True}
        places = {"gpu:0": place, "pinned": place | {"peak_reserved": None}}
        summary.write_text(json.dumps({"places": places, "notes": [MARKUP]}))
        with mock.patch.dict("os.environ", _STRATA_SNAPSHOT=f"{self.trace}:{summary}"):
            self.open(self.trace.with_name("job.pickle"))
        figures = self.figures()
        self.assertEqual(figures["PyTorch's peak reserved"], "800.00 MiB")
        stratas = float(figures["Strata's peak reserved"].removesuffix(" MiB"))
        self.assertRegex(figures["Strata would save"], f"^{800 - stratas:.2f} MiB")
        self.assertNotIn("Peak reserved", figures)
        self.assertIn(MARKUP, self.ask("byId('status').textContent"))

    def test_figures_and_tables(self) -> None:
        self.open(self.trace)
        self.assertEqual(
            list(self.figures().values()), ["4 MiB", "8 MiB", "4", "7", "2 s", "1 MiB"]
        )
        self.assertEqual(
            self.rows("held"),
            [
                ["model.py:20 in forward", "1", "2 MiB", "50.0%"],
                ["model.py:10 in weights", "1", "1 MiB", "25.0%"],
                [f"a.py:3 in {MARKUP}", "1", "1 MiB", "25.0%"],
            ],
        )
        self.assertEqual(self.rows("leaks"), [["model.py:10 in weights", "1", "1 MiB", "100.0%"]])
        self.assertEqual(self.rows("sizes"), [["1 MiB", "3", "3 MiB"], ["2 MiB", "1", "2 MiB"]])
        self.assertEqual(self.ask("document.title"), "<b>run.csv - Strata memory report")
        self.assertEqual(self.ask("document.querySelectorAll('img, b').length"), 0)

        moment = self.point("timeline", 5.5 / 7, 0.5)
        self.browser.drag(moment, moment)
        self.assertEqual([row[2] for row in self.rows("held")], ["1 MiB", "1 MiB"])
        self.ask("byId('places').lastChild.click()")
        self.assertEqual(self.figures()["Peak live"], "300 B")

    def test_the_map_draws_zooms_and_pans(self) -> None:
        self.open(self.trace)
        forward = self.pixel(2 / 7, 0.5)
        self.assertEqual(forward[3], 255)
        self.assertEqual(self.pixel(5.5 / 7, 0.4), forward)
        self.assertNotEqual(self.pixel(2 / 7, 0.1), forward)
        self.assertEqual(self.pixel(4.5 / 7, 0.4), [0, 0, 0, 0])
        self.assertIn(f"bytes at 0x7fff00000000\na.py:3 in {MARKUP}\n", self.tip(3 / 7, 0.9))

        self.browser.mouse("mouseWheel", self.point("map", 2 / 7, 0.5), deltaX=0, deltaY=-700)
        # The wheel's event can come a few frames late.
        self.assertTrue(any(self.ask("report.view.across.length") < 7 for _ in range(300)))
        self.assertIn("2,097,152 bytes", self.tip(0.9, 0.9))
        self.assertEqual(self.pixel(0.9, 0.9), forward)
        self.browser.drag(self.point("map", 0.5, 0.99), self.point("map", 0.5, -0.9))
        self.assertIn("a.py:3", self.tip(0.9, 0.9))

        self.ask("byId('reset').click(), byId('leaks').rows[1].click()")
        self.assertNotEqual(self.pixel(2 / 7, 0.5), forward)
        self.ask("byId('axis').value = 'time', byId('axis').onchange()")
        self.assertIn("freed at event 7, 2 s", self.tip(0.5, 0.4))

    def test_a_trace_without_tags_says_nothing_of_them(self) -> None:
        self.open(ROOT / "tests/trace/version1.csv")
        self.assertEqual(self.figures()["Peak reserved"], "22 MiB")
        self.assertNotRegex(self.visible_text(), "Tag|sleep|wake|spill")

    def test_tags_have_a_table_and_sleeping_blocks_are_not_held(self) -> None:
        self.open_text(TAGGED_TRACE)
        peaks = [self.figures()[f"Peak {name}"] for name in ("live", "awake", "reserved")]
        self.assertEqual(peaks, ["12 MiB", "8 MiB", "10 MiB"])
        self.assertEqual(
            self.rows("tags"),
            [
                ["weights", "0 B", "4 MiB", "4 MiB", "4 MiB", "1"],
                [MARKUP, "8 MiB", "0 B", "8 MiB", "8 MiB", "1"],
            ],
        )
        self.assertEqual(self.ask("document.querySelectorAll('img').length"), 0)
        held = [row[2:] for row in self.rows("held")]
        self.assertEqual(held, [["6 MiB", "75.0%"], ["2 MiB", "25.0%"]])
        self.assertIn("Not listed: 4 MiB asleep.", self.visible_text())
        self.assertNotIn("spilled", self.visible_text())

        moment = self.point("lanes", 7.5 / 8, 0.5)
        self.browser.drag(moment, moment)
        self.assertEqual([row[1:3] for row in self.rows("tags")], [["4 MiB", "0 B"], ["0 B"] * 2])
        self.assertNotIn("Not listed", self.visible_text())
        self.ask("byId('places').lastChild.click()")
        self.assertEqual(self.rows("tags"), [["weights", "2 MiB", "0 B", "2 MiB", "0 B", "0"]])

    def test_a_block_that_ends_asleep_was_never_freed(self) -> None:
        self.open_text(TAGGED_TRACE[: TAGGED_TRACE.index("10:00:06")])
        self.assertEqual([row[3] for row in self.rows("leaks")], ["50.0%", "33.3%", "16.7%"])

    def test_the_charts_show_sleeps_and_wakes(self) -> None:
        self.open_text(TAGGED_TRACE)
        self.assertIn("8 MiB awake, 4 MiB asleep, 10 MiB", self.tip(3.5 / 8, 0.5, "timeline"))
        self.assertIn("2 MiB awake, 4 MiB asleep, 2 MiB", self.tip(6.5 / 8, 0.5, "timeline"))
        self.assertEqual(
            self.tip(2 / 8, 0.75, "lanes"),
            "weights\nsleep: 4 MiB copied to the host\n0 B resident, 4 MiB sleeping\nevent 3, 2 s",
        )
        self.assertIn("wake: 4 MiB copied back", self.tip(7 / 8, 0.75, "lanes"))
        self.assertIn(f"{MARKUP}\nsleep: 6 MiB dropped", self.tip(4 / 8, 0.25, "lanes"))

        self.assertEqual(self.pixel(2 / 8, 0.96, "lanes")[3], 255)  # The mark of a sleep.
        self.assertEqual(self.pixel(4 / 8, 0.96, "lanes")[3], 0)
        resident, sleeping = (self.pixel(x / 8, 0.7, "lanes") for x in (1.5, 3.5))
        self.assertNotEqual(resident, sleeping)
        self.assertEqual(self.pixel(7.5 / 8, 0.7, "lanes"), resident)
        self.assertEqual(self.pixel(1.5 / 8, 0.2, "lanes")[3], 0)

        opacities = [self.pixel(x / 8, 0.1)[3] for x in (1.5, 4.5, 7.5)]
        self.assertEqual(opacities, [255, 91, 255])
        self.assertEqual([self.pixel(x / 8, 0.8)[3] for x in (3.5, 5.5, 6.5)], [255, 91, 0])
        self.assertIn("\ntag: weights\n", self.tip(1.5 / 8, 0.1))
        self.assertIn(f"\ntag, asleep: {MARKUP}\n", self.tip(5.5 / 8, 0.8))

    def test_only_the_largest_of_many_tags_have_a_lane(self) -> None:
        rows = (f"0,allocate,0x{n}000,1,0,gpu:0,99,tag:t{n},{n},0,2\n" for n in range(1, 11))
        self.open_text(TAGGED_TRACE.splitlines(keepends=True)[0] + "".join(rows))
        self.assertEqual(len(self.rows("tags")), 10)
        self.assertRegex(self.tip(0.5, 0.99, "lanes"), "^t3\n3 B resident")
        self.assertIn("Only the largest tags", self.visible_text())

    def test_more_live_than_reserved_is_explained(self) -> None:
        header = TAGGED_TRACE.splitlines(keepends=True)[0]
        self.open_text(f"{header}0,allocate,0x1000,{8 * MIB},0,gpu:0,{6 * MIB},,,,2\n")
        self.assertIn("spilled to the host", self.visible_text())
        self.assertNotIn("Tags", self.visible_text())

    def test_a_real_rmm_log(self) -> None:
        self.open(ROOT / "bench/traces/resnet50_train.csv.gz")
        self.assertEqual(self.figures()["Peak live"], "3.04 GiB")
        self.assertNotIn("Peak reserved", self.figures())
        self.assertEqual(self.rows("held")[0][:3], ["102,760,448 bytes", "10", "980 MiB"])

    def test_a_cut_off_trace_says_so(self) -> None:
        self.trace.write_text(TRACE[:-20])
        self.open(self.trace)
        self.assertEqual(self.ask("byId('status').innerText"), "The trace is cut off in line 10.")
        self.assertEqual(self.figures()["Never freed"], "2 MiB")

    def test_another_programs_lines_are_counted(self) -> None:
        self.trace.write_text(TRACE + "INFO shutting down\n")
        self.open(self.trace)
        self.assertIn(
            "not rows of the log, which are left out: 1.", self.ask("byId('status').innerText")
        )

    def test_a_per_thread_stream_names_its_thread(self) -> None:
        self.trace.write_text(TRACE.replace(",0x9,", ",0x2,"))
        self.open(self.trace)
        self.assertIn("stream: 0x2 in thread 1", self.tip(3 / 7, 7 / 8))

    def test_an_empty_trace_says_so(self) -> None:
        self.trace.write_text(TRACE.splitlines(keepends=True)[0])
        self.open(self.trace)
        self.assertEqual(self.ask("byId('status').innerText"), "The trace has no allocations.")


if __name__ == "__main__":
    unittest.main()
