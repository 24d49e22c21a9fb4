"""Compares the intercepts with the newest cuda.h, which scripts/deps.sh pins.

A call that could bear on Strata's memory must be intercepted, or have its reason in
unintercepted_calls.txt.
"""

import functools
import os
import re
import shlex
import subprocess
import unittest
from collections.abc import Iterable
from pathlib import Path

HERE = Path(__file__).resolve().parent
RELEASE = HERE.parents[2] / ".cache/releases/cuda-newest"

# By name, and broadly: a needless match costs one line in the list.
WATCHED = re.compile(
    r"captur|cpy|copy|memset|pool|managed|prefetch|advise|discard|attach|alloc|free|^cuMem"
    r"|(stream|ctx).*(create|destroy|retain|release|reset|detach)|ctxFrom"
    r"|^cuGraph(AddNode|(Exec)?NodeSetParams|ExecUpdate)",
    re.IGNORECASE,
)


def header(name: str) -> Path:
    return next(RELEASE.glob(f"nvidia/*/include/{name}"))


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def without_form(symbol: str) -> str:
    """Drops the suffix that code built for per-thread default streams calls."""
    return re.sub(r"_pt(sz|ds)$", "", symbol)


@functools.cache
def declared() -> set[str]:
    """The symbols that a program built with the header calls, with either default stream."""
    preprocess = [*shlex.split(os.environ["STRATA_TEST_CXX"]), "-E", "-P", "-xc++"]
    text = output_of(*preprocess, header("cuda.h"))
    text += output_of(*preprocess, "-DCUDA_API_PER_THREAD_DEFAULT_STREAM", header("cuda.h"))
    return set(re.findall(r"\bCUresult\s+(cu\w+)\s*\(", text))


@functools.cache
def listing() -> list[str]:
    return output_of(os.environ["STRATA_TEST_INTERCEPTS"]).splitlines()


def intercepts() -> dict[str, int]:
    """Each symbol, and the CUDA version of its signature."""
    return {symbol: int(since) for symbol, since in map(str.split, listing()[1:])}


def listed() -> dict[str, str]:
    """Each symbol, and the reason that stands above it."""
    reasons: dict[str, str] = {}
    for paragraph in (HERE / "unintercepted_calls.txt").read_text().split("\n\n"):
        lines = paragraph.splitlines()
        reason = " ".join(line.lstrip("# ") for line in lines if line.startswith("#"))
        symbols = " ".join(line for line in lines if not line.startswith("#")).split()
        reasons |= dict.fromkeys(symbols, reason)
    return reasons


def unaccounted(symbols: Iterable[str]) -> list[str]:
    known, excused = intercepts(), listed()
    return sorted(
        symbol
        for symbol in symbols
        if WATCHED.search(symbol) and symbol not in known and without_form(symbol) not in excused
    )


@unittest.skipUnless((RELEASE / "packages.txt").exists(), "it needs `scripts/deps.sh releases`")
class NewestHeader(unittest.TestCase):
    maxDiff = None

    def test_it_is_the_one_that_the_intercepts_were_checked_against(self) -> None:
        versions = re.findall(r"#define CUDA_VERSION (\d+)", header("cuda.h").read_text())
        self.assertEqual(versions, [listing()[0]], "kNewestCheckedDriver differs")

    def test_each_watched_call_is_intercepted_or_listed(self) -> None:
        self.assertLessEqual({"cuMemAlloc_v2", "cuStreamBeginRecaptureToGraph_ptsz"}, declared())
        self.assertEqual(unaccounted(declared()), [])

    def test_a_new_call_or_a_new_version_of_one_would_be_noticed(self) -> None:
        invented = [
            "cuCtxCreate_v9",
            "cuGraphAddNode_v9",
            "cuMemAlloc_v9",
            "cuMemPoolShrink",
            "cuStreamResumeRecapture_ptsz",
            "cuTensorCpyAsync",
        ]
        self.assertEqual(unaccounted(invented), invented)

    def test_each_listed_call_has_a_reason_and_needs_it(self) -> None:
        passed_on = {without_form(symbol) for symbol in declared() - intercepts().keys()}
        for symbol, reason in listed().items():
            self.assertTrue(reason, f"{symbol} has no reason")
            self.assertIn(symbol, passed_on, "it is intercepted, or no longer declared")
            self.assertRegex(symbol, WATCHED)

    def test_each_intercept_has_a_version_that_the_resolver_knows(self) -> None:
        """cuGetProcAddress takes a version, and a wrong one would leave the intercept unused."""
        text = header("cudaTypedefs.h").read_text()
        signatures = set(re.findall(r"\bPFN_(cu\w+)\)", text))
        wrong = [
            f"{symbol} {since}"
            for symbol, since in intercepts().items()
            if f"{symbol.split('_')[0]}_v{since}{symbol.removeprefix(without_form(symbol))}"
            not in signatures
        ]
        self.assertEqual(wrong, [])


if __name__ == "__main__":
    unittest.main()
