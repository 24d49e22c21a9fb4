"""The allocator suite's tables. docs/benchmarks.md explains each."""

from collections.abc import Callable, Sequence

from report import cold_tables
from report.grids import Figures, add_memory_summary, grid, heading, label, show_memory
from report.results import HARNESS, Results, number
from report.table import MISSING, Table

PEERS = ("torch", "torch_expandable", "cuda_async", "cub", "rmm_pool", "rmm_arena", "cuda_malloc")
PATHS = ("strata", "strata_raw")
MODES = (*PATHS, "strata_tight")
LIMITS = {"limit103": "1.03", "limit101": "1.01"}

MIB = 2**20
MAX_NOTES = 8
MAX_NOTE_LENGTH = 200


def show_time(figures: Figures) -> str:
    """Marks a time that comes from only the start of a trace."""
    return ("~" if figures.get("cut_short") else "") + number(figures["ns"])


def show_warm_replay(figures: Figures) -> str:
    """The replay whose memory is reported."""
    if "driver_calls" not in figures:
        return MISSING
    return f"{number(figures['first_warm_ns'])} ({figures['driver_calls']:,.0f})"


def show_fit(figures: Figures) -> str:
    """An allocator that overran its limit did not fit under it."""
    if figures.get("cut_short"):
        return "slow"
    return "over" if figures.get("reserved_bytes", 0) > figures["limit_bytes"] else "yes"


def times(
    results: Results, title: str, groups: Sequence[str], ours: Sequence[str], peers: Sequence[str]
) -> Table:
    """Times, then how many times faster than the best peer each of ours is."""
    table = grid(results, title, groups, [*ours, *peers], show_time)
    table.header.extend(f"{heading(contender)} x" for contender in ours)
    for cells, row in zip(table.rows, results.rows(*groups), strict=True):
        speedups = (results.speedup(row, contender) for contender in ours)
        cells.extend(number(speedup) if speedup else MISSING for speedup in speedups)
    return table


def memory(results: Results) -> Table:
    """With the mean and the worst."""
    contenders = [*MODES, *PEERS[:-2]]
    title = "Peak reserved / peak live, cold and warm replay (own figure/cudaMemGetInfo)"
    table = grid(results, title, ["trace"], contenders, show_memory)
    add_memory_summary(table, results, "trace", contenders)
    return table


def limits(results: Results) -> Table:
    """Both limits, side by side in each cell."""
    contenders = [*PATHS, *PEERS]
    traces = list(dict.fromkeys(map(label, results.rows(*LIMITS))))

    def outcomes(trace: str, contender: str) -> list[str]:
        return [results.cell(f"{group}/{trace}", contender, show_fit) for group in LIMITS]

    def cell(parts: list[str]) -> str:
        return MISSING if set(parts) == {MISSING} else "/".join(parts)

    def total(contender: str) -> str:
        by_limit = zip(*(outcomes(trace, contender) for trace in traces), strict=True)
        return cell([MISSING if set(x) == {MISSING} else str(x.count("yes")) for x in by_limit])

    rows = [[trace, *(cell(outcomes(trace, name)) for name in contenders)] for trace in traces]
    if len(traces) > 1:
        rows.append([f"of {len(traces)}", *map(total, contenders)])
    title = f"Completes under a limit of {'/'.join(LIMITS.values())} x peak live"
    return Table(title, ["", *map(heading, contenders)], rows)


def overlap(results: Results) -> Table:
    """One row for each contender."""
    columns: dict[str, Callable[[Figures], str]] = {
        "kernels at once": lambda figures: f"{figures['overlap']:.2f}",
        "ms": lambda figures: number(figures["ns"] / 1e6),
        "reserved / live": show_memory,
    }
    rows = [
        [contender, *(results.cell(row, contender, show) for show in columns.values())]
        for row in results.rows("overlap")
        for contender in (*MODES, *PEERS)
    ]
    return Table("Four streams running kernels (4 at once is ideal)", ["", *columns], rows)


def tables(results: Results) -> list[Table]:
    """The tables that have something in them."""
    fills = ["strata", "strata_fill", "strata_fill_sync", "strata_malloc_fill"]
    made = [
        times(
            results,
            "ns per free + allocate (x: times faster than the best peer; ~: part of the trace)",
            ["pair", "trace", "cross"],
            PATHS,
            [*PEERS, HARNESS],
        ),
        grid(
            results,
            "99th percentile of one pair, ns, with one clock reading",
            ["pair"],
            [*PATHS, *PEERS, HARNESS],
            lambda figures: number(figures["p99_ns"]) if "p99_ns" in figures else MISSING,
        ),
        times(results, "No stream, ns per pair", ["malloc"], ["strata_malloc"], ["cuda_malloc"]),
        times(results, "Pinned memory, ns per pair", ["pinned"], ["strata_host"], ["cuda_host"]),
        times(
            results,
            "First allocation of a new allocator, ns",
            ["first"],
            ["strata_malloc", "strata_raw"],
            ["cuda_malloc"],
        ),
        grid(results, "The fill, ns per pair, GPU time included", ["fill"], fills, show_time),
        memory(results),
        grid(
            results,
            "That warm replay: ns per pair (driver calls)",
            ["trace"],
            MODES,
            show_warm_replay,
        ),
        limits(results),
        overlap(results),
        *cold_tables.tables(results),
    ]
    return [compact for table in made if (compact := table.compact()).rows]


def notes(results: Results) -> list[str]:
    """Failures, and what else the tables would hide. Cases with the same news share a line."""
    news: dict[str, list[str]] = {}
    for name, case in results.cases.items():
        figures = case.figures
        items = []
        if case.status == "error" or (case.status != "ok" and not name.startswith(tuple(LIMITS))):
            items.append(case.message[:MAX_NOTE_LENGTH])
        if "left_bytes" in figures:
            items.append(f"left {figures['left_bytes'] / MIB:,.0f} MiB on the device")
        if figures.get("final_reserved_bytes", 0) > 1.005 * figures.get("reserved_bytes", 0):
            ratio = figures["final_reserved_bytes"] / figures["live_bytes"]
            items.append(f"reserved / live reached {ratio:.3f} in {figures['samples']:.0f} replays")
        for item in items:
            news.setdefault(item, []).append(name)
    by_urgency = sorted(news.items(), key=lambda entry: results.cases[entry[1][0]].status == "ok")
    lines = [
        f"{names[0]}{f' and {len(names) - 1} more' if names[1:] else ''}: {item}"
        for item, names in by_urgency
    ]
    if len(lines) > MAX_NOTES:
        lines[MAX_NOTES:] = [f"The JSON file has {len(lines) - MAX_NOTES} more of these."]
    return lines
