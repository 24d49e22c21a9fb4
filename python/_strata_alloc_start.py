"""What strata_alloc.start has every Python run. It is outside the package, to cost little."""

import os


def start() -> None:
    if "libstrata_preload" in os.environ.get("LD_PRELOAD", ""):
        __import__("strata_alloc._injected")
