"""What a benchmark suite is given, and what it hands back."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from report.table import Table

ROOT = Path(__file__).resolve().parents[2]


class BenchError(Exception):
    """A failure whose message is all that the user needs."""


@dataclass(frozen=True)
class Config:
    """The command line."""

    build_dir: Path
    traces: tuple[Path, ...] = ()
    case_filter: str = ""
    quick: bool = False
    simulate: bool = False
    install_peers: bool = False
    sample_seconds: float = 0.03
    repetitions: int = 1
    cold_flags: tuple[str, ...] = ()  # As strata_bench spells them.
    deadline: float | None = None  # On time.monotonic()'s clock.


@dataclass
class Outcome:
    """One suite's results."""

    facts: dict[str, str] = field(default_factory=dict)  # Hardware and versions.
    tables: list[Table] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    data: object = None  # Saved in the JSON file.
    failed: bool = False  # Strata failed. A peer's failure is only a result.


@dataclass(frozen=True)
class Suite:
    """An entry of the list in run.py. Both steps may raise BenchError."""

    name: str
    build: Callable[[Config], None]
    run: Callable[[Config], Outcome]
    takes_traces: bool = False  # Only these suites run when the user names a trace.
