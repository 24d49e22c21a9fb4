"""The fields of a snapshot that matter here, with their types checked."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from .pickles import SnapshotError

_ON_MEMORY = {"alloc", "free_requested", "free_completed"}
_ON_MEMORY |= {"segment_alloc", "segment_free", "segment_map", "segment_unmap"}
_MOST_DEVICES = 254


class Entry(NamedTuple):
    """One step of a history. The address of an `oom` is the device's free bytes."""

    action: str
    address: int
    size: int
    stream: int
    time_us: int
    is_private: bool  # PyTorch 2.11 does not say.
    is_internal: bool
    frames: list[object]


class Span(NamedTuple):
    """A segment, or a block in use, when the snapshot was taken."""

    address: int
    size: int
    stream: int
    frames: list[object]
    awaits_free: bool = False


@dataclass
class Place:
    name: str
    entries: list[Entry] = field(default_factory=list)
    segments: list[Span] = field(default_factory=list)
    private_segments: list[Span] = field(default_factory=list)
    blocks: list[Span] = field(default_factory=list)


def _number(record: dict[object, object], key: str, default: int | None = None) -> int:
    value = record.get(key, default)
    if type(value) is not int or not 0 <= value < 1 << 64:
        raise SnapshotError(f"has no valid '{key}'")
    return value


def _signed(record: dict[object, object], key: str) -> int:
    """PyTorch writes handles and times as signed numbers, and older releases have no times."""
    value = record.get(key, 0)
    return value % (1 << 64) if type(value) is int else _number(record, key)


def _is_private(pool: object) -> bool:
    return isinstance(pool, tuple | list) and any(pool[:2])


def _dictionary(value: object) -> dict[object, object]:
    if not isinstance(value, dict):
        raise SnapshotError("is not a dictionary")
    return value


def _list(record: dict[object, object], key: str) -> list[Any]:
    value = record.get(key) or []
    if not isinstance(value, list):
        raise SnapshotError(f"has a '{key}' that is not a list")
    return value


def _entry(record: dict[object, object]) -> Entry | None:
    action = record.get("action")
    if not isinstance(action, str):
        raise SnapshotError("has no valid 'action'")
    if action not in _ON_MEMORY and action != "oom":
        return None  # A mark or an annotation.
    return Entry(
        action,
        _number(record, "device_free", 0) if action == "oom" else _number(record, "addr"),
        _number(record, "size"),
        _signed(record, "stream"),
        _signed(record, "time_us"),
        _is_private(record.get("pool_id")),
        record.get("internal_metadata") == "mallocWithAddress",
        _list(record, "frames"),
    )


class _Reader:
    def __init__(self, pickle_bytes: int) -> None:
        self.places: dict[int | None, Place] = {}
        self._room = pickle_bytes

    def _place(self, device: int | None) -> Place:
        if device is not None and device >= _MOST_DEVICES:
            raise SnapshotError(f"is past the limit of {_MOST_DEVICES} devices")
        return self.places.setdefault(
            device, Place("pinned" if device is None else f"gpu:{device}")
        )

    def _count(self, records: list[object]) -> None:
        """A pickle can name one list many times, and so hold more records than it has bytes."""
        self._room -= len(records)
        if self._room < 0:
            raise SnapshotError("repeats the same records over and over")

    def add_segment(self, record: dict[object, object], is_host: bool) -> None:
        place = self._place(None if is_host else _number(record, "device", 0))
        address, stream = _number(record, "address"), _signed(record, "stream")
        segment = Span(address, _number(record, "total_size"), stream, _list(record, "frames"))
        place.segments.append(segment)
        if _is_private(record.get("segment_pool_id")):
            place.private_segments.append(segment)
        self._count(_list(record, "blocks"))
        for block in map(_dictionary, _list(record, "blocks")):
            address, size = _number(block, "address", address), _number(block, "size")
            if block.get("state") != "inactive":
                requested = _number(block, "requested_size", 0) or size
                awaits_free = block.get("state") != "active_allocated"
                frames = _list(block, "frames")
                place.blocks.append(Span(address, requested, stream, frames, awaits_free))
            address += size

    def add_history(self, records: object, device: int | None) -> None:
        if not isinstance(records, list):
            raise SnapshotError("is not a list")
        self._count(records)
        if not records:
            return
        entries = self._place(device).entries
        for index, record in enumerate(records):
            try:
                if entry := _entry(_dictionary(record)):
                    entries.append(entry)
            except SnapshotError as error:
                raise SnapshotError(f"has an entry, number {index}, that {error}") from None


def places_in(snapshot: object, pickle_bytes: int) -> list[Place]:
    """The devices in order, and then pinned memory."""
    if not isinstance(snapshot, dict) or "segments" not in snapshot:
        raise SnapshotError(
            "the pickle is not a PyTorch memory snapshot, for it has no 'segments'; "
            "torch.cuda.memory._dump_snapshot writes one"
        )
    reader, part = _Reader(pickle_bytes), "it"
    try:
        lists = {
            key: _list(snapshot, key) for key in ("segments", "host_segments", "device_traces")
        }
        for key in ("segments", "host_segments"):
            for index, segment in enumerate(lists[key]):
                part = f"{key}[{index}]"
                reader.add_segment(_dictionary(segment), is_host=key == "host_segments")
        for device, history in enumerate(lists["device_traces"]):
            part = f"device_traces[{device}]"
            reader.add_history(history, device)
        part = "host_traces"
        reader.add_history(snapshot.get(part, []), None)
    except SnapshotError as error:
        raise SnapshotError(f"the snapshot is damaged: {part} {error}") from None
    order = sorted(reader.places, key=lambda device: _MOST_DEVICES if device is None else device)
    return [reader.places[device] for device in order]
