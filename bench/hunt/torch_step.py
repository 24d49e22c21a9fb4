"""Trains a model for some seconds, and prints the median seconds of a step."""

import argparse
import statistics
import time
from collections.abc import Callable

import torch
import torchvision

# An optimizer, and a function that computes the loss of one batch.
Training = tuple[torch.optim.Optimizer, Callable[[], torch.Tensor]]


def resnet() -> Training:
    """ResNet-18 on 32 images."""
    model = torchvision.models.resnet18()
    images = torch.randn(32, 3, 224, 224)
    labels = torch.randint(1000, (32,))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
    return optimizer, lambda: torch.nn.functional.cross_entropy(model(images), labels)


def transformer() -> Training:
    """Four encoder layers of width 1,024 in bf16, on 16 sequences of 1,024 tokens."""
    layer = torch.nn.TransformerEncoderLayer(
        d_model=1024, nhead=16, dim_feedforward=4096, dropout=0, batch_first=True
    )
    model = torch.nn.TransformerEncoder(layer, num_layers=4).bfloat16()
    tokens, targets = torch.randn(2, 16, 1024, 1024, dtype=torch.bfloat16)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)
    return optimizer, lambda: torch.nn.functional.mse_loss(model(tokens), targets)


MODELS = {"resnet": resnet, "transformer": transformer}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seconds", type=float)
    parser.add_argument("--model", choices=MODELS, default="resnet")
    arguments = parser.parse_args()
    with torch.device("cuda"):
        optimizer, loss = MODELS[arguments.model]()

    def time_a_step() -> float:
        start = time.perf_counter()
        optimizer.zero_grad()
        loss().backward()
        optimizer.step()
        torch.cuda.synchronize()
        return time.perf_counter() - start

    # The first step loads the kernels, and the second those of an optimizer that has a state.
    time_a_step()
    time_a_step()
    times = [time_a_step()]
    while sum(times) < arguments.seconds:
        times.append(time_a_step())
    print(statistics.median(times))


if __name__ == "__main__":
    main()
