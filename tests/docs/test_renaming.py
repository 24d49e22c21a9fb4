"""The README's recipe turns an ordinary CUDA program into one that allocates through Strata."""

import csv
import os
import shutil
import tempfile
import unittest
from pathlib import Path

from code_checks import run
from pages import read_page
from shell import DRIVER

from surface import BUILD, ROOT

NVCC = os.environ.get("STRATA_TEST_NVCC", "")
SIZES = [100, 200, 300, 400, 600, 700, 800, 900, 1000, 1024]  # Of the blocks in solver.cu.


@unittest.skipUnless(NVCC, "it needs the CUDA Toolkit")
class Renaming(unittest.TestCase):
    folder: Path

    @classmethod
    def setUpClass(cls) -> None:
        cls.folder = Path(tempfile.mkdtemp())
        cls.addClassCleanup(shutil.rmtree, cls.folder)
        shutil.copy(Path(__file__).with_name("solver.cu"), cls.folder)
        (cls.folder / "build").symlink_to(BUILD)
        (cls.folder / "include").symlink_to(ROOT / "include")
        snippets = read_page(ROOT / "README.md").snippets()
        (recipe,) = (snippet.text for snippet in snippets if snippet.text.startswith("sed "))
        path = f"{Path(NVCC).parent}:{os.environ['PATH']}"
        run(["bash", "-ec", recipe], {"PATH": path}, folder=cls.folder)

    def run_solver(self, *arguments: str, **variables: str) -> str:
        """Checks that Strata served and took back each block. Returns what the program printed."""
        trace = self.folder / "trace.csv"
        variables["STRATA_TRACE_FILE"] = str(trace)
        # From another folder, so that only the recipe's run path can find the library.
        printed = run([self.folder / "solver", *arguments], variables, folder=ROOT)
        rows = list(csv.DictReader(trace.read_text().splitlines()))
        for action in ("allocate", "free"):
            sizes = [int(row["Size"]) for row in rows if row["Action"] == action]
            self.assertEqual(sorted(sizes), SIZES, action)
        return printed

    def test_on_the_stand_in_driver(self) -> None:
        self.assertEqual(self.run_solver(LD_LIBRARY_PATH=str(DRIVER.parent)), "")

    @unittest.skipUnless(Path("/dev/nvidiactl").exists(), "it needs a GPU")
    def test_on_a_gpu(self) -> None:
        self.assertEqual(self.run_solver("launch"), "81\n")
