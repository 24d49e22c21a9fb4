"""Finds when each block of one place lived.

A history may begin at any moment, but it ends at the snapshot's segments. So it is undone from
those, and what is left at the end was there before it began. Moments are positions in the history.
"""

import bisect
import dataclasses
import itertools
from dataclasses import dataclass
from typing import NoReturn

from .pickles import SnapshotError
from .records import Entry, Place

BEFORE = -1
_GRANULE = 512  # PyTorch rounds each block up to this.
_GROWS = ("segment_alloc", "segment_map")
_SHRINKS = ("segment_free", "segment_unmap")


@dataclass(slots=True)
class Block:
    address: int
    size: int
    stream: int
    frames: list[object]
    died: int  # When its memory could be used again. The history's length if never.
    released: int | None = None  # When the program let go of it, which record_stream makes earlier.
    born: int = BEFORE


@dataclass
class History:
    place: Place
    blocks: list[Block]  # What to replay.
    reserved: list[int] | None  # At the start and after each entry. None if the history hides it.
    peak_allocated: int
    peak_private: int


class _PrivatePools:
    """The memory that graphs and MemPools hold, as blocks that do not overlap.

    A graph goes on using the memory of the tensors that were freed while it was captured. So what
    is replayed is a pool's segments, and not its tensors.
    """

    def __init__(self) -> None:
        self.held: list[Block] = []  # In order of address.
        self.undone: list[Block] = []

    def _first_past(self, address: int) -> int:
        return bisect.bisect_right(self.held, address, key=lambda block: block.address + block.size)

    def holds(self, address: int) -> bool:
        index = self._first_past(address)
        return index < len(self.held) and self.held[index].address <= address

    def add(self, block: Block) -> None:
        self.undo_growth(block.address, block.size, block.frames, block.died)
        self.held.insert(self._first_past(block.address), block)

    def undo_growth(self, start: int, size: int, frames: list[object], moment: int) -> None:
        """An expandable segment may have grown in other pieces than those that it shrank in."""
        end, index = start + size, self._first_past(start)
        while size > 0 and index < len(self.held) and self.held[index].address < end:
            whole = self.held[index]
            whole_end = whole.address + whole.size
            cuts = (whole.address, max(start, whole.address), min(end, whole_end), whole_end)
            below, grown, above = (
                dataclasses.replace(whole, address=low, size=high - low)
                for low, high in itertools.pairwise(cuts)
            )
            grown.born, grown.frames = moment, frames
            self.undone.append(grown)
            self.held[index : index + 1] = rest = [part for part in (below, above) if part.size]
            index += len(rest)


def _peak(lives: list[tuple[int, int, int]], moments: int) -> int:
    """Of (first moment, moment after the last, bytes)."""
    changes = [0] * (moments + 2)
    for first, after, size in lives:
        changes[first + 1] += size
        changes[after + 1] -= size
    return max(itertools.accumulate(changes))


def _reserved(place: Place, least_peak: int) -> list[int] | None:
    """None where the entries contradict the segments, as when skip_actions left some out."""
    levels = [sum(segment.size for segment in place.segments)]
    last_seen = {segment.address: "segment_free" for segment in place.segments}
    for entry in reversed(place.entries):
        if entry.action in ("segment_alloc", "segment_free"):
            if last_seen.get(entry.address, "segment_alloc") == entry.action:
                return None
            last_seen[entry.address] = entry.action
        elif entry.action == "segment_map":
            last_seen.pop(entry.address, None)
        change = (entry.action in _GROWS) - (entry.action in _SHRINKS)
        levels.append(levels[-1] - change * entry.size)
    return levels[::-1] if min(levels) >= 0 and least_peak <= max(levels) < 1 << 64 else None


class _Undoer:
    def __init__(self, place: Place) -> None:
        self._place = place
        self._end = end = len(place.entries)
        self._has_frees = any(entry.action.startswith("free") for entry in place.entries)
        self._skips_requests = False
        self._live = {span.address: Block(*span[:4], died=end) for span in place.blocks}
        # The blocks whose free_requested is still to be undone.
        self._awaiting = {span.address for span in place.blocks if span.awaits_free}
        self._seen: set[int] = set()
        self._tensors: list[Block] = []
        self._replayed: list[Block] = []
        self._pools = _PrivatePools()
        for span in place.private_segments:
            self._pools.add(Block(*span[:4], died=end))

    def _refuse(self, missing: str, entry: Entry) -> NoReturn:
        raise SnapshotError(
            f"the history of {self._place.name} lacks the {missing} of a block at "
            f"{entry.address:#x}; record allocations and frees, with no skip_actions for them"
        )

    def _keep(self, block: Block) -> None:
        self._tensors.append(block)
        if not self._pools.holds(block.address):
            self._replayed.append(block)

    # PyTorch reads the history and then the segments, while other threads go on. So the last entry
    # for an address may disagree with the segments, and it is believed.
    def _undo_alloc(self, entry: Entry, moment: int) -> None:
        block = self._live.pop(entry.address, None)
        if block is None:
            if entry.address in self._seen or not self._has_frees:
                self._refuse("free", entry)
            block = Block(entry.address, 0, 0, [], died=self._end)
        if entry.address in self._awaiting:
            self._awaiting.remove(entry.address)
            self._skips_requests = True
        block.size, block.stream, block.frames = entry.size, entry.stream, entry.frames
        block.born = moment
        if not entry.is_internal:
            self._keep(block)

    def _undo_free(self, entry: Entry, moment: int) -> None:
        if entry.action == "free_completed" or entry.address not in self._awaiting:
            if entry.address in self._live and entry.address in self._seen:
                self._refuse("allocation", entry)
            # The entry's frames may be those of the free.
            self._live[entry.address] = Block(entry.address, entry.size, entry.stream, [], moment)
        if entry.action == "free_completed":
            self._awaiting.add(entry.address)
        else:
            self._awaiting.discard(entry.address)
            self._live[entry.address].released = moment

    def run(self) -> History:
        for moment in reversed(range(self._end)):
            entry = self._place.entries[moment]
            if entry.action in _GROWS:
                self._pools.undo_growth(entry.address, entry.size, entry.frames, moment)
            elif entry.action in _SHRINKS:
                if entry.is_private:
                    self._pools.add(Block(entry.address, entry.size, entry.stream, [], moment))
            elif entry.action != "oom":
                (self._undo_alloc if entry.action == "alloc" else self._undo_free)(entry, moment)
                self._seen.add(entry.address)
        for block in self._live.values():
            if block.address in self._awaiting and not self._skips_requests:
                block.released = BEFORE
            self._keep(block)
        return self._summary()

    def _summary(self) -> History:
        private = self._pools.held + self._pools.undone
        blocks = [block for block in self._replayed + private if block.size and block.address]
        in_use = [
            (
                b.born,
                b.died if b.released is None else b.released,
                -(-b.size // _GRANULE) * _GRANULE,
            )
            for b in self._tensors
        ]
        peak_live = _peak([(b.born, b.died, b.size) for b in blocks], self._end)
        return History(
            self._place,
            blocks,
            _reserved(self._place, peak_live),
            peak_allocated=_peak(in_use, self._end),
            peak_private=_peak([(b.born, b.died, b.size) for b in private], self._end),
        )


def history_of(place: Place) -> History:
    return _Undoer(place).run()
