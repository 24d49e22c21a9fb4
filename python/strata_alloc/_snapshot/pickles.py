"""Loads a pickle that may come from anyone. It can hold only plain data, and nothing in it runs."""

import contextlib
import gc
import importlib
import io
import pickle
import resource
import signal
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, NoReturn

HEAD_BYTES = 4096
_STARTS = (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05", b"(dp0\n", b"}q\x00")
_GZIP, _ZIP = b"\x1f\x8b", b"PK\x03\x04"
# A file's start, its format, and the module that reads it, which a Python may lack.
_COMPRESSED = {
    _GZIP: ("gzip", "gzip"),
    b"BZh": ("bzip2", "bz2"),
    b"\xfd7zXZ": ("xz", "lzma"),
    b"\x28\xb5\x2f\xfd": ("zstd", "compression.zstd"),
}

_MOST_BYTES = 32 << 30
# A few bytes of pickle can ask for any amount of memory or time. A real snapshot takes under ten
# times its size, and milliseconds from one read to the next.
_SPARE_MEMORY = 256 << 20
_MEMORY_PER_BYTE = 32
_CPU_SECONDS_PER_READ = 10


class SnapshotError(Exception):
    """The message follows the file's name."""


def may_be_snapshot(head: bytes) -> bool:
    """Whether a file that starts so is a pickle, or packed in a way that no trace may be."""
    if head.startswith(_GZIP):
        with contextlib.suppress(zlib.error):
            return zlib.decompressobj(wbits=31).decompress(head, 8).startswith(_STARTS)
        return False
    return head.startswith((*_STARTS, *_COMPRESSED, _ZIP))


class _PlainUnpickler(pickle.Unpickler):
    # A pickle can call only what it gets from these two.
    def find_class(self, module: str, name: str) -> NoReturn:
        raise SnapshotError(
            f"the pickle names the Python object {f'{module}.{name}'[:100]!a}, and a PyTorch "
            "memory snapshot has only plain data. Nothing in it was run"
        )

    def persistent_load(self, identifier: object) -> NoReturn:
        raise SnapshotError("the pickle refers to outside objects, so it is not a memory snapshot")


class _Meter(io.RawIOBase):
    """Grants this process memory and time in proportion to the bytes that it has read."""

    def __init__(self, source: IO[bytes]) -> None:
        self.count = 0
        self._source = source
        self._limits = resource.getrlimit(resource.RLIMIT_AS)
        pages = int(Path("/proc/self/statm").read_text().split()[0])
        self._base = pages * resource.getpagesize() + _SPARE_MEMORY

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        piece = self._source.read(min(len(buffer), 1 << 20))
        buffer[: len(piece)] = piece
        self.count += len(piece)
        if self.count > _MOST_BYTES:
            raise SnapshotError(f"it holds more than the limit of {_MOST_BYTES >> 30} GiB")
        allowed, (soft, hard) = self._base + _MEMORY_PER_BYTE * self.count, self._limits
        if soft == resource.RLIM_INFINITY or allowed < soft:
            resource.setrlimit(resource.RLIMIT_AS, (allowed, hard))
        signal.setitimer(signal.ITIMER_VIRTUAL, _CPU_SECONDS_PER_READ)  # It ends the process.
        return len(piece)

    def lift(self) -> None:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        resource.setrlimit(resource.RLIMIT_AS, self._limits)


def _only_pickle_in(archive: zipfile.ZipFile) -> IO[bytes]:
    """This also finds the one that torch.save writes."""
    members = [m for m in archive.infolist() if archive.open(m).read(8).startswith(_STARTS)]
    if len(members) != 1:
        raise SnapshotError(
            f"it is a zip archive or a workbook with {len(members)} pickles in it; extract the "
            "snapshot or the log, or save the sheet as CSV"
        )
    return archive.open(members[0])


def _unpacked(file: IO[bytes], head: bytes) -> Any:
    if head.startswith(_ZIP):
        return _only_pickle_in(
            zipfile.ZipFile(file if file.seekable() else io.BytesIO(file.read()))
        )
    for start, (name, module) in _COMPRESSED.items():
        if head.startswith(start):
            try:
                return importlib.import_module(module).open(file)
            except ImportError:
                raise SnapshotError(
                    f"it is compressed with {name}, which this Python cannot read; decompress it"
                ) from None
    return file


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except SnapshotError:
        raise
    except MemoryError:
        raise SnapshotError("it is damaged, or does not fit in this machine's memory") from None
    except Exception as error:  # Damaged data can raise nearly anything.
        if isinstance(error, EOFError) or "truncated" in str(error):
            raise SnapshotError("the file is cut off") from None
        raise SnapshotError(
            f"it is damaged or unreadable: {ascii(str(error)[:200])[1:-1]}"
        ) from None


def load(file: IO[bytes], head: bytes) -> tuple[object, int]:
    """The pickle's value and its size in bytes. `file` starts with `head`.

    Call it in a process of its own: it sets limits, and a crafted file can end the process.
    """
    gc.disable()  # Searching millions of new containers for cycles would take most of the time.
    with _explained():
        meter = _Meter(_unpacked(file, head))
        reader = io.BufferedReader(meter, 1 << 16)
        try:
            if not reader.peek(8).startswith(_STARTS):
                raise SnapshotError(
                    "it is compressed, and holds no snapshot; decompress a trace or use gzip"
                )
            value = _PlainUnpickler(reader).load()
            # Reading to the end also has the decompressor compare its checksum.
            if reader.read(HEAD_BYTES).startswith(_STARTS):
                raise SnapshotError("it holds several pickles; write each snapshot to its own file")
        finally:
            meter.lift()
    return value, meter.count
