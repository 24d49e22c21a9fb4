"""PyTorch programs with one bug each. The comments mark the lines that a finding must name."""

import argparse
from typing import Any

import torch


def in_a_backward_pass(fixed: bool) -> None:
    """The gradient of a crop is written only inside the window."""
    make = torch.zeros if fixed else torch.empty

    class Crop(torch.autograd.Function):  # type: ignore[misc]
        @staticmethod
        def forward(_context: Any, image: torch.Tensor) -> torch.Tensor:
            return image[:, 8:40].clone()

        @staticmethod
        def backward(_context: Any, window: torch.Tensor) -> torch.Tensor:
            whole = make(24, 48, device="cuda")  # allocation
            whole[:, 8:40] = window
            return whole

    image = torch.randn(24, 48, device="cuda", requires_grad=True)
    loss = Crop.apply(image.tanh()).square().sum()
    loss.backward()  # backward


def hidden_by_a_mask(fixed: bool) -> None:
    """A ring of past states is scored whole before it is full. The mask hides what that reads."""
    make = torch.zeros if fixed else torch.empty
    ring = make(32, 20, device="cuda")  # allocation
    slots = torch.arange(32, device="cuda")
    for step in range(4):
        state = torch.randn(20, device="cuda")
        ring[step] = state
        gaps = ring - state  # launch
        gaps.square().sum(dim=1).masked_fill(slots > step, torch.inf).argmin().item()


def in_a_graph(fixed: bool) -> None:
    """The captured step pads its batch to a round size, and leaves the padding unwritten."""
    make = torch.zeros if fixed else torch.empty
    batch = torch.randn(45, 12, device="cuda")

    def step(make: Any) -> torch.Tensor:
        padded = make(64, 12, device="cuda")  # allocation
        padded[:45] = batch
        activations = padded.sigmoid()  # capture
        return activations[:45].mean()

    step(torch.zeros)  # It loads the kernels.
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        mean = step(make)
    for _ in range(2):
        graph.replay()  # launch
    mean.item()


def missing_record_stream(fixed: bool) -> None:
    """A batch is dropped while a slower stream has yet to read it."""
    side = torch.cuda.Stream()
    total = torch.zeros(4096, device="cuda")
    # Loading a kernel may wait for the device, which would hide the race.
    total.add_(total)
    torch.cuda._sleep(1)
    batch = torch.ones(4096, device="cuda")  # allocation
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        torch.cuda._sleep(2_000_000_000)
        total.add_(batch)  # launch
    if fixed:
        batch.record_stream(side)
    del batch  # free
    side.synchronize()


CASES = {
    case.__name__: case
    for case in (in_a_backward_pass, hidden_by_a_mask, in_a_graph, missing_record_stream)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=CASES)
    parser.add_argument("--fixed", action="store_true")
    arguments = parser.parse_args()
    torch.manual_seed(0)
    CASES[arguments.case](arguments.fixed)
    torch.cuda.synchronize()
    print(arguments.case, "passed")


if __name__ == "__main__":
    main()
