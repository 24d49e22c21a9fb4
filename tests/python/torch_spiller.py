"""A program that outgrows a limit of 256 MiB, and prints what it saw for test_torch_spill.py."""

import dataclasses
import json
from typing import Any

from support import MIB
from torch_support import byte_tensor, settle, torch

import strata_alloc

seen: dict[str, Any] = {}


def note_statistics(moment: str) -> None:
    seen[moment] = dataclasses.asdict(strata_alloc.stats())


def compute() -> Any:
    """Needs 128 MiB, and leaves its result in all of it."""
    values = torch.empty(2, 16 * MIB, device="cuda")  # The first spill.
    torch.manual_seed(0)
    values.normal_()
    values[0].mul_(values[1]).sin_()
    return values


expected = compute().cpu()
note_statistics("with room")

ballast = byte_tensor(192 * MIB, 1)
partly = compute()
note_statistics("partly spilled")
wholly = byte_tensor(128 * MIB, 2)
note_statistics("wholly spilled")
try:
    byte_tensor(128 * MIB)
except torch.OutOfMemoryError as error:
    seen["beyond the flag"] = str(error)

torch.cuda.empty_cache()
seen["memory_stats"] = torch.cuda.memory_stats()
seen["snapshot"] = [
    block["size"]
    for segment in torch.cuda.memory_snapshot()
    for block in segment["blocks"]
    if block["state"] == "active_allocated"
]
seen["same bits"] = torch.equal(partly.cpu(), expected)
seen["values"] = [[int(end) for end in each.cpu().aminmax()] for each in (ballast, wholly)]

del ballast, partly, wholly
torch.cuda.synchronize()
again = compute()
seen["same bits again"] = torch.equal(again.cpu(), expected)
settle()
note_statistics("with room again")
print("seen:", json.dumps(seen))
