"""A hunt takes less than four times the memory of the output that it compares."""

import re
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

from hunting import BUILD, ENVIRONMENT, STRATA

PROGRAM = BUILD / "tests/hunt/large_output"
OUTPUT_BYTES = 12_000_000
# Meson sets this, which has the C library touch memory that is only reserved.
PLAIN_MALLOC = {name: value for name, value in ENVIRONMENT.items() if name != "MALLOC_PERTURB_"}


def status_and_peak_bytes(command: list[str]) -> tuple[int, int]:
    """Of the process alone. The peak that wait4() gives would be that of its largest child."""
    peak = 0
    with subprocess.Popen(
        command, env=PLAIN_MALLOC, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL
    ) as process:
        while process.poll() is None:
            status = Path(f"/proc/{process.pid}/status").read_text("utf-8")
            if found := re.search(r"VmHWM:\s*(\d+) kB", status):
                peak = int(found[1]) * 1024
            time.sleep(0.005)
    return process.returncode, peak


class MemoryTest(unittest.TestCase):
    def check(self, form: str, *, is_faulty: bool, file: Path | None = None) -> None:
        flags = [f"--compare={file}"] if file else []
        program = [str(PROGRAM), form, str(OUTPUT_BYTES), "faulty" if is_faulty else "correct"]
        command = [str(STRATA), "hunt", "--quiet", *flags, *program, *([str(file)] if file else [])]
        status, peak = status_and_peak_bytes(command)
        self.assertEqual(status, int(is_faulty))
        self.assertGreater(peak, OUTPUT_BYTES)
        self.assertLess(peak, 4 * OUTPUT_BYTES)

    def test_a_culprit_in_standard_output(self) -> None:
        for form in ("table", "digits", "long_lines", "wordings"):
            with self.subTest(form):
                self.check(form, is_faulty=True)

    def test_noise_in_a_compared_file(self) -> None:
        for form in ("shuffled", "last_digits", "noisy_wordings", "floats"):
            with self.subTest(form), tempfile.TemporaryDirectory() as folder:
                self.check(form, is_faulty=False, file=Path(folder) / "results")


if __name__ == "__main__":
    unittest.main()
