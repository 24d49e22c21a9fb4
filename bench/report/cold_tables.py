"""The tables of the cold groups, in which each case is one replay on a new allocator."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from report.grids import Figures, add_memory_summary, grid, heading, show_memory
from report.results import Results, number
from report.table import MISSING, Table


@dataclass(frozen=True)
class Group:
    """Strata's times are divided by those of the baseline, which is the driver's own allocator."""

    name: str
    title: str
    ours: Sequence[str]
    other_peers: Sequence[str]
    baseline: str

    @property
    def contenders(self) -> list[str]:
        """In the order of the columns."""
        return [*self.ours, *self.other_peers, self.baseline]


GROUPS = (
    Group("cold", "Cold", ("strata", "strata_raw"), ("torch_expandable",), "cuda_async"),
    Group("cold_malloc", "Cold with no stream", ("strata_malloc",), (), "cuda_malloc"),
)


def show_total(figures: Figures) -> str:
    """A replay that was stopped says how far it got."""
    time = number(figures["ns"] / 1e6)
    if not figures["cut_short"]:
        return time
    return f">{time} ({int(100 * figures['played'])}%)"


def marking_parts(show: Callable[[Figures], str]) -> Callable[[Figures], str]:
    """Marks a figure that comes from only the start of a trace."""
    return lambda figures: ("~" if figures["cut_short"] else "") + show(figures)


def microseconds(figure: str) -> Callable[[Figures], str]:
    """Shows a figure that is in nanoseconds."""
    return marking_parts(lambda figures: number(figures[figure] / 1e3))


def share_of_baseline(
    results: Results, row: str, own: float | None, group: Group, figure: str
) -> str:
    """The total and the slowest call can only rise, so a stopped baseline still gives a bound."""
    if own is None:
        return MISSING
    if whole := results.figure(row, group.baseline, figure):
        return f"{own / whole:.3f}"
    baseline = results.cases.get(f"{row}/{group.baseline}")
    if figure != "p999_ns" and baseline and baseline.status == "ok":
        return f"<{own / baseline.figures[figure]:.3f}"
    return MISSING


def times(
    results: Results, group: Group, title: str, figure: str, show: Callable[[Figures], str]
) -> Table:
    """One of the three times, and then each of ours as a share of the baseline's."""
    table = grid(results, f"{group.title}: {title}", [group.name], group.contenders, show)
    table.header.extend(f"{heading(name)}/{group.baseline}" for name in group.ours)
    for cells, row in zip(table.rows, results.rows(group.name), strict=True):
        ours = (results.figure(row, name, figure) for name in group.ours)
        cells.extend(share_of_baseline(results, row, own, group, figure) for own in ours)
    return table


def memory(results: Results, group: Group) -> Table:
    """With the mean and the worst."""
    title = f"{group.title}: peak reserved / peak live (own figure/cudaMemGetInfo)"
    table = grid(results, title, [group.name], group.contenders, marking_parts(show_memory))
    add_memory_summary(table, results, group.name, group.contenders)
    return table


def tables(results: Results) -> list[Table]:
    """Four for each group, some of which may be empty."""
    total = "total time in the allocator, ms (>: stopped after that share of the calls)"
    return [
        table
        for group in GROUPS
        for table in (
            times(results, group, total, "ns", show_total),
            times(results, group, "slowest call, us", "slowest_ns", microseconds("slowest_ns")),
            times(results, group, "99.9th percentile, us", "p999_ns", microseconds("p999_ns")),
            memory(results, group),
        )
    ]
