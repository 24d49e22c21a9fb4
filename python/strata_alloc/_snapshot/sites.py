"""A snapshot's frames as the `Site` and `Stack` cells of a trace."""

import hashlib
import re
from urllib.parse import quote_from_bytes

from .pickles import SnapshotError

# Escaping triples a name at most, so that a stack fits in the 1 MiB of a trace's line.
_MOST_FRAMES = 128
_LONGEST_NAME = 1024
_MOST_STACK_BYTES = 1 << 30
_NATIVE_FILE = re.compile(r"^\?*$|\.(c|cc|cpp|cxx|cu|cuh|h|hpp|inc|tcc|S|so(\.\d+)*)$")
_ARGUMENTS = re.compile(r"\((?!anonymous).*")
_AUTOGRAD = ":" + quote_from_bytes(b"torch::autograd::")


def _shortened(name: object) -> str:
    return name[:_LONGEST_NAME] if isinstance(name, str) else ""


def _escaped(name: str) -> str:
    data = name.encode(errors="backslashreplace")[:_LONGEST_NAME]
    return quote_from_bytes(data, safe="/+").replace("~", "%7E")


class Sites:
    """PyTorch shares equal frames, so they are known by identity. The caller keeps them alive."""

    def __init__(self) -> None:
        self._frames: dict[int, tuple[bool, str]] = {}
        self._by_list: dict[int, str] = {}
        self._by_frames: dict[tuple[int, ...], str] = {}
        self._written: set[str] = set()
        self._stack_bytes = 0

    def _frame(self, frame: object) -> tuple[bool, str]:
        """Whether it is Python's, and its text."""
        if id(frame) not in self._frames:
            fields = frame if isinstance(frame, dict) else {}
            file, name = _shortened(fields.get("filename")), _shortened(fields.get("name"))
            line = fields.get("line")
            line = line if type(line) is int and 0 <= line < 1 << 32 else 0
            is_python = not _NATIVE_FILE.search(file)
            name = name if is_python else _ARGUMENTS.sub("", name)
            self._frames[id(frame)] = is_python, f"py:{_escaped(file)}:{line}:{_escaped(name)}"
        return self._frames[id(frame)]

    def _stack(self, frames: list[object]) -> str:
        known = [*map(self._frame, frames)]
        texts = [text for is_python, text in known if is_python]
        if not texts:
            # The backward pass has threads of its own, where the node that runs tells the most.
            texts = [text for _, text in known]
            inside = [index for index, text in enumerate(texts) if _AUTOGRAD in text]
            nodes = [index for index in inside if "Backward" in texts[index]]
            texts = texts[(nodes or inside or [0])[0] :]
        return "<".join(texts[:_MOST_FRAMES])

    def cells(self, frames: list[object]) -> str:
        """Both cells. Only a site's first row has its stack."""
        if not frames:
            return ","
        if site := self._by_list.get(id(frames)):
            return f"{site},"
        key, stack = tuple(map(id, frames)), ""
        if key not in self._by_frames:
            stack = self._stack(frames)
            self._by_frames[key] = "0x" + hashlib.sha256(stack.encode()).hexdigest()[:12]
        site = self._by_list[id(frames)] = self._by_frames[key]
        if site in self._written:
            return f"{site},"
        self._written.add(site)
        self._stack_bytes += len(stack)
        if self._stack_bytes > _MOST_STACK_BYTES:
            raise SnapshotError("its call stacks take more than the limit of 1 GiB")
        return f"{site},{stack}"
