"""The recipes in docs/ci.md pass a correct program, and fail a faulty one and one that escapes."""

import shutil
import sys
import tempfile
import unittest
from pathlib import Path

from code_checks import CLEAN_ENVIRONMENT, run
from pages import read_page

from surface import BUILD, ROOT

GALLERY = f'exec "{BUILD}/examples/gallery/checks_sim"'
# What ./solver does, and what a failure must then say.
PROGRAMS = {
    f"{GALLERY} overflow --fixed": None,
    f"{GALLERY} overflow": "buffer overflow",
    "true": "no CUDA memory was checked",
}
VARIABLES = {"PATH": f"{BUILD}:{CLEAN_ENVIRONMENT['PATH']}", "STRATA_BACKEND": "sim"}
PROJECT = """cmake_minimum_required(VERSION 3.18)
project(recipe NONE)
add_executable(solver IMPORTED)
set_target_properties(solver PROPERTIES IMPORTED_LOCATION ${CMAKE_SOURCE_DIR}/solver)
"""


def recipe(language: str) -> str:
    snippets = read_page(ROOT / "docs/ci.md").snippets()
    return next(snippet.text for snippet in snippets if snippet.language == language)


class Recipes(unittest.TestCase):
    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory(prefix="a recipe ")
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def check(self, command: list[str], status_of_failure: int) -> None:
        solver = self.folder / "solver"
        for script, complaint in PROGRAMS.items():
            solver.write_text(f"#!/bin/sh\n{script}\n")
            solver.chmod(0o755)
            status = status_of_failure if complaint else 0
            output = run(command, VARIABLES, folder=self.folder, statuses=(status,))
            self.assertIn(complaint or "strata: no findings.", output)

    @unittest.skipUnless(shutil.which("ctest"), "it needs CMake")
    def test_ctest(self) -> None:
        (self.folder / "CMakeLists.txt").write_text(PROJECT + recipe("cmake"))
        (self.folder / "strata.supp").write_text(recipe("text"))
        run(["cmake", "-GNinja", "."], VARIABLES, folder=self.folder)
        self.check(["ctest", "--verbose"], status_of_failure=8)

    def test_pytest(self) -> None:
        """The project does not depend on pytest, so this calls the test as pytest would."""
        (self.folder / "train.py").write_text("import os\nos.execv('./solver', ['solver'])\n")
        code = recipe("python") + "test_training(Path.cwd())\n"
        self.check([sys.executable, "-c", code], status_of_failure=1)
