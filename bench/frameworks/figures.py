"""What a workload is given, and the tables that it fills."""

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from report.table import MISSING, Table

from . import contenders

MIB = 1 << 20
GIB = 1 << 30


@dataclass(frozen=True)
class Settings:
    """From the command line."""

    rounds: int
    processes: int
    limit_mb: int
    timeout: float
    strata: str
    sleep_mb: int = 16384
    shrink: str = "ballast"


def median_and_range(values: Sequence[float], digits: int) -> str:
    median, least, most = statistics.median(values), min(values), max(values)
    return f"{median:.{digits}f} ({least:.{digits}f}-{most:.{digits}f})"


class Figures:
    """Rows that share a title make one table, with a column for each contender that they name."""

    def __init__(self) -> None:
        self._rows: dict[str, list[list[str]]] = {}

    def add(self, title: str, row: str, cells: Mapping[str, object]) -> None:
        ordered = [str(cells.get(each.name, MISSING)) for each in contenders.ALL]
        self._rows.setdefault(title, []).append([row, *ordered])

    def add_columns(self, columns: Mapping[str, Mapping[str, Mapping[str, str]]]) -> None:
        """Takes cells by contender, title and row. The fullest column gives the rows' order."""
        rows: dict[tuple[str, str], dict[str, str]] = {}
        for name in sorted(columns, key=lambda name: -sum(map(len, columns[name].values()))):
            for title, cells in columns[name].items():
                for row, cell in cells.items():
                    rows.setdefault((title, row), {})[name] = cell
        for (title, row), by_name in rows.items():
            self.add(title, row, by_name)

    def add_peaks(self, row: str, peaks: Mapping[str, tuple[int, int]]) -> None:
        for index, title in enumerate(("Peak allocated MiB", "Peak reserved MiB")):
            self.add(title, row, {name: peak[index] // MIB for name, peak in peaks.items()})

    def tables(self) -> list[Table]:
        header = ["workload", *(each.name for each in contenders.ALL)]
        tables = [Table(title, header, rows).compact() for title, rows in self._rows.items()]
        return [table for table in tables if table.rows]
