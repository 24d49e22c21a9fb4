"""Every snippet in the pages, and every example in the command's help, compiles or runs."""

import json
import tempfile
import unittest
from pathlib import Path

from code_checks import check_python, compile_together, run
from pages import PAGES, Snippet, snippets_in
from shell import Checkout

from surface import BUILD, commands, help_of

LANGUAGES = {"c", "cpp", "cmake", "python", "sh", "console", "csv", "json", "text"}


class SnippetTest(unittest.TestCase):
    def new_checkout(self) -> Checkout:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        return Checkout(Path(folder.name))


class Snippets(SnippetTest):
    def test_each_names_a_language(self) -> None:
        snippets = [snippet for page in PAGES for snippet in page.snippets()]
        self.assertEqual([str(each) for each in snippets if each.language not in LANGUAGES], [])

    def test_c(self) -> None:
        compile_together(snippets_in("c"))

    def test_cpp(self) -> None:
        compile_together(snippets_in("cpp"))

    def test_python(self) -> None:
        for snippet in snippets_in("python"):
            with self.subTest(str(snippet)):
                check_python(snippet.text)

    def test_shell(self) -> None:
        for page in PAGES:
            checkout = self.new_checkout()
            checks = {"sh": checkout.check_commands, "console": checkout.check_session}
            for snippet in page.snippets():
                if snippet.language in checks:
                    with self.subTest(str(snippet)):
                        checks[snippet.language](snippet.text)

    def test_traces_and_json(self) -> None:
        for snippet in snippets_in("csv", "json"):
            with self.subTest(str(snippet)):
                if snippet.language == "json":
                    json.loads(snippet.text)
                else:
                    run([BUILD / "strata", "replay", "-", "--device=sim"], text=snippet.text)

    def test_the_examples_in_help(self) -> None:
        checkout = self.new_checkout()
        for command in commands():
            with self.subTest(command):
                checkout.check_commands(help_of(command, "--help").split("\nExample:\n")[1])


class Mistakes(SnippetTest):
    def test_in_compiled_code(self) -> None:
        with self.assertRaisesRegex(AssertionError, r"page\.md:8:.*missing"):
            compile_together([Snippet("page.md", 7, "cpp", "int a;\nint b = missing;\n")])

    def test_in_python(self) -> None:
        for code, message in (
            ("import strata_alloc.torch\nstrata_alloc.torch.enable()", "torch.enable"),
            ("import strata_alloc\nstrata_alloc.trim(0)", "TypeError"),
        ):
            with self.assertRaisesRegex(AssertionError, message):
                check_python(code)

    def test_in_commands(self) -> None:
        checkout = self.new_checkout()
        for line, message in (
            ("strata run --fill=255 -- ./solver", "there is no flag"),
            ("strata replay missing.csv", "missing.csv"),
            ("JOBS=1 scripts/missing.sh", "has no"),
            ("scripts/bench.sh --quickly", "has no"),
            ("meson setup build -Dtest=disabled", "has no"),
            ("ninja -C build benches", "has no"),
        ):
            with self.assertRaisesRegex(AssertionError, message):
                checkout.check_commands(line)
        with self.assertRaisesRegex(AssertionError, "does not print"):
            checkout.check_session("$ strata --version\nstratum 0.1.0\n")
