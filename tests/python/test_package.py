"""The package without a framework. Each case runs on the simulator, in a fresh process."""

import re
import tempfile
import unittest
from pathlib import Path

from sim_support import simulate
from support import ROOT, run_code, run_injected

from strata_alloc import _library


class Api(unittest.TestCase):
    def test_importing_loads_no_framework(self) -> None:
        self.assertEqual(simulate("print({'torch', 'cupy'} & set(sys.modules))"), "set()\n")

    def test_each_call_that_takes_a_size_has_its_argument_types(self) -> None:
        """Without them, ctypes cuts the size to 32 bits."""
        header = (ROOT / "include/strata/strata.h").read_text()
        takes_a_size = set(re.findall(r"STRATA_API .* (strata_\w+)\([^)]*size_t", header))
        sources = (path.read_text() for path in _library.PACKAGE.rglob("*.py"))
        called = set(re.findall(r"\.(strata_\w+)", "".join(sources))) & takes_a_size
        self.assertIn("strata_malloc_async", called)
        self.assertEqual(called - set(_library._ARGUMENTS), set())

    def test_statistics_peaks_and_trim(self) -> None:
        output = simulate(
            "block, kept = allocate(3 << 20), strata_alloc.stats('pinned')",
            "library().strata_free_host(block)",
            "strata_alloc.trim()",
            "freed = strata_alloc.stats('pinned')",
            "strata_alloc.reset_peaks('pinned')",
            "print(kept.live_bytes, freed.peak_live_bytes, freed.reserved_bytes, freed.frees)",
            "print(strata_alloc.stats('pinned').peak_live_bytes, strata_alloc.stats().allocations)",
        )
        self.assertEqual(output, "3145728 3145728 0 1\n0 0\n")

    def test_fill_nests_and_is_undone_by_an_exception(self) -> None:
        output = simulate(
            "show = lambda: print(ctypes.string_at(allocate(2), 2).hex())",
            "def fail():",
            "    with strata_alloc.fill():",
            "        with strata_alloc.fill(7):",
            "            show()",
            "        show()",
            "        raise KeyError",
            "error_of(fail)",
            "print(strata_alloc.get_option('alloc_fill_value'))",
        )
        self.assertEqual(output, "0707\nffff\n-1\n")

    def test_any_option_can_be_set_until_the_first_use(self) -> None:
        output = simulate(
            "print(strata_alloc.get_option('tight_memory'))",
            "strata_alloc.set_option('tight_memory', True)",
            "strata_alloc.stats()",
            "print(strata_alloc.get_option('tight_memory'))",
            "print(error_of(strata_alloc.set_option, 'tight_memory', False))",
        )
        self.assertRegex(output, "^false\ntrue\nError: tight_memory cannot change")

    def test_errors_name_their_cause(self) -> None:
        cases = {
            "strata_alloc.set_option, 'alloc_fill_valu', 1": "^Error: .*alloc_fill_value",
            "strata_alloc.set_option, 'alloc_fill_value', '1\\0x'": "^ValueError: .*null",
            "strata_alloc.fill(256).__enter__": "^Error: .*255",
            "strata_alloc.stats, 'gpu'": "^ValueError: A place is",
            "strata_alloc.stats, -1": "^ValueError: A place is",
            "strata_alloc.stats, 5": "^Error: There is no device 5",
            "allocate, 1 << 60": "^OutOfMemoryError: Out of memory on pinned",
        }
        lines = simulate(*(f"print(error_of({call}).splitlines()[0])" for call in cases))
        for line, pattern in zip(lines.splitlines(), cases.values(), strict=True):
            self.assertRegex(line, pattern)


class Injected(unittest.TestCase):
    """The import hook, with a stand-in for a PyTorch that is too old."""

    def import_torch(self, cuda: str | None, *flags: str) -> str:
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "torch.py").write_text(
                "from types import SimpleNamespace as S\n"
                f"__version__, version = '1.0', S(cuda={cuda!r}, git_version='')\n"
                "cuda = S(get_allocator_backend=str, is_initialized=bool)\n"
            )
            code = "import importlib.util; importlib.util.find_spec('torch'); import torch"
            return run_injected(code, *flags, PYTHONPATH=f"{folder}:{ROOT / 'python'}")

    def test_a_failure_is_reported_once_and_the_script_goes_on(self) -> None:
        output = self.import_torch("13.0")
        self.assertEqual(output.count("keeps its own allocator. Strata needs PyTorch 2.11"), 1)

    def test_nothing_happens_without_cuda_or_when_switched_off(self) -> None:
        self.assertNotIn("PyTorch", self.import_torch(None))
        self.assertNotIn("PyTorch", self.import_torch("13.0", "--torch_allocator=false"))


class StartUp(unittest.TestCase):
    """Python runs the .pth file before 3.15, and the .start file from then on."""

    SHOW = (
        "import sys; print('strata_alloc' in sys.modules, 'strata_alloc._injected' in sys.modules)"
    )

    def test_the_hook_starts_only_under_injection(self) -> None:
        self.assertIn("True True\n", run_injected(self.SHOW))
        code = f"import site; site.addsitedir({str(ROOT / 'python')!r}); {self.SHOW}"
        self.assertEqual(run_code(code), "False False\n")

    def test_the_entry_point_does_the_same(self) -> None:
        entry = (ROOT / "python/strata_alloc.start").read_text().strip()
        code = f"import os, pkgutil; start = pkgutil.resolve_name({entry!r})"
        preload = "os.environ['LD_PRELOAD'] = '/lib/libstrata_preload.so'"
        output = run_code(f"{code}; start(); {self.SHOW}; {preload}; start(); {self.SHOW}")
        self.assertEqual(output, "False False\nTrue True\n")


class Frames(unittest.TestCase):
    def test_a_leak_is_reported_at_its_lines(self) -> None:
        code = """if True:
            import ctypes
            from strata_alloc._library import library
            def leaks():
                yield library().strata_malloc_cpu(ctypes.byref(ctypes.c_void_p()), 10)
            for _ in range(5000):  # Warm code runs differently.
                list(leaks())
        """
        self.assertIn(
            "5000 blocks (cpu), never freed\n  allocated at <string>:5 in leaks\n"
            "    from <string>:7 in <module>\n",
            run_code(code, STRATA_CHECK_LEAKS="1"),
        )
