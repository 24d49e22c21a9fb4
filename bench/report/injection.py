"""The injection suite: one unmodified program, with and without `strata run`."""

import re
import subprocess
import time
from statistics import median

from report.build import build_target
from report.process import EXIT_NO_DEVICE, NoDeviceError, cause_of_death, last_line
from report.results import number
from report.suite import BenchError, Config, Outcome, Suite
from report.table import MISSING, Table

PROGRAM = "bench/preload/calls"
WHOLE = "once"  # Timed from outside, start-up and exit included.
FIRST_PINNED = "first_pinned:1073741824"

CASES = {
    "device:4096": "cudaMalloc + cudaFree, 4 KiB",
    "device:1048576": "cudaMalloc + cudaFree, 1 MiB",
    "device:67108864": "cudaMalloc + cudaFree, 64 MiB",
    "pinned:1048576": "cudaMallocHost + cudaFreeHost, 1 MiB",
    "async:4096": "cudaMallocAsync + cudaFreeAsync, 4 KiB, on a created stream",
    "async_default:4096": "cudaMallocAsync + cudaFreeAsync, 4 KiB, on the default stream",
    "managed:4194304": "cudaMallocManaged + cudaFree, 4 MiB",
    "managed_touched:4194304": "cudaMallocManaged + a kernel + cudaFree, 4 MiB",
    FIRST_PINNED: "A first cudaMallocHost, 1 GiB",
    "wait": "cudaDeviceSynchronize alone, which each free includes",
    "thrust": "Build and sort 2^20 ints with Thrust",
    "launches": "100 launches, no allocation",
    WHOLE: "A whole program that allocates once",
}
# These are differences, which the program takes within one process.
CHECK_COSTS = {
    "check:copy": "cuMemcpyDtoDAsync",
    "check:memset": "cuMemsetD8Async",
}

# The flags of `strata run`, or None to run without it.
VARIANTS: dict[str, tuple[str, ...] | None] = {
    "plain": None,
    "strata run": (),
    "--defer_free": ("--defer_free",),
    "--alloc_fill_value=255": ("--alloc_fill_value=255",),
}
MAIN_VARIANTS = ("plain", "strata run")
MAIN_ONLY = {FIRST_PINNED, *CHECK_COSTS}  # They are slow, and the flags would tell nothing new.
WHOLE_ROUNDS = 7  # CUDA's start-up varies by more than Strata adds.

Samples = dict[str, dict[str, list[float]]]  # Nanoseconds, by case and variant.


def build(config: Config) -> None:
    """Only a build with the CUDA Toolkit has the program, and only a GPU can run it."""
    if not config.simulate and (config.build_dir / PROGRAM).parent.is_dir():
        build_target(config, "bench-injection")


def run_program(config: Config, variant: str, cases: list[str]) -> dict[str, str]:
    """What the program printed, by name."""
    flags = VARIANTS[variant]
    launcher = [] if flags is None else [str(config.build_dir / "strata"), "run", *flags, "--"]
    command = [*launcher, str(config.build_dir / PROGRAM), str(config.sample_seconds), *cases]
    timeout = None if config.deadline is None else max(config.deadline - time.monotonic(), 0)
    start = time.perf_counter_ns()
    process = subprocess.run(command, capture_output=True, text=True, timeout=timeout, check=False)
    elapsed = time.perf_counter_ns() - start
    if process.returncode == EXIT_NO_DEVICE:
        raise NoDeviceError(last_line(process.stderr))
    if process.returncode != 0 or "strata: warning" in process.stderr:
        raise BenchError(f"{variant}: {cause_of_death(process.returncode, process.stderr)}")
    return dict(line.split("\t") for line in process.stdout.splitlines()) | {WHOLE: str(elapsed)}


def table(samples: Samples) -> Table:
    """Medians, each with its speed-up over the plain run."""

    def cell(times: dict[str, list[float]], variant: str) -> str:
        if not times.get(variant):
            return MISSING
        text = number(median(times[variant]) / 1000)
        if variant == "plain":
            return text
        return f"{text} ({number(median(times['plain']) / median(times[variant]))}x)"

    rows = [
        [title, *(cell(samples[case], variant) for variant in VARIANTS)]
        for case, title in CASES.items()
        if case in samples
    ]
    return Table("An unmodified program: microseconds (speed-up)", ["", *VARIANTS], rows).compact()


def check_table(samples: Samples) -> Table:
    """The plain column would be zero but for noise."""

    def cell(times: list[float] | None) -> str:
        return f"{median(times):.1f}" if times else MISSING

    rows = [
        [title, *(cell(samples[case].get(variant)) for variant in MAIN_VARIANTS)]
        for case, title in CHECK_COSTS.items()
        if case in samples
    ]
    header = ["", "plain (noise)", "strata run"]
    return Table(
        "The check of a copy's bounds: nanoseconds added to a call", header, rows
    ).compact()


def plan(config: Config) -> list[tuple[str, list[str]]]:
    """The processes of one repetition, each with its variant and its cases."""
    chosen = [c for c in CASES | CHECK_COSTS if re.search(config.case_filter, f"injection/{c}/")]
    runs = []
    for variant in VARIANTS:
        left_out = {WHOLE} if variant in MAIN_VARIANTS else {WHOLE, *MAIN_ONLY}
        if cases := [case for case in chosen if case not in left_out]:
            runs.append((variant, cases))
    if WHOLE in chosen and not config.quick:
        runs += [(variant, [WHOLE]) for variant in MAIN_VARIANTS] * WHOLE_ROUNDS
    return runs


def run(config: Config) -> Outcome:
    """The variants take turns, so that drift reaches all of them."""
    if config.simulate or not (config.build_dir / PROGRAM).exists():
        return Outcome(notes=["The injection suite needs a GPU and the CUDA Toolkit."])

    samples: Samples = {}
    outcome = Outcome(data=samples)
    try:
        for variant, cases in plan(config) * config.repetitions:
            figures = run_program(config, variant, cases)
            outcome.facts["device"] = figures["device"]
            for case in cases:
                samples.setdefault(case, {}).setdefault(variant, []).append(float(figures[case]))
    except NoDeviceError as error:
        outcome.notes.append(f"The injection suite needs a GPU ({error}).")
    except subprocess.TimeoutExpired:
        outcome.notes.append("The injection suite stopped early.")
    outcome.tables = [each for each in (table(samples), check_table(samples)) if each.rows]
    return outcome


SUITE = Suite("injection", build, run)
