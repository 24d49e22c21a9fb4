"""Checks that includes run one way through the project's folders, by each one's entry header."""

import posixpath
import re
import sys
from pathlib import Path

# A folder may include itself and the folders of earlier rows. "strata" is include/strata.
LAYERS = [
    ["strata"],
    ["base"],
    ["platform"],
    ["flags"],
    ["allocators"],
    ["sites"],
    ["hooks", "tally", "trace"],
    ["checks"],
    ["instrument"],
    ["facade"],
    ["engine", "tensors"],
    ["collective"],
    ["preload", "cli"],
]
RANK = {folder: rank for rank, row in enumerate(LAYERS) for folder in row}
# The same rule inside a folder, for its sub-folders and for the files that are named here.
PARTS = {
    "allocators": [
        ["tuning"],
        ["biased_lock"],
        ["sources"],
        ["best_fit"],
        ["stream_safe"],
        ["pinned"],
        ["retry"],
        ["stacks"],
        ["resources", "tags"],
    ],
    "facade": [
        ["routing"],
        ["settings"],
        ["debug_path"],
        ["facade"],
        ["sharing"],
        ["sleep"],
        ["api"],
    ],
    "collective": [
        ["operation", "reduction"],
        ["connection"],
        ["nccl", "shm"],
        ["rendezvous"],
        ["communicator"],
        ["reducer"],
    ],
    "cli": [["replay", "run"], ["hunt", "info", "launch", "report"]],
    "cli/hunt": [["compare"], ["search"], ["program"], ["report"]],
}
# From outside these folders, only the entry header may be included.
ENTRY_HEADERS = {
    "allocators/sources": "source.h",
    "allocators/best_fit": "best_fit.h",
    "allocators/stream_safe": "stream_safe.h",
    "allocators/pinned": "pinned_host.h",
    "allocators/retry": "retry.h",
    "allocators/resources": "resources.h",
    "allocators/tags": "tag_heap.h",
    "facade/routing": "router.h",
    "facade/sharing": "sharing.h",
    "facade/sleep": "moves.h",
}
UNRESTRICTED = {"bench", "tests"}
PUBLIC_API_ONLY = {"examples", "python"}
INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)')


def short_path(path: str) -> str:
    """The project's root is on the include path too, so a header has more than one spelling."""
    path = posixpath.normpath(path)
    first, _, rest = path.partition("/")
    return rest if first in ("src", "include") else path


def folder_of(path: str) -> str:
    return short_path(path).partition("/")[0]


def part_of(path: str, folder: str) -> tuple[str, int | None]:
    """The sub-folder or file of `folder` that `path` is in, and its row of PARTS if it has one."""
    if not path.startswith(folder + "/"):
        return "", None
    name = re.split(r"[/.]", path.removeprefix(folder + "/"))[0]
    return name, next((rank for rank, row in enumerate(PARTS[folder]) if name in row), None)


def unplaced_folder(path: str) -> str | None:
    if (owner := folder_of(path)) not in RANK and owner not in PUBLIC_API_ONLY:
        return owner
    for folder in PARTS:
        name, rank = part_of(path, folder)
        if rank is None and path.startswith(f"{folder}/{name}/"):
            return f"{folder}/{name}"
    return None


def objection(path: str, header: str) -> str | None:
    """Why `path` may not include `header`. Both are short paths."""
    owner, target = folder_of(path), folder_of(header)
    rank = RANK.get(owner, RANK["strata"] + 1)
    is_private = target in {"..", *UNRESTRICTED, *PUBLIC_API_ONLY}
    if target != owner and (is_private or RANK.get(target, -1) >= rank):
        return f"{owner} may not include {target}/"
    for folder in PARTS:
        (part, part_rank), (other, other_rank) = part_of(path, folder), part_of(header, folder)
        if part == other or part_rank is None or other_rank is None:
            continue
        if other_rank >= part_rank:
            return f"{folder}/{part} may not include {folder}/{other}"
    for folder, entry in ENTRY_HEADERS.items():
        enters = header.startswith(folder + "/") and not path.startswith(folder + "/")
        if enters and header != f"{folder}/{entry}":
            return f"include {folder}/{entry}, which is that folder's entry header"
    return None


def problems(path: Path, text: str) -> list[str]:
    """What is wrong with the file at `path`, which is relative to the project's root."""
    short = short_path(str(path))
    if folder_of(short) in UNRESTRICTED:
        return []
    if folder := unplaced_folder(short):
        return [f"{path}: give the folder {folder} a place in scripts/check_includes.py"]

    found = []
    for number, line in enumerate(text.splitlines(), start=1):
        include = INCLUDE.match(line)
        if include and (reason := objection(short, short_path(include[1]))):
            found.append(f"{path}:{number}: {reason}")
    return found


def main(paths: list[Path]) -> int:
    found = [problem for path in paths for problem in problems(path, path.read_text("utf-8"))]
    for problem in found:
        print(problem)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main([Path(argument) for argument in sys.argv[1:]]))
