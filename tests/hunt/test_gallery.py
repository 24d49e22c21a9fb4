"""Each uninitialized read in the gallery is found at its line, and its fixed twin is clean."""

import importlib.util
import math
import sys
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from hunting import BUILD, ROOT, hunt, marked_line, named_line, run, span

GALLERY = Path("examples/gallery")
NO_GPU = 77
HAS_TORCH = importlib.util.find_spec("torch") is not None


class GalleryTest(unittest.TestCase):
    def command_for(self, path: Path, *flags: str) -> list[str | Path]:
        program = BUILD / GALLERY / path.stem
        command: list[str | Path] = [sys.executable, path] if path.suffix == ".py" else [program]
        if not flags and (not Path(command[0]).exists() or run(*command).returncode == NO_GPU):
            self.skipTest("it needs nvcc and a GPU")
        return command

    def culprit_in(self, path: Path, command: list[str | Path], *flags: str) -> tuple[Any, Any]:
        """The report, and its one finding, which is at the marked line."""
        report = hunt(*flags, "--", *command, status=1)
        self.assertEqual(
            list(map(named_line, report["findings"])),
            [marked_line(path, "Strata names this line.")],
            report,
        )
        return report, report["findings"][0]

    def check(self, source: str, place: str, read: tuple[int, int], *flags: str) -> Any:
        """Hunts with no watch, and returns what reads the culprit."""
        path = ROOT / GALLERY / source
        command = self.command_for(path, *flags)
        report, finding = self.culprit_in(path, command, "--nowatch", *flags)
        self.assertEqual((finding["place"], span(finding["bytes"])), (place, read), report)
        self.assertLessEqual(finding["named_after_runs"], 2 * math.log2(report["sites"]) + 6)
        hunt(*flags, "--", *command, "--fixed", status=0)
        return finding["reader"]

    def check_watched(self, source: str, read: tuple[int, int]) -> Any:
        path = ROOT / GALLERY / source
        report, finding = self.culprit_in(path, self.command_for(path))
        if not report["watched"]:
            self.skipTest(report["method"])
        self.assertEqual((finding["found_by"], span(finding["bytes"])), ("watch", read), report)
        stages = ("named_after_runs", "runs_to_confirm", "runs_to_narrow")
        self.assertLessEqual(sum(finding[stage] for stage in stages), 8, report)
        return finding["reader"]

    def assert_launched(self, reader: Any, source: Path, call: str) -> None:
        name, line = named_line(reader["launch"])
        self.assertEqual(name, source.name)
        self.assertIn(call, source.read_text("utf-8").splitlines()[line - 1])

    def assert_kernel(self, reader: Any, source: str, kernel: str) -> None:
        self.assertEqual(reader["kernel"], kernel)
        self.assert_launched(reader, ROOT / GALLERY / source, kernel + "<<<")

    def test_simulator(self) -> None:
        self.assertIsNone(self.check("uninitialized_sim.cc", "gpu:0", (256, 259), "--backend=sim"))

    def test_device(self) -> None:
        source, read = "uninitialized_device.cu", (16380, 16383)
        self.assert_kernel(self.check(source, "gpu:0", read), source, "diffuse")
        self.assert_kernel(self.check_watched(source, read), source, "diffuse")

    def test_pinned(self) -> None:
        source, read = "uninitialized_pinned.cu", (232 * 8, 255 * 8 + 3)
        # Only the watch follows the poison through the copy.
        self.assert_launched(self.check(source, "pinned", read), ROOT / GALLERY / source, "Memcpy")
        self.assert_kernel(self.check_watched(source, read), source, "add_weights")

    def test_managed(self) -> None:
        source, read = "uninitialized_managed.cu", (8, 31)
        self.assert_kernel(self.check(source, "managed", read), source, "track_peaks")
        self.assert_kernel(self.check_watched(source, read), source, "track_peaks")

    @unittest.skipUnless(HAS_TORCH, "it needs PyTorch")
    def test_torch(self) -> None:
        source, read = "uninitialized_torch.py", (23 * 64, 24 * 64 - 1)
        path = ROOT / GALLERY / source
        self.assert_launched(self.check(source, "gpu:0", read), path, "batch * mask")
        self.assert_launched(self.check_watched(source, read), path, "batch * mask")

    @unittest.skipUnless(HAS_TORCH, "it needs PyTorch")
    def test_the_kernel_is_named_where_the_watch_is_blind(self) -> None:
        self.command_for(ROOT / GALLERY / "uninitialized_torch.py")
        path = ROOT / "tests/hunt/torch_blind_reads.py"
        with ThreadPoolExecutor() as pool:
            hunts = {
                case: pool.submit(hunt, sys.executable, path, case, status=1)
                for case in ("product", "attention")
            }
        for case, report in hunts.items():
            with self.subTest(case):
                (finding,) = report.result()["findings"]
                self.assertEqual(named_line(finding), marked_line(path, "# allocation"))
                self.assertEqual(span(finding["bytes"]), (1024 * 256, 1664 * 256 - 1))
                reader = finding["reader"]
                self.assertTrue(reader["kernel"], reader)
                self.assertEqual(named_line(reader["launch"]), marked_line(path, f"# {case}"))


if __name__ == "__main__":
    unittest.main()
