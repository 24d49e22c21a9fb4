"""The ratio of two contenders' times, with its uncertainty."""

import functools
import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

# For each process, its time in each round.
Times = Sequence[Sequence[float]]


class Ratio(NamedTuple):
    """An estimate, and its 95% confidence interval."""

    estimate: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.estimate:.3f} ({self.low:.3f}-{self.high:.3f})"


@functools.cache
def student_95(freedom: int) -> float:
    """The bound within which 95% of Student's t distribution lies."""
    # With t = sqrt(freedom) * tan(angle), the density is a power of the cosine, up to a factor.
    steps = 100_000
    width = math.pi / 2 / steps
    density = [math.cos((step + 0.5) * width) ** (freedom - 1) for step in range(steps)]
    remaining, step = 0.95 * sum(density), 0
    while remaining > density[step]:
        remaining -= density[step]
        step += 1
    return math.sqrt(freedom) * math.tan((step + remaining / density[step]) * width)


def ratio(times: Times, baseline: Times) -> Ratio:
    """Each process is paired with one of the baseline that ran in the same rounds.

    A process keeps its luck in addresses for life, so more rounds cannot average it out. A pair is
    therefore one sample, and the interval needs at least two.
    """
    samples = [
        statistics.median(math.log(a / b) for a, b in zip(ours, theirs, strict=True))
        for ours, theirs in zip(times, baseline, strict=True)
    ]
    mean = statistics.fmean(samples)
    margin = student_95(len(samples) - 1) * statistics.stdev(samples) / math.sqrt(len(samples))
    return Ratio(math.exp(mean), math.exp(mean - margin), math.exp(mean + margin))
