"""The parts of `strata_alloc.cupy`."""

# First, because under `strata run` this import can itself import the parts.
import cupy  # noqa: F401
