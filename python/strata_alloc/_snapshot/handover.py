"""Converts a snapshot among the command's words, and leaves the result for src/cli/snapshot.cc.

The words stay as they are, so the native command checks them, names the user's file and keeps it
from being overwritten, as it does for a trace.
"""

import contextlib
import ctypes
import json
import os
import signal
import stat
import sys
import tempfile
import traceback
from collections.abc import Iterator
from typing import IO, NoReturn

from . import pickles
from .history import history_of
from .pickles import SnapshotError
from .records import places_in
from .trace import summary, write_trace

_VARIABLE = "_STRATA_SNAPSHOT"
_FLAGS_WITH_FILES = ("o", "trace_file")
_ERROR_STATUS = 2


def _operands(words: list[str]) -> Iterator[str]:
    """Also some values of flags, such as `sim`, which name no snapshot."""
    for index, word in enumerate(words):
        previous = words[index - 1] if index else ""
        is_output = previous.startswith("-") and previous.lstrip("-") in _FLAGS_WITH_FILES
        if not is_output and (word == "-" or not word.startswith("-") or "--" in words[:index]):
            yield word


def _peek_at_pipe(descriptor: int) -> bytes:
    """tee(2) copies from a pipe and takes nothing out of it."""
    reader, writer = os.pipe()
    ctypes.CDLL(None).tee(descriptor, writer, ctypes.c_size_t(pickles.HEAD_BYTES), 0)
    os.close(writer)
    with open(reader, "rb") as copy:
        return copy.read()


def _open(word: str) -> tuple[IO[bytes], bytes] | None:
    """The file and its first bytes, if it may be a snapshot. Any other is left as it was."""
    # Opening a named pipe twice would cut off its writer, but these are open already.
    inherited = {"-": "0", "/dev/stdin": "0"}.get(word, word.removeprefix("/dev/fd/"))
    is_inherited = inherited != word and inherited.isdecimal()
    with contextlib.suppress(OSError, OverflowError):  # The native command says what is wrong.
        if is_inherited or os.path.isfile(word):
            descriptor = os.dup(int(inherited)) if is_inherited else os.open(word, os.O_RDONLY)
            if stat.S_ISFIFO(os.fstat(descriptor).st_mode):
                head = _peek_at_pipe(descriptor)
            else:
                head = os.pread(descriptor, pickles.HEAD_BYTES, 0)
            if pickles.may_be_snapshot(head):
                return open(descriptor, "rb"), head
            os.close(descriptor)
    return None


def _complain(name: str, problem: str) -> int:
    print(f"strata: {name}: {problem}", file=sys.stderr, flush=True)
    return _ERROR_STATUS


def _convert(file: IO[bytes], head: bytes, trace: IO[str], about: IO[str]) -> None:
    places = places_in(*pickles.load(file, head))
    histories = [history for history in map(history_of, places) if history.blocks]
    if not histories:
        raise SnapshotError("the snapshot has no live block and no history of any")
    write_trace(histories, trace)
    json.dump(summary(histories), about)
    trace.flush()
    about.flush()


def _run_child(name: str, file: IO[bytes], head: bytes, trace: IO[str], about: IO[str]) -> NoReturn:
    status = _ERROR_STATUS
    try:
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        _convert(file, head, trace, about)
        status = 0
    except SnapshotError as error:
        _complain(name, str(error))
    except MemoryError:
        _complain(name, "it does not fit in this machine's memory")
    except OSError as error:
        _complain(name, f"cannot write its trace in {tempfile.gettempdir()}: {error.strerror}")
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(status)


def _convert_apart(name: str, file: IO[bytes], head: bytes) -> int:
    """Returns an exit status. The work is in a child, which a crafted pickle may crash."""
    with tempfile.TemporaryFile("w") as trace, tempfile.TemporaryFile("w") as about:
        if (child := os.fork()) == 0:
            _run_child(name, file, head, trace, about)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        if status == -signal.SIGKILL:
            return _complain(name, "reading it was killed; it may not fit in this machine's memory")
        if status == -signal.SIGVTALRM:
            return _complain(name, "the pickle takes too long to read to be a memory snapshot")
        if status < 0:
            return _complain(name, "the pickle is nested too deeply to be a memory snapshot")
        kept = [os.dup(output.fileno()) for output in (trace, about)]
    for descriptor in kept:
        os.set_inheritable(descriptor, True)
    os.environ[_VARIABLE] = ":".join(f"/proc/self/fd/{descriptor}" for descriptor in kept)
    return status


def convert_any_snapshot(words: list[str]) -> None:
    """`words` follow `replay` or `report`. Ends the process if the snapshot cannot be used."""
    os.environ.pop(_VARIABLE, None)
    if {"-h", "--help"} & set(words):
        return
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # As in the native command.
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # An ignored child leaves no status.
    for word in _operands(words):
        if opened := _open(word):
            name = "standard input" if word == "-" else word
            try:
                status = _convert_apart(name, *opened)
            except OSError as error:
                status = _complain(name, f"cannot start to convert it: {error}")
            if status != 0:
                sys.exit(status)
            return
