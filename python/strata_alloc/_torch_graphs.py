"""Keeps what all of PyTorch's graphs share out of any one graph's tag."""

from typing import Any

from ._tags import tag


def untag_random_state(torch: Any) -> None:
    """A generator's first graph allocates a seed and an offset, which later graphs also write.

    They would fault if that first graph's tag were asleep.
    """
    graph = torch.cuda.CUDAGraph
    for name in ("capture_begin", "register_generator_state"):
        if hasattr(graph, name):
            setattr(graph, name, tag(None)(getattr(graph, name)))
