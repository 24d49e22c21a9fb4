"""The lengths of batches of text, which are mostly short and now and then very long."""

import math
import random

MEDIAN, SIGMA, CONTEXT = 256, 1.0, 4096


def padded_lengths(steps: int, batch: int) -> list[int]:
    """Sequences are log-normal and cut at the context. A batch is as long as its longest."""
    generator = random.Random(0)

    def length() -> int:
        return min(CONTEXT, math.ceil(generator.lognormvariate(math.log(MEDIAN), SIGMA)))

    return [max(length() for _ in range(batch)) for _ in range(steps)]
