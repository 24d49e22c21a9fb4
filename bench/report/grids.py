"""The parts that the allocator suite's tables share."""

from collections.abc import Callable, Sequence
from statistics import mean

from report.results import Results
from report.table import MISSING, Table

Figures = dict[str, float]

HEADINGS = {"strata_raw": "raw", "strata_tight": "tight", "torch_expandable": "torch_exp"}


def heading(contender: str) -> str:
    """Short enough for a wide table."""
    return HEADINGS.get(contender, contender)


def label(row: str) -> str:
    """The workload's name."""
    return row.partition("/")[2]


def show_memory(figures: Figures) -> str:
    """By the contender's account, then by the driver's."""
    if "reserved_bytes" not in figures:
        return MISSING
    live = figures["live_bytes"]
    return f"{figures['reserved_bytes'] / live:.3f}/{figures['device_bytes'] / live:.3f}"


def grid(
    results: Results,
    title: str,
    groups: Sequence[str],
    contenders: Sequence[str],
    show: Callable[[Figures], str],
) -> Table:
    """One row for each workload, and one column for each contender."""
    rows = [
        [label(row), *(results.cell(row, contender, show) for contender in contenders)]
        for row in results.rows(*groups)
    ]
    return Table(title, ["", *map(heading, contenders)], rows)


def add_memory_summary(
    table: Table, results: Results, group: str, contenders: Sequence[str]
) -> None:
    """A contender gets a mean and a worst only if it finished every trace."""
    rows = results.rows(group)
    if len(rows) > 1:
        columns = [
            [ratio for row in rows if (ratio := results.memory_ratio(row, contender))]
            for contender in contenders
        ]
        for name, reduce in (("mean", mean), ("worst", max)):
            cells = (f"{reduce(c):.3f}" if len(c) == len(rows) else MISSING for c in columns)
            table.rows.append([name, *cells])
