"""Runs the `strata` command that is inside the package."""

import os
import signal
import sys
from typing import NoReturn

from ._library import PACKAGE


def _run(command: str, words: list[str]) -> NoReturn:
    # Python ignores these, and the command and the programs that it runs would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    if words[:1] in (["replay"], ["report"]):
        from ._snapshot.handover import convert_any_snapshot

        convert_any_snapshot(words[1:])
    try:
        os.execv(command, [command, *words])
    except OSError as error:
        sys.exit(f"strata: cannot run {command}: {error.strerror}")


def main() -> NoReturn:
    _run(str(PACKAGE / "bin/strata"), sys.argv[1:])


if __name__ == "__main__":
    main()
