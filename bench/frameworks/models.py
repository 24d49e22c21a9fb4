"""Step time, memory and results of whole models."""

from collections.abc import Sequence

from .contenders import FILL, Contender
from .figures import MIB, Figures, Settings, median_and_range
from .processes import start
from .worker import Worker


def compare(
    model: str, contenders: Sequence[Contender], settings: Settings, figures: Figures
) -> None:
    with start(contenders, Worker, settings) as team:
        digests = team.together("digest", model)
        figures.add("Hash of the results and weights under deterministic settings", model, digests)
        team.together("load", model)
        # How much memory streams can share depends on how far the GPU lags, so even the round that
        # warms up has the GPU to itself.
        rounds = team.rounds(1 + settings.rounds, "seconds_per_step")
        times = {name: [1000 * seconds for seconds in each[1:]] for name, each in rounds.items()}
        figures.add(
            f"Step time in ms: the median of {settings.rounds} interleaved rounds, and their range",
            model,
            {name: median_and_range(each, 2) for name, each in times.items()},
        )
        figures.add_peaks(model, team.together("peaks"))
        if settings.limit_mb > 0:
            team.together("unload")
            batches = team.without(FILL).together("largest_batch", model, settings.limit_mb * MIB)
            title = f"Largest batch under {settings.limit_mb} MiB, to within 3%"
            figures.add(title, model, batches)


def compare_memory(
    model: str, contenders: Sequence[Contender], settings: Settings, figures: Figures
) -> None:
    """For a model too large for every contender to hold at once."""
    with start(contenders, Worker, settings) as team:
        team.together("import_libraries", model)
        figures.add_peaks(model, team.in_turn("peaks_of_one_series", model))
