"""How fast a model's weights leave the GPU and come back, and what they hold in between."""

import importlib.util
import statistics
from collections.abc import Mapping, Sequence

from report.suite import BenchError
from report.table import MISSING

from .contenders import STRATA, TORCH, Contender
from .figures import GIB, MIB, Figures, Settings, median_and_range
from .processes import start
from .sleep_worker import Measures, SleepWorker

PEER = "torch_memory_saver"


def _copies(each: Measures) -> dict[str, tuple[list[float], bool]]:
    """The times of each call that copies, and whether it copies to the host."""
    return {
        "first sleep": ([each.first_sleep], True),
        "sleep that has its host copy": (each.sleeps_with_copy, True),
        "wake that keeps the host copy": (each.wakes_keeping_copy, False),
        "wake that releases it": ([each.wake_releasing_copy], False),
    }


def _milliseconds(seconds: Sequence[float]) -> str:
    values = [1000 * each for each in seconds]
    return median_and_range(values, 0) if len(values) > 1 else f"{values[0]:.0f}"


def _quotient(value: int | None, unit: int, digits: int) -> str:
    return MISSING if value is None else f"{value / unit:.{digits}f}"


def cells(each: Measures, total: int, rates: tuple[float, float]) -> dict[str, dict[str, str]]:
    """One contender's column of each table. `rates` are a pinned copy's, to the host and back."""
    copies = _copies(each)
    return {
        f"ms for {total / GIB:g} GiB of weights: the median round, and the range": {
            **{row: _milliseconds(seconds) for row, (seconds, _) in copies.items()},
            "sleep that drops the bytes": _milliseconds([each.drop]),
            "wake after that": _milliseconds([each.wake_after_drop]),
        },
        "Rate over that of a pinned cudaMemcpy": {
            row: f"{total / statistics.median(seconds) / rates[0 if to_host else 1]:.1%}"
            for row, (seconds, to_host) in copies.items()
        },
        "While asleep, and afterwards": {
            "host bytes over live: its own figure": _quotient(each.own_host_figure, total, 3),
            "host bytes over live: resident set": _quotient(each.resident_growth, total, 3),
            "device MiB held: its own figure": _quotient(each.own_device_figure, MIB, 0),
            "device MiB held: mem_get_info": _quotient(each.device_growth, MIB, 0),
            "wakes with every byte right": (
                f"{each.wakes_checked - each.wakes_wrong} of {each.wakes_checked}"
            ),
        },
    }


def tabulate(
    found: Mapping[str, Measures], total: int, rates: tuple[float, float], figures: Figures
) -> None:
    figures.add_columns({name: cells(each, total, rates) for name, each in found.items()})
    if ours := found.get(STRATA.name):
        ratios = {
            name: f"{each.first_sleep / ours.first_sleep:.2f}" for name, each in found.items()
        }
        figures.add("Time over Strata's", "first sleep", ratios)


def _measure_copies(settings: Settings, figures: Figures) -> tuple[float, float]:
    with start([TORCH], SleepWorker, settings) as team:
        down, up = team.together("copy_rates", settings.rounds)[TORCH.name]
    for row, rates in (("to the host", down), ("to the device", up)):
        cell = median_and_range([rate / 1e9 for rate in rates], 1)
        figures.add("GB/s of a pinned cudaMemcpy of 1 GiB", row, {TORCH.name: cell})
    return statistics.median(down), statistics.median(up)


def compare(contenders: Sequence[Contender], settings: Settings, figures: Figures) -> None:
    if importlib.util.find_spec(PEER) is None and any(not each.strata for each in contenders):
        print(f"sleep: {PEER} is not installed, so it is left out", flush=True)
        contenders = [each for each in contenders if each.strata]
    total, rates = settings.sleep_mb * MIB, _measure_copies(settings, figures)
    found: dict[str, Measures] = {}
    try:
        for contender in contenders:  # One at a time, so that each has the host's memory to itself.
            with start([contender], SleepWorker, settings) as team:
                found |= team.together("measure", total, settings.rounds)
    finally:
        tabulate(found, total, rates, figures)
    if wrong := [name for name, each in found.items() if each.wakes_wrong]:
        raise BenchError(f"{', '.join(wrong)}: other bytes came back")
