"""The allocators that are compared."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class Contender:
    name: str
    # How the process comes to use Strata, if it does.
    strata: Literal["install", "run"] | None = None
    variables: Mapping[str, str] = field(default_factory=dict)


TORCH = Contender("torch")
EXPANDABLE = Contender("torch_expandable", None, {"PYTORCH_ALLOC_CONF": "expandable_segments:True"})
CUPY = Contender("cupy")
STRATA = Contender("strata", "install")
STRATA_RUN = Contender("strata_run", "run")
TIGHT = Contender("strata_tight", "install", {"STRATA_TIGHT_MEMORY": "true"})
FILL = Contender("strata_fill", "install", {"STRATA_ALLOC_FILL_VALUE": "255"})

# In the order of the columns.
ALL = (TORCH, EXPANDABLE, CUPY, STRATA, STRATA_RUN, TIGHT, FILL)
USUAL = (TORCH, EXPANDABLE, STRATA, STRATA_RUN)
