"""PyTorch's kernels, as the culprits of a fault or as the readers of unwritten rows.

torch_launches.py wild | index | product | attention
"""

import sys

import torch

ROWS, WRITTEN_ROWS, COLUMNS = 1664, 1024, 128


def wild() -> None:
    storage = torch._C._construct_storage_from_data_pointer(1 << 44, torch.device("cuda:0"), 4000)
    tensor = torch.empty(0, device="cuda").set_(storage)
    torch.cuda.synchronize()
    tensor.fill_(1)  # wild
    torch.cuda.synchronize()


def index() -> None:
    values, far = torch.zeros(10, device="cuda"), torch.tensor([1000], device="cuda")
    picked = values[far]  # index
    print(picked.cpu())


def partly_written() -> torch.Tensor:
    """No other tensor has its size."""
    rows = torch.empty(ROWS, COLUMNS, device="cuda", dtype=torch.bfloat16)
    rows[:WRITTEN_ROWS].fill_(1)
    return rows


def product() -> None:
    weights = torch.ones(COLUMNS, 512, device="cuda", dtype=torch.bfloat16)
    result = torch.mm(partly_written(), weights)  # product
    print("finite" if result.cpu().isfinite().all() else "poisoned")


def attention() -> None:
    query = torch.ones(1, 1, 256, COLUMNS, device="cuda", dtype=torch.bfloat16)
    keys = partly_written()[None, None]
    result = torch.nn.functional.scaled_dot_product_attention(query, keys, keys)  # attention
    print("finite" if result.cpu().isfinite().all() else "poisoned")


if __name__ == "__main__":
    {case.__name__: case for case in (wild, index, product, attention)}[sys.argv[1]]()
