"""The allocator suite: Strata beside its peers, in one process."""

import os
import tempfile
from dataclasses import asdict
from pathlib import Path

from report import allocator_tables
from report.build import build_peers, build_target, environment
from report.journal import Journal
from report.process import NoDeviceError, run_cases
from report.results import Results, is_strata
from report.suite import ROOT, BenchError, Config, Outcome, Suite

BUNDLED_TRACES = ROOT / "bench/traces"
GPU_PROGRAM = "bench/strata_bench"
SIM_PROGRAM = "bench/strata_bench_sim"

# Strata's two paths, and the peers that come closest to it in time or memory.
QUICK_FILTER = (
    "^(pair|trace)/[^/]*/(strata|strata_raw|torch|cuda_async|rmm_arena)/|^(malloc|first)/"
)

# Variables that change what is measured belong with the figures.
SETTINGS = ("STRATA_", "FLAGS_", "PYTORCH_ALLOC_CONF", "PYTORCH_CUDA_ALLOC_CONF", "PYTORCH_NO_CUDA")


def build(config: Config) -> None:
    """The peers need the CUDA Toolkit, as the GPU's executable does."""
    build_target(config, "bench")
    if (config.build_dir / GPU_PROGRAM).exists() and not config.simulate:
        build_peers(config)


def run_program(program: str, config: Config) -> tuple[Journal, bool]:
    """Runs the cases that the command line selects."""
    path = config.build_dir / program
    if not path.exists():
        raise BenchError(f"{path} is missing; run without --no-build to build it")
    command = [
        str(path),
        f"--sample_seconds={config.sample_seconds}",
        f"--benchmark_repetitions={config.repetitions}",
        f"--benchmark_filter={QUICK_FILTER if config.quick else config.case_filter or '.'}",
        *config.cold_flags,
        *(["--traces_only"] if config.traces else []),
        *map(str, config.traces or sorted(BUNDLED_TRACES.glob("*.csv.gz"))),
    ]
    with tempfile.TemporaryDirectory() as folder:
        journal = Path(folder, "journal.tsv")
        return run_cases(command, journal, environment(config.build_dir), config.deadline)


def run_on_best_device(config: Config, notes: list[str]) -> tuple[Journal, bool]:
    """Falls back to the simulated device, and says why."""
    reason = "--sim was given" if config.simulate else "This build has no GPU benchmarks"
    if not config.simulate and (config.build_dir / GPU_PROGRAM).exists():
        try:
            return run_program(GPU_PROGRAM, config)
        except NoDeviceError as error:
            reason = f"There is no GPU ({str(error).rpartition(': ')[2]})"
    notes.append(
        f"{reason}, so Strata ran alone on the simulated device. These times include the"
        " simulator's own and are not a GPU's."
    )
    return run_program(SIM_PROGRAM, config)


def run(config: Config) -> Outcome:
    """Measures, and makes the tables."""
    notes: list[str] = []
    journal, finished = run_on_best_device(config, notes)
    results = Results(journal.cases)
    if not finished:
        notes.append(f"The run stopped early, after {len(journal.cases)} cases.")
    settings = [
        f"{name}={value}" for name, value in os.environ.items() if name.startswith(SETTINGS)
    ]
    return Outcome(
        facts=journal.facts | ({"environment": " ".join(settings)} if settings else {}),
        tables=allocator_tables.tables(results),
        notes=notes + allocator_tables.notes(results),
        data={name: asdict(case) for name, case in journal.cases.items()},
        failed=any(
            case.status == "error" and is_strata(name.rpartition("/")[2])
            for name, case in journal.cases.items()
        ),
    )


SUITE = Suite("allocators", build, run, takes_traces=True)
