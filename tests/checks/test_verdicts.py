"""`strata run` as CI uses it: the status, the closing line, suppressions, JSON and SARIF."""

import json
import os
import signal
import subprocess
import tempfile
import unittest
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("STRATA_TEST_BUILD_DIR", ROOT / "build"))
GALLERY = str(BUILD / "examples/gallery/checks_sim")
SUBJECT = str(BUILD / "tests/checks/checks_subject")
SOURCE = "examples/gallery/checks_sim.cc"
LEAK_AND_OVERFLOW = ("sh", "-c", 'cd / && "$0" leak && "$0" overflow', GALLERY)
TOUCH = ("touch", "started")


def marked_line(bug: str) -> int:
    lines = (ROOT / SOURCE).read_text("utf-8").splitlines()
    return next(number for number, line in enumerate(lines, 1) if line.endswith(f"// {bug}"))


class RunTest(unittest.TestCase):
    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def strata(self, status: int, *words: str, **variables: str) -> str:
        """All that it wrote to standard error."""
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("STRATA_", "FLAGS_"))}
        result = subprocess.run(
            [BUILD / "strata", "run", "--backend=sim", *words],
            cwd=self.folder,
            env=inherited | variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=300,
            check=False,
        )
        self.assertEqual(result.returncode, status, result.stderr)
        return result.stderr

    def refused(self, message: str, *flags: str, **variables: str) -> None:
        self.assertIn(message, self.strata(2, *flags, *TOUCH, **variables))
        self.assertFalse((self.folder / "started").exists())

    def read(self, name: str) -> Any:
        return json.loads((self.folder / name).read_text("utf-8"))


class ClosingLine(RunTest):
    def test_a_clean_run_ends_with_one_line(self) -> None:
        self.assertEqual(
            self.strata(0, "--check", GALLERY, "leak", "--fixed"),
            "strata: no findings. Checked: writes outside blocks, writes after free, kernel "
            "faults, frees, leaks. Not covered: reads (try --watch), jumps over a red zone, leaks "
            "in Python and CUDA libraries.\n",
        )
        self.assertEqual(
            self.strata(0, "--check_frees", GALLERY, "overflow"),
            "strata: no findings. Checked: kernel faults, frees. Not covered: reads (try --watch), "
            "writes outside blocks, use after free, leaks.\n",
        )
        self.assertEqual(self.strata(0, GALLERY, "leak"), "")

    def test_a_run_that_showed_nothing_is_not_clean(self) -> None:
        flags = ("--check", "--findings_json=f.json", "--findings_sarif=f.sarif")
        self.assertTrue(self.strata(0, *flags, "true").endswith("no CUDA memory was checked\n"))
        self.assertEqual(self.read("f.json")["verdict"], "nothing_checked")
        self.assertFalse(self.read("f.sarif")["runs"][0]["invocations"][0]["executionSuccessful"])
        errors = self.strata(3, *flags, "sh", "-c", '"$0" leak --fixed; exit 3', GALLERY)
        self.assertIn("no findings, but the program exited with 3.", errors)
        self.assertEqual(self.read("f.json")["verdict"], "program_failed")

    def test_a_finding_that_could_not_be_recorded_is_not_taken_for_none(self) -> None:
        errors = self.strata(2, "--check", "--findings_json=f.json", SUBJECT, "cannot_record")
        self.assertIn("warning: buffer overflow", errors)
        self.assertIn("cannot tell, because 1 finding above could not be recorded", errors)
        self.assertEqual(self.read("f.json")["verdict"], "cannot_tell")
        limited = ("sh", "-c", 'trap "" XFSZ; ulimit -f 0; exec "$0" overflow', GALLERY)
        self.assertIn("no room for its records", self.strata(2, "--check", *limited))

    def test_leaks_can_be_warnings(self) -> None:
        errors = self.strata(0, "--check", "--leaks_are_warnings", GALLERY, "leak")
        self.assertIn("warning: leak: ", errors)
        self.assertIn("no findings (1 leak as a warning).", errors)
        errors = self.strata(1, "--check", *LEAK_AND_OVERFLOW, STRATA_LEAKS_ARE_WARNINGS="yes")
        self.assertIn("the checks made 1 finding (1 leak as a warning)\n", errors)
        self.refused("must be true or false", "--check", STRATA_LEAKS_ARE_WARNINGS="maybe")

    def test_a_watch_that_cannot_run_stops_the_run(self) -> None:
        self.refused("--watch needs a GPU", "--watch")
        self.refused("--watch needs a GPU", "--watch_kernels=f", STRATA_WATCH="1")

    def test_a_flag_that_would_do_nothing_is_refused(self) -> None:
        self.refused("--watch_kernels needs --watch", "--check", "--watch_kernels=f")
        for flag in ("suppressions=f", "findings_json=f", "findings_sarif=f", "leaks_are_warnings"):
            self.refused("needs a check", f"--{flag}")


