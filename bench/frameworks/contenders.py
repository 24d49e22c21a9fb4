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
SPILL = Contender("strata_spill", "install", {"STRATA_SPILL_TO_HOST_MB": "32768"})
# torch_memory_saver, with each kind of host memory that it offers.
SAVER_PINNED = Contender("saver_pinned", None, {"TMS_INIT_CPU_BACKUP_BACKEND": "pinned"})
SAVER_MMAP = Contender("saver_mmap", None, {"TMS_INIT_CPU_BACKUP_BACKEND": "mmap"})

# In the order of the columns.
ALL = (TORCH, EXPANDABLE, CUPY, STRATA, STRATA_RUN, TIGHT, FILL, SPILL, SAVER_PINNED, SAVER_MMAP)
USUAL = (TORCH, EXPANDABLE, STRATA, STRATA_RUN)
