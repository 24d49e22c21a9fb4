"""Writes the histories as a trace, and says what the trace cannot."""

import heapq
import itertools
from collections.abc import Iterator
from operator import itemgetter
from typing import IO

from .history import BEFORE, Block, History
from .sites import Sites

_HEADER = "Time,Action,Pointer,Size,Stream,Place,Reserved,Site,Stack,Version\n"
_LEGACY_STREAM = 1  # PyTorch's stream 0. In a trace, 0 is no stream at all.


def _events(history: History) -> Iterator[tuple[int, bool, Block, str]]:
    """The time, whether it is an allocation, the block, and the Place and Reserved cells."""
    entries, blocks = history.place.entries, history.blocks
    moments = [(block.born, True, block) for block in blocks]
    moments += [(block.died, False, block) for block in blocks if block.died < len(entries)]
    moments.sort(key=itemgetter(0, 1))
    for moment, is_born, block in moments:
        time_us = entries[max(moment, 0)].time_us if entries else 0
        reserved = history.reserved[moment + 1] if history.reserved else ""
        yield time_us, is_born, block, f"{history.place.name},{reserved}"


def _clock(time_us: int) -> str:
    seconds, fraction = divmod(time_us, 1_000_000)
    text = f"{seconds // 3600 % 24:02}:{seconds // 60 % 60:02}:{seconds % 60:02}.{fraction:06}"
    return text if time_us else ""


def write_trace(histories: list[History], output: IO[str]) -> None:
    sites, taken, spare_addresses = Sites(), set[int](), itertools.count(1)
    output.write(_HEADER)
    for time_us, is_born, block, place in heapq.merge(*map(_events, histories), key=itemgetter(0)):
        if is_born:
            # An address can pass from one device to another, and without times the rows cannot
            # show that in order. A replay takes it only as a name.
            while block.address in taken:
                block.address = next(spare_addresses)
            taken.add(block.address)
        else:
            taken.remove(block.address)
        action, site = ("allocate", sites.cells(block.frames)) if is_born else ("free", ",")
        output.write(
            f"{_clock(time_us)},{action},{block.address:#x},{block.size},"
            f"{block.stream or _LEGACY_STREAM:#x},{place},{site},1\n"
        )


def _mib(size: int) -> str:
    return f"{size / (1 << 20):,.1f} MiB"


def _has_allocations(history: History) -> bool:
    return any(entry.action == "alloc" for entry in history.place.entries)


def _notes(history: History) -> Iterator[str]:
    if not _has_allocations(history):
        yield (
            "No allocation was recorded, so these are not the job's peaks, and no saving is given. "
            "Call torch.cuda.memory._record_memory_history() before the job starts."
        )
    elif history.reserved is None:
        yield (
            "The history lacks some segment events, so PyTorch's peak reserved is unknown. Record "
            "them, with no skip_actions."
        )
    elif history.reserved[0] > 0:
        live = sum(block.size for block in history.blocks if block.born == BEFORE)
        yield (
            f"The history begins with {_mib(history.reserved[0])} reserved, of which {_mib(live)} "
            "is live and is replayed. If the job needed more before then, the saving is overstated."
        )
    if history.peak_private:
        yield (
            f"Graphs and other private pools hold up to {_mib(history.peak_private)}. Their "
            "segments are replayed whole, as live blocks, so no saving is counted in them."
        )
    failures = [entry for entry in history.place.entries if entry.action == "oom"]
    if failures:
        first = failures[0]
        yield (
            f"PyTorch ran out of memory {len(failures)} time(s), first for {_mib(first.size)} "
            f"with {_mib(first.address)} of the device free. Those requests are not replayed."
        )


def summary(histories: list[History]) -> dict[str, object]:
    """What src/cli/json.cc reads."""
    places = {
        history.place.name: {
            "peak_allocated": min(history.peak_allocated, (1 << 64) - 1),
            "peak_reserved": max(history.reserved) if history.reserved else None,
            "has_history": _has_allocations(history),
        }
        for history in histories
    }
    notes = [f"{history.place.name}: {note}" for history in histories for note in _notes(history)]
    return {"places": places, "notes": notes}
