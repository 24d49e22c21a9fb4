"""Remembers a failed compile for as long as trying again would fail in the same way."""

import contextlib
import hashlib
import os
import platform
import re
import shlex
import subprocess
from pathlib import Path

_SEARCH_VARIABLES = (
    "PATH",
    "COMPILER_PATH",
    "GCC_EXEC_PREFIX",
    "CPATH",
    "CPLUS_INCLUDE_PATH",
    "LIBRARY_PATH",
    "LD_LIBRARY_PATH",
)
# The machine was short of something, or lacks a file. That can be mended with no change to the
# command or to any file that it names, so such a failure is not remembered.
_PASSING = re.compile(
    r"No space left|quota exceeded|File too large|size limit exceeded|Read-only file system"
    r"|Permission denied|Input/output error|Stale file handle|Too many open files"
    r"|temporarily unavailable|out of memory|memory exhausted|[Cc]annot allocate|failed to map"
    r"|Killed|Terminated|Interrupt|signal terminated|(with|due to) signal"
    r"|No such file|not found|cannot find|cannot execute|unable to execute"
)
_ERROR = re.compile(r"\berror\b|undefined reference", re.IGNORECASE)
_QUOTED_SOURCE = re.compile(r" +\d* *\|")
_LONGEST_CAUSE = 300


def partial_name(path: Path) -> Path:
    """Where this process writes `path`. A compiler may outlive the process that started it."""
    return path.with_suffix(f".{platform.node()}.{os.getpid()}.partial")


def _identity(path: Path) -> tuple[str, int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return os.path.realpath(path), status.st_size, status.st_mtime_ns


def _circumstances(command: list[str]) -> str:
    """Changes with the command, its programs, folders and libraries, and the search paths."""
    files = [Path(word) for word in command if os.path.isabs(word)]
    # A wrapper such as ccache runs its argument, or the next program of its own name.
    names = [os.path.basename(word) for word in command[:2]]
    files += [Path(folder, name) for folder in os.get_exec_path() for name in names]
    facts = command, [*map(_identity, files)], [*map(os.environ.get, _SEARCH_VARIABLES)]
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:16]


def _messages(output: str) -> list[str]:
    lines = output.splitlines()
    return [line.strip() for line in lines if line.strip() and not _QUOTED_SOURCE.match(line)]


def _cause(messages: list[str], status: int) -> str:
    if status < 0:
        return f"the compiler was ended by signal {-status}"
    likeliest = [*filter(_PASSING.search, messages), *filter(_ERROR.search, messages), *messages]
    if not likeliest:
        return f"the compiler exited with status {status}, and made and printed nothing"
    cause = likeliest[0].rstrip(".")
    return cause if len(cause) <= _LONGEST_CAUSE else cause[:_LONGEST_CAUSE] + "[...]"


class Record:
    """The log of `command`'s failure to make `output`: the cause, the command and its output."""

    def __init__(self, output: Path, command: list[str]) -> None:
        self._lasting = output.with_suffix(f".{_circumstances(command)}.failed")
        self._passing = output.with_suffix(".log")

    def recall(self) -> str | None:
        """One line on an earlier failure, if it still stands."""
        try:
            with open(self._lasting, encoding="utf-8", errors="replace") as log:
                return self._describe(log.readline().strip(), self._lasting)
        except OSError:
            return None

    def keep(self, result: subprocess.CompletedProcess[bytes]) -> str:
        """Writes the log, and returns one line on the failure."""
        messages = _messages(result.stdout.decode(errors="replace"))
        cause = _cause(messages, result.returncode)
        # A shell reports a signal as 128 more than its number.
        lasts = 0 <= result.returncode < 128 and not any(map(_PASSING.search, messages))
        log = self._lasting if lasts else self._passing
        partial = partial_name(log)
        heading = f"{cause}\n{shlex.join(result.args)}\n".encode(errors="replace")
        try:
            partial.write_bytes(heading + result.stdout)
            partial.replace(log)
        except OSError as error:
            with contextlib.suppress(OSError):
                partial.unlink()
            return f"{cause}. Its output cannot be kept in {log.parent}: {error.strerror}."
        return self._describe(cause, log)

    def _describe(self, cause: str, log: Path) -> str:
        retry = "delete it to try again" if log == self._lasting else "the next start tries again"
        return f"{cause}. The whole output is in {log} ({retry})."