class Suppressions(RunTest):
    def test_a_file_reaches_every_process_however_it_was_saved(self) -> None:
        text = "# Größe\r\nkind=leak file=checks_sim.cc\r\n"
        for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"):
            (self.folder / "my rules").write_bytes(text.encode(encoding))
            errors = self.strata(1, "--check", "--suppressions=my rules", *LEAK_AND_OVERFLOW)
            self.assertNotIn("leak", errors)
            self.assertIn("the checks made 1 finding (1 suppressed)\n", errors)

    def test_a_folder_does_not_match_the_systems_libraries(self) -> None:
        (self.folder / "rules").write_text("file=lib/")
        self.strata(1, "--check", "--suppressions=rules", GALLERY, "overflow")
        (self.folder / "rules").write_text("file=gallery/")
        self.strata(0, "--check", "--suppressions=rules", GALLERY, "overflow")

    def test_the_flag_beats_the_variable(self) -> None:
        (self.folder / "rules").write_text("kind=leak")
        errors = self.strata(0, "--check", GALLERY, "leak", STRATA_SUPPRESSIONS="rules")
        self.assertIn("no findings (1 suppressed).", errors)
        self.strata(1, "--check", "--suppressions=", GALLERY, "leak", STRATA_SUPPRESSIONS="rules")

    def test_a_bad_file_stops_the_run(self) -> None:
        (self.folder / "rules").write_text("kind=leak\n\nkind=laek\n")
        self.refused("rules, line 3: no finding is of", "--check", "--suppressions=rules")
        self.refused("cannot open missing", "--check", STRATA_SUPPRESSIONS="missing")


class Outputs(RunTest):
    def test_json_has_every_processes_findings(self) -> None:
        (self.folder / "rules").write_text("\nkind=leak")
        flags = ("--check", "--suppressions=rules", "--findings_json=f.json")
        errors = self.strata(1, *flags, *LEAK_AND_OVERFLOW)
        report = self.read("f.json")
        self.assertEqual((report["version"], report["verdict"]), (1, "findings"))
        overflow, leak = sorted(report["findings"], key=lambda finding: finding["kind"])
        self.assertEqual((leak["severity"], leak["suppressed_by_line"]), ("suppressed", 2))
        self.assertEqual(overflow["allocated_at"]["location"]["line"], marked_line("overflow"))
        self.assertIn(overflow["text"], errors)
        self.assertNotEqual(leak["process"], overflow["process"])

    def test_a_crash_and_a_clean_run_are_written_too(self) -> None:
        flags = ("--check", "--findings_json=f.json", "--findings_sarif=f.sarif", "--report_dir=.")
        self.strata(-signal.SIGKILL, *flags, SUBJECT, "killed")
        report = self.read("f.json")
        self.assertEqual(report["program_signal"], signal.SIGKILL)
        self.assertEqual([finding["kind"] for finding in report["findings"]], ["buffer overflow"])
        self.strata(0, *flags, GALLERY, "leak", "--fixed", os.fsdecode(b"\xe9"))
        self.assertEqual(self.read("f.json")["verdict"], "clean")
        self.assertEqual(self.read("f.sarif")["runs"][0]["results"], [])

    def test_sarif_has_rules_levels_and_lines(self) -> None:
        flags = ("--check", "--leaks_are_warnings", "--findings_sarif=f.sarif")
        self.strata(1, *flags, *LEAK_AND_OVERFLOW)
        (run,) = self.read("f.sarif")["runs"]
        overflow, leak = sorted(run["results"], key=lambda result: result["ruleId"])
        self.assertEqual((overflow["level"], leak["level"]), ("error", "warning"))
        self.assertIn(overflow["ruleId"], [rule["id"] for rule in run["tool"]["driver"]["rules"]])
        place = overflow["locations"][0]["physicalLocation"]
        self.assertRegex(place["artifactLocation"]["uri"], f"^file:///.*{SOURCE}$")
        self.assertEqual(place["region"], {"startLine": marked_line("overflow")})

    def test_without_lines_sarif_names_the_binary(self) -> None:
        self.strata(1, "--check", "--findings_sarif=f.sarif", "env", "PATH=/no", GALLERY, "leak")
        (result,) = self.read("f.sarif")["runs"][0]["results"]
        place = result["locations"][0]["physicalLocation"]
        self.assertRegex(place["artifactLocation"]["uri"], "/checks_sim$")

    def test_no_input_is_written_over(self) -> None:
        rules = self.folder / "rules"
        rules.write_text("kind=leak")
        (self.folder / "link").symlink_to("rules")
        for flag in ("--findings_json", "--findings_sarif", "--trace_file"):
            self.refused("would overwrite", "--check", "--suppressions=rules", f"{flag}=link")
            self.assertIn(
                "would overwrite", self.strata(2, "--check", f"{flag}=link", "cat", "rules")
            )
        for flag in ("--findings_sarif", "--trace_file"):
            self.refused("would overwrite", "--check", "--findings_json=new", f"{flag}=./new")
        self.assertEqual(rules.read_text(), "kind=leak")

    def test_a_flag_without_its_value_does_not_destroy_the_program(self) -> None:
        program = self.folder / "solver"
        for content in (Path(GALLERY).read_bytes(), b"#!/bin/sh\n"):
            program.write_bytes(content)
            for flag in ("--findings_json", "--findings_sarif", "--trace_file"):
                self.refused("names a program, './solver'", "--check", flag, "./solver")
            self.assertEqual(program.read_bytes(), content)

    def test_a_file_that_cannot_be_written_is_an_error(self) -> None:
        self.refused("cannot write no/f: No such file", "--check", "--findings_json=no/f")
        self.refused("name a file", "--check", "--findings_json=/dev/stdout")
        errors = self.strata(2, "--check", "--findings_json=/dev/full", GALLERY, "leak", "--fixed")
        self.assertIn("No space left", errors)

    def test_an_earlier_verdict_does_not_outlive_a_run_that_cannot_start(self) -> None:
        for status, words in ((127, ["./missing"]), (2, ["--suppressions=missing", "true"])):
            (self.folder / "f.json").write_text('{"verdict": "clean"}')
            self.strata(status, "--check", "--findings_json=f.json", *words)
            self.assertEqual((self.folder / "f.json").read_text(), "")


if __name__ == "__main__":
    unittest.main()
