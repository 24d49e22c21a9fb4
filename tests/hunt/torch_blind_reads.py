"""Unwritten rows that go into kernels whose loads the watch may not see.

torch_blind_reads.py product | attention [--fixed]
"""

import sys

import torch

ROWS, WRITTEN_ROWS, COLUMNS = 1664, 1024, 128


def partly_written() -> torch.Tensor:
    make = torch.zeros if "--fixed" in sys.argv else torch.empty
    rows = make(ROWS, COLUMNS, device="cuda", dtype=torch.bfloat16)  # allocation
    rows[:WRITTEN_ROWS].fill_(1)
    return rows


def product() -> torch.Tensor:
    weights = torch.ones(COLUMNS, 512, device="cuda", dtype=torch.bfloat16)
    return torch.mm(partly_written(), weights)  # product


def attention() -> torch.Tensor:
    query = torch.ones(1, 1, 256, COLUMNS, device="cuda", dtype=torch.bfloat16)
    keys = partly_written()[None, None]
    return torch.nn.functional.scaled_dot_product_attention(query, keys, keys)  # attention


if __name__ == "__main__":
    result = {"product": product, "attention": attention}[sys.argv[1]]()
    print("sum", result.cpu().double().sum().item())
