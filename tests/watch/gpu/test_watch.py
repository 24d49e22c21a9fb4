"""On a GPU, one watched run names each planted bug, and correct programs give no finding.

All the checks run side by side. Choose some with -k.
"""

import unittest
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path

from planted_bugs import BUGS, Bug
from programs import HERE, ROOT, Program, run, run_watched
from reports import WARNING, Finding, line_of, require_findings, require_no_finding

Checks = dict[str, Callable[[], None]]

RUNTIME_CASES = (
    "random_bits_are_sorted",
    "every_word_is_data",
    "padding_is_copied",
    "a_graph_allocates",
    "threads_share_the_heap",
    "the_device_is_reset",
)
TORCH_CASES = (
    "compiled",
    "layers",
    "attention",
    "selections",
    "indexing",
    "numerics",
    "optimizers",
    "streams",
)


def is_named(bug: Bug, *flags: str) -> None:
    result = run_watched([*bug.program.command(), *bug.arguments], flags)
    require_findings(result, *bug.findings())
    result.require(result.status == bug.status, f"The exit status is not {bug.status}.")
    if bug.arguments and bug.status == 1 and not bug.fault:
        result.require(" passed\n" in result.output, "The program did not carry on.")


def is_clean(program: Program, *arguments: str) -> None:
    require_no_finding(run_watched([*program.command(), *arguments]))


def other_kernels_are_not_watched() -> None:
    bug = BUGS["device_memory"]
    command = [*bug.program.command(), *bug.arguments]
    require_no_finding(run_watched(command, ["--watch_kernels=enumerate"]))


def is_named_when_linked(bug: Bug, program: Program) -> None:
    command = [*program.command(), *bug.arguments]
    watch = {"STRATA_WATCH": "1"}
    result = run(command, watch)
    require_findings(result, *bug.findings())
    result.require(result.status == 1, "The status is not 1.")
    require_no_finding(run([*command, "--fixed"], watch))


def zeros_hide_only_unwritten_reads() -> None:
    zeros = "--alloc_fill_value=0"
    bug = BUGS["device_memory"]
    require_no_finding(run_watched([*bug.program.command(), *bug.arguments], [zeros]))
    is_named(BUGS["read_after"], zeros)
    is_named(BUGS["read_after_free"], zeros)


def a_double_free_is_named() -> None:
    source = ROOT / "examples/gallery/double_free.cu"
    program = Program(source)
    result = run_watched(program.command())
    for words in (f"{WARNING}double free", line_of(source, "Strata names this line")):
        result.require(words in result.report, f"It does not say {words}.")
    result.require(result.status == 1, "The status is not 1.")
    is_clean(program, "--fixed")


def kernel_faults() -> Checks:
    """Faults that no poison leads up to, however the program goes on."""
    program = Program(ROOT / "tests/preload/gpu/faults.cu", ["-lcuda"])
    linked = program.linked()

    def is_reported(fault: str, kind: str, kernel: str, ending: str) -> None:
        finding = Finding(kind, kernel, {"launched": line_of(program.source, f"// {fault}")})
        results = [run_watched([*program.command(), fault, ending])]
        if ending in ("return", "free"):  # The others never call Strata's functions again.
            results.append(run([*linked.command(), fault, ending], {"STRATA_WATCH": "1"}))
        for result in results:
            require_findings(result, finding)
            result.require(result.status == 1, "The status is not 1.")

    endings = ("return", "free", "reset", "release", "sync", "copy", "poll")
    cases = [
        *(("wild", "illegal address", "scatter", ending) for ending in endings),
        ("misaligned", "misaligned address", "misalign", "free"),
        ("assert", "device assert", "insist", "free"),
        ("trap", "kernel fault", "trap", "free"),
    ]
    return {f"fault_{case[0]}_then_{case[3]}": partial(is_reported, *case) for case in cases}


def correct_programs() -> Checks:
    checks: Checks = {}
    for element in ("char", "short", "double", "Padded"):
        thrust = Program(HERE / "thrust_algorithms.cu", [f"-DELEMENT={element}"])
        checks[f"thrust_{element}"] = partial(is_clean, thrust)
    checks["cub"] = partial(is_clean, Program(HERE / "cub_algorithms.cu"))
    checks["cublas"] = partial(is_clean, Program(HERE / "blas.cu", [], ["cublas", "cublasLt"]))
    checks["cufft"] = partial(is_clean, Program(HERE / "fft.cu", [], ["cufft"]))
    runtime, torch = Program(HERE / "correct.cu"), Program(HERE / "torch_correct.py")
    checks |= {case: partial(is_clean, runtime, case) for case in RUNTIME_CASES}
    return checks | {f"torch_{case}": partial(is_clean, torch, case) for case in TORCH_CASES}


def all_checks() -> Checks:
    """The slowest come first."""
    checks = {f"correct_{name}": check for name, check in correct_programs().items()}
    for name, bug in BUGS.items():
        checks[f"bug_{name}"] = partial(is_named, bug)
        checks[f"fixed_{name}"] = partial(is_clean, bug.program, *bug.arguments, "--fixed")
    linked, faulting = BUGS["gallery_missing_record_stream"], BUGS["then_faults"]
    return (
        checks
        | kernel_faults()
        | {
            "kernels_included": partial(
                is_named, BUGS["device_memory"], "--watch_kernels=absent,tri*e"
            ),
            "kernels_excluded": other_kernels_are_not_watched,
            "linked": partial(is_named_when_linked, linked, linked.program),
            "linked_then_faults": partial(
                is_named_when_linked, faulting, faulting.program.linked()
            ),
            "zeros": zeros_hide_only_unwritten_reads,
            "double_free": a_double_free_is_named,
        }
    )


class Outcome(unittest.FunctionTestCase):
    """Waits for a check that is already under way."""

    def __str__(self) -> str:
        return self.shortDescription() or ""


def skip() -> None:
    raise unittest.SkipTest("there is no GPU")


def load_tests(loader: unittest.TestLoader, *_: object) -> unittest.TestSuite:
    checks = all_checks()
    patterns = loader.testNamePatterns or ["*"]
    has_gpu = Path("/dev/nvidiactl").exists()
    pool = ThreadPoolExecutor(len(checks))  # It is `run` that limits the processes.
    return unittest.TestSuite(
        Outcome(pool.submit(check).result if has_gpu else skip, description=name)
        for name, check in checks.items()
        if any(fnmatchcase(name, pattern) for pattern in patterns)
    )


if __name__ == "__main__":
    unittest.main()
