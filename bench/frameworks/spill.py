"""Training whose longest batches do not fit: who finishes, with which bits, and how slowly."""

import statistics
from collections.abc import Callable, Sequence
from dataclasses import replace

from report.suite import BenchError

from .contenders import Contender
from .figures import MIB, Figures, Settings
from .processes import start
from .spill_worker import Run, SpillWorker

MODEL = "long_tailed"
PERCENT = 80

_SUMMARIES: dict[str, Callable[[Sequence[float]], float]] = {
    "mean": statistics.fmean,
    "median": statistics.median,
    "worst": max,
}


def cells(unlimited: Run, limited: Run, digest: str | None) -> dict[str, str]:
    """One contender's column. `digest` is that of the first contender with no limit."""
    column = {"outcome": "completed"}
    if limited.digest is None:
        column["outcome"] = f"failed at step {len(limited.seconds) + 1}"
    else:
        column["same bits"] = "yes" if limited.digest == unlimited.digest == digest else "NO"
    for name, summary in _SUMMARIES.items():
        before = summary(unlimited.seconds)
        column[f"{name} step with no limit, ms"] = f"{1000 * before:.1f}"
        if limited.digest is not None:
            after = summary(limited.seconds)
            column[f"{name} step, ms (over that)"] = f"{1000 * after:.1f} ({after / before:.2f})"
    if limited.peak_spilled_bytes is not None:
        column["steps that spilled"] = str(limited.steps_that_spilled)
        column["steps that ended with spilled bytes"] = str(limited.steps_that_left_spill)
        column["peak spilled MiB"] = str(limited.peak_spilled_bytes // MIB)
    return column


def under_flag(contender: Contender, room: int) -> Contender:
    limit = {"STRATA_GPU_MEMORY_LIMIT_MB": str(room // MIB)}
    return replace(contender, variables={**contender.variables, **limit})


def compare(contenders: Sequence[Contender], settings: Settings, figures: Figures) -> None:
    # A process's first series loads the kernels for each length, so only the second one counts.
    with start(contenders, SpillWorker, settings) as team:
        team.together("import_libraries", MODEL)
        unlimited = {name: runs[1] for name, runs in team.rounds(2, "train", MODEL).items()}
        if unfit := [name for name, run in unlimited.items() if run.digest in (None, "not finite")]:
            raise BenchError(f"{', '.join(unfit)}: training fails even with no limit")
        first = unlimited[contenders[0].name]
        room = first.peak_live_bytes * PERCENT // 100
        if settings.shrink == "ballast":
            limited = team.in_turn("train_beside_ballast", MODEL, room)
    if settings.shrink == "limit":
        with start([under_flag(each, room) for each in contenders], SpillWorker, settings) as team:
            team.together("import_libraries", MODEL)
            rounds = team.rounds(2, "train_under_fraction", MODEL, room)
            limited = {name: runs[1] for name, runs in rounds.items()}
    title = (
        f"{len(first.seconds)} steps in {room // MIB} MiB, which is {PERCENT}% of their peak of "
        f"{first.peak_live_bytes // MIB} live MiB, set by a {settings.shrink}"
    )
    figures.add_columns(
        {name: {title: cells(run, limited[name], first.digest)} for name, run in unlimited.items()}
    )
