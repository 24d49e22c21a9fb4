"""`strata hunt` from the outside, on a program that runs against the stand-in driver."""

import json
import os
import select
import signal
import subprocess
import tempfile
import unittest
from pathlib import Path

from hunting import BUILD, ENVIRONMENT, ROOT, STRATA, hunt, marked_line, named_line, run, span

PROGRAM = BUILD / "tests/hunt/hunted_program"
# The stand-in driver has no device code to watch.
ENVIRONMENT["STRATA_WATCH"] = "0"


def line_of(name: str) -> tuple[str, int]:
    return marked_line(ROOT / "tests/hunt/hunted_program.cc", f"// {name}")


class HuntTest(unittest.TestCase):
    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def test_a_correct_program_with_noisy_output_is_clean(self) -> None:
        report = hunt(PROGRAM, status=0)
        self.assertEqual((report["verdict"], report["sites"], report["findings"]), ("clean", 4, []))
        # On a busy machine, a note of one very slow run can come before this one.
        self.assertRegex("\n".join(report["notes"]), "Taken as noise: .*line 9: work")

    def test_each_place_is_traced_to_its_line_and_bytes(self) -> None:
        report = hunt(PROGRAM, "device", "pinned", "managed", status=1)
        found = {
            named_line(f): (f["place"], f["size"], span(f["allocations"]), span(f["bytes"]))
            for f in report["findings"]
        }
        self.assertEqual(
            found,
            {
                line_of("device"): ("gpu:0", 256, (4, 4), (240, 255)),
                line_of("pinned"): ("pinned", 256, (1, 1), (8, 19)),
                line_of("managed"): ("managed", 256, (1, 1), (0, 3)),
            },
        )
        self.assertEqual([f["change"]["fill"] for f in report["findings"]], [0xFF, 0xFF, 0x7B])

    def test_a_fault_that_only_the_last_fill_shows_is_named_within_the_bound(self) -> None:
        # 2 * log2(4) + 6. The timing is left out, since how it varies depends on the machine.
        report = hunt("--max_runs=10", "--ignore=^work", PROGRAM, "managed", status=2)
        self.assertEqual(report["sites"], 4)
        suspects = report["unresolved"]["suspects"]
        self.assertEqual(list(map(named_line, suspects)), [line_of("managed")])
        self.assertEqual((report["findings"], report["unresolved"]["confirmed"]), ([], False))

    def test_healing_names_the_kernel_and_its_launch(self) -> None:
        (finding,) = hunt(PROGRAM, "kernels", status=1)["findings"]
        self.assertEqual(named_line(finding), line_of("kernels"))
        self.assertEqual((span(finding["bytes"]), finding["found_by"]), ((36, 163), "search"))
        self.assertEqual(finding["reader"]["kernel"], "add_up")
        self.assertEqual(named_line(finding["reader"]["launch"]), line_of("reader"))
        text = run(STRATA, "hunt", PROGRAM, "kernels").stdout
        self.assertRegex(
            text, r"read by +kernel add_up\n +launched +at .*{}:{}".format(*line_of("reader"))
        )

    def test_no_kernel_is_named_if_the_host_reads(self) -> None:
        (finding,) = hunt(PROGRAM, "kernels", "host", status=1)["findings"]
        self.assertEqual((named_line(finding), finding["reader"]), (line_of("kernels"), None))

    def test_it_says_why_there_was_no_watched_run(self) -> None:
        report = hunt("--nowatch", PROGRAM, status=0)
        self.assertFalse(report["watched"])
        self.assertIn("the watch is turned off", report["method"])
        program = BUILD / "examples/gallery/uninitialized_sim"
        unset = run(
            "env", "-u", "STRATA_WATCH", STRATA, "hunt", "--backend=sim", program, "--fixed"
        )
        self.assertRegex(unset.stdout, "no watched run: .*simulator")
        demanded = run(STRATA, "hunt", "--backend=sim", "--watch", program)
        self.assertEqual((demanded.returncode, demanded.stdout), (2, ""))
        self.assertIn("simulator", demanded.stderr)

    def test_one_run_is_watched_with_no_fill_and_its_read_is_confirmed(self) -> None:
        for name in ("libsanitizer-public.so", "libnvrtc.so.13", "nvdisasm"):
            (self.folder / name).touch()
        # The stand-in driver cannot be watched, so these are the records that a watch would leave.
        # As on a GPU, the site has another id there, since the runtime's own frame differs.
        frames = ['"cudaHostAlloc" "" 0 "program" 64 0 0'] + [
            '"" "{}" {} "{module}" {module_offset} 0 0'.format(f["file"] or "", f["line"] or 0, **f)
            for f in hunt(PROGRAM, "pinned", status=1)["findings"][0]["stack"]
        ]
        access = "0 0 0 0 0 0 0 0 0 0 4 0"
        stack = f"{len(frames)} {' '.join(frames)} 1"
        (self.folder / "1.findings").write_text(
            "".join(
                f'"{kind}" "" 1 0 1 77 1 {access} 0 0 "" 0 1 {stack} 0\n'
                for kind in ("uninitialized read", "use after free")
            )
        )
        (self.folder / "1.reads").write_text("77 1 256 8 19 elf:scale.cu:0xc:_Z5scalePf\n")
        script = """echo $STRATA_WATCH $STRATA_ALLOC_FILL_VALUE $STRATA_ALLOC_FILL_MIN_BYTES >>log
            if [ $STRATA_WATCH = true ]; then cp 1.* "$STRATA_REPORT_DIR"; kill -SEGV $$; fi
            exec "$0" pinned"""
        result = run(
            *("env", f"STRATA_WATCH_PATH={self.folder}", STRATA, "hunt", "--json", "--watch"),
            *("--alloc_fill_min_bytes=1", "--ignore=^work", "sh", "-c", script, PROGRAM),
            cwd=self.folder,
        )
        report = json.loads(result.stdout)
        (finding,) = report["findings"]
        self.assertEqual(
            (named_line(finding), span(finding["bytes"])), (line_of("pinned"), (8, 19))
        )
        self.assertEqual((finding["found_by"], finding["reader"]["kernel"]), ("watch", "scale"))
        self.assertNotIn("--watch", finding["reproduce"])
        runs = (self.folder / "log").read_text().splitlines()
        self.assertEqual((len(runs), report["runs"]), (8, 8))
        self.assertEqual([line for line in runs if not line.startswith("false ")], ["true -1"])
        (note,) = report["notes"]
        self.assertIn("other findings too (use after free)", note)

    def test_it_cannot_tell_if_a_file_is_all_noise_or_every_run_fails(self) -> None:
        report = hunt("--compare=x.txt", PROGRAM, "estimate=x.txt", status=2, cwd=self.folder)
        self.assertIn("no result in x.txt holds steady", report["stop_reason"])
        self.assertIn("x.txt", str(report["noise"]))
        failing = hunt(PROGRAM, "fails", status=2)
        self.assertIn("exit status 1 whatever the fill", failing["stop_reason"])
        hunt(PROGRAM, "fails", "pinned", status=1)

    def test_a_program_that_logs_its_environment_is_clean(self) -> None:
        hunt("sh", "-c", 'env | sort; "$0"', PROGRAM, status=0)

    def test_a_program_may_fail_on_the_baseline_before_it_writes_its_file(self) -> None:
        script = 'sums=$("$0" pinned | grep pinned); [ "$sums" != "pinned 61" ] && echo $sums > out'
        report = hunt("--compare=out", "sh", "-c", script, PROGRAM, status=1, cwd=self.folder)
        self.assertEqual(list(map(named_line, report["findings"])), [line_of("pinned")])

    def test_the_command_reproduces_the_change_and_keeps_arguments_as_text(self) -> None:
        (finding,) = hunt(PROGRAM, "pinned", "it's $(touch x); `touch x`", status=1)["findings"]
        self.assertEqual(finding["change"]["before"], "pinned 61")
        again = run("sh", "-c", finding["reproduce"], cwd=self.folder)
        self.assertIn(finding["change"]["after"], again.stdout.splitlines())
        self.assertEqual(list(self.folder.iterdir()), [])

    def test_the_text_report_shows_progress_and_leaves_the_terminal_alone(self) -> None:
        result = run(STRATA, "hunt", "--", PROGRAM, "garbage")
        self.assertIn("run 3: fill 0xff, every site ... differs", result.stderr)
        self.assertIn("{}:{}".format(*line_of("flag")), result.stdout.splitlines()[0])
        self.assertRegex(result.stdout, r"read +byte 0\n")
        self.assertRegex(result.stdout, r"runs +named after \d+, confirmed in \d+ more")
        self.assertIn("\\x1b[2J", result.stdout)
        self.assertNotIn("\x1b", result.stdout)
        (finding,) = hunt(PROGRAM, "garbage", status=1)["findings"]
        self.assertEqual(finding["change"]["after"], "\x1b[2J\ufffd")

    def test_a_crash_is_a_difference(self) -> None:
        (finding,) = hunt(PROGRAM, "crash", status=1)["findings"]
        self.assertEqual(named_line(finding), line_of("flag"))
        self.assertIn("signal 6", finding["change"]["after"])

    def test_a_hang_is_a_difference_and_max_runs_reports_what_is_known(self) -> None:
        report = hunt("--timeout=2s", "--max_runs=5", PROGRAM, "hang", status=2)
        self.assertEqual(report["unresolved"]["change"]["after"], "no exit before the timeout")
        self.assertIn(line_of("flag"), map(named_line, report["unresolved"]["suspects"]))
        self.assertIn("--max_runs=5", report["stop_reason"])

    def test_one_rank_of_several(self) -> None:
        (finding,) = hunt(PROGRAM, "ranks", "pinned", status=1)["findings"]
        self.assertEqual((named_line(finding), finding["processes"]), (line_of("pinned"), 3))

    def test_no_process_outlives_its_run(self) -> None:
        report = hunt(PROGRAM, f"daemon={self.folder}/lock", status=0)
        self.assertNotIn("signal", str(report["notes"]))

    def test_every_run_gets_all_of_standard_input(self) -> None:
        lines = "a line of input\n" * 20000
        (self.folder / "input").write_text(lines)
        with (self.folder / "input").open() as file:
            for source in ({"input": lines}, {"stdin": file}):
                report = hunt(PROGRAM, "input=20000", "pinned", status=1, **source)
                self.assertEqual(list(map(named_line, report["findings"])), [line_of("pinned")])
                self.assertEqual("same standard input" in str(report["notes"]), "input" in source)
        (finding,) = report["findings"]
        self.assertIn(finding["change"]["after"], run("sh", "-c", finding["reproduce"]).stdout)

    def test_a_pipe_that_is_never_closed_does_not_block(self) -> None:
        reader, writer = os.pipe()
        self.addCleanup(os.close, reader)
        self.addCleanup(os.close, writer)
        hunt(PROGRAM, status=0, stdin=reader)

    def test_compared_files_and_before_each(self) -> None:
        program = (PROGRAM, "append=out.txt", "device")
        flags = ("--compare=out.txt", "--before_each=rm -f out.txt")
        (finding,) = hunt(*flags, *program, status=1, cwd=self.folder)["findings"]
        self.assertEqual(finding["change"]["where"], "out.txt, line 4")

        stale = hunt("--compare=out.txt", PROGRAM, status=2, cwd=self.folder)
        self.assertIn("did not write out.txt", stale["stop_reason"])
        failed = hunt("--before_each=echo no database >&2; false", PROGRAM, status=2)
        self.assertIn("no database", failed["stop_reason"])

    def test_ignore_tolerance_and_fills(self) -> None:
        hunt("--ignore=^pinned", PROGRAM, "pinned", status=0)
        # Three floats of 0x3f3f3f3f add 2.24 to a sum of 61.
        hunt("--fills=0,0x3f", "--tolerance=5%", PROGRAM, "pinned", status=0)
        hunt("--fills=0,0x3f", "--abs_tolerance=2.5", PROGRAM, "pinned", status=0)
        hunt("--fills=0,0x3f", "--tolerance=1e-3", PROGRAM, "pinned", status=1)

    def test_it_says_what_the_allocators_flags_keep_from_it(self) -> None:
        nothing = hunt("--alloc_fill_min_bytes=1M", PROGRAM, "pinned", status=2)
        self.assertIn("no block was poisoned", nothing["stop_reason"])
        notes = hunt("--alloc_fill_places=gpu", "--check", PROGRAM, "pinned", status=0)["notes"]
        self.assertIn("left out 1 of the sites", notes[0])
        self.assertIn("The checks made findings", notes[-1])

    def test_it_cannot_tell_if_nothing_is_intercepted(self) -> None:
        reason = hunt(PROGRAM, "nothing", status=2)["stop_reason"]
        for part in ("no allocation was intercepted", "exit status 3", "no work today"):
            self.assertIn(part, reason)
        self.assertIn("No such file", hunt(self.folder / "absent", status=2)["stop_reason"])

    def test_an_interrupt_ends_the_run_and_still_reports(self) -> None:
        with subprocess.Popen(
            [STRATA, "hunt", PROGRAM, "hang"],
            env={**ENVIRONMENT, "TMPDIR": str(self.folder)},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        ) as process:
            assert process.stderr is not None
            next(line for line in process.stderr if line.startswith("run 2"))
            process.send_signal(signal.SIGTERM)
            self.assertIn("interrupted", process.communicate(timeout=60)[0])
        self.assertEqual(process.returncode, 2)
        self.assertEqual(list(self.folder.iterdir()), [])

    def test_the_program_dies_with_a_hunt_that_is_killed(self) -> None:
        os.mkfifo(self.folder / "held")
        with (
            subprocess.Popen(
                [STRATA, "hunt", "--quiet", "sh", "-c", "exec >held; echo up; exec sleep 100"],
                env={**ENVIRONMENT, "TMPDIR": str(self.folder)},
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
            ) as process,
            (self.folder / "held").open() as held,
        ):
            self.assertEqual(held.readline(), "up\n")
            process.kill()
            self.assertEqual(select.select([held], [], [], 60)[0], [held], "it holds the pipe")

    def test_a_bad_flag_is_named(self) -> None:
        for flag in (
            *("--fills=0", "--fills=0,256", "--fills=1,1", "--max_runs=0", "--ignore=("),
            *("--timeout=soon", "--timeout=0", "--tolerance=5", "--abs_tolerance=nan"),
            *("--alloc_fill_value=3", "--compare="),
        ):
            result = run(STRATA, "hunt", flag, PROGRAM)
            self.assertEqual((result.returncode, result.stdout), (2, ""), flag)
            self.assertIn(flag.split("=")[0], result.stderr)


if __name__ == "__main__":
    unittest.main()
