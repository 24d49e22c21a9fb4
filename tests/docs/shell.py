"""Runs the pages' shell commands as a reader would, with the stand-in for the CUDA driver.

A command that would build, install or benchmark is not run. Its targets, options and flags are
checked against the project's own.
"""

import json
import re
import shlex
import sys
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path

from code_checks import CLEAN_ENVIRONMENT, check_python, run

from surface import BUILD, FLAGS_LIBRARY, ROOT, listed

DRIVER = BUILD / "tests/preload/driver/libcuda.so.1"
CUDA_PROGRAM = f"""#!/bin/sh
echo 1 >out.csv
exec "{BUILD}/tests/preload/static_runtime" "{DRIVER}" >/dev/null
"""
# What the pages suppose that the reader has.
READERS_FILES = {
    "solver": CUDA_PROGRAM,
    "train": CUDA_PROGRAM,
    "solver.cu": "cudaMallocAsync(&block, 4096, stream);\n",
    "train.py": "import os\nos.execv('./solver', ['solver'])\n",
    "train.cc": "#include <gflags/gflags.h>\n"
    "int main(int n, char** words) { gflags::ParseCommandLineFlags(&n, &words, true); }\n",
    "log.csv": "Thread,Time,Action,Pointer,Size,Stream\n1,0,allocate,0xa000,4096,0\n",
    "bin/python": f'#!/bin/sh\nexec "{sys.executable}" "$@"\n',
    "bin/mpirun": '#!/bin/sh\nshift 2\nexec "$@"\n',
    "bin/compute-sanitizer": '#!/bin/sh\nshift\nexec "$@"\n',
}
INSTALLED_LIBRARIES = "/usr/local/lib"
BUILD_TARGET = re.compile(r"(?:alias_target|run_target|executable)\(\s*'([\w-]+)'")


def flag_names(words: list[str]) -> list[str]:
    own_words = takewhile(lambda word: word != "--", words)
    return [flag[0] for word in own_words if (flag := re.match(r"--?[a-zA-Z][\w-]*", word))]


def unknown_flags(subcommand: str, words: list[str]) -> list[str]:
    known = {flag.removeprefix(f"strata {subcommand} ") for flag in listed("flags")} | {"--help"}
    return [flag for flag in flag_names(words) if not {flag, f"--{flag[4:]}"} & known]


def unknown_options(words: list[str]) -> list[str]:
    options = json.loads((BUILD / "meson-info/intro-buildoptions.json").read_text())
    known = {option["name"] for option in options}
    return [word for word in words if word[:2] == "-D" and word[2:].split("=")[0] not in known]


def unknown_targets(names: list[str]) -> list[str]:
    """Read from the source, since this build may have left the target out."""
    files = [ROOT / "meson.build", *ROOT.glob("bench/**/meson.build")]
    files += ROOT.glob("tests/**/meson.build")
    known = {name for file in files for name in BUILD_TARGET.findall(file.read_text("utf-8"))}
    return [name for name in names if Path(name).name not in known]


def unknown_script_words(script: str, words: list[str]) -> list[str]:
    if not (ROOT / script).is_file():
        return [script]
    source = (ROOT / script).read_text("utf-8")
    manual = run([ROOT / script, "--help"]) if script == "scripts/bench.sh" else source
    flags = [flag for flag in flag_names(words) if flag.startswith("--")]
    return unknown_options(words) + [flag for flag in flags if not re.search(rf"{flag}\b", manual)]


def unknown_words(words: list[str]) -> list[str] | None:
    """What is wrong with a command that is not run, or None for one that is."""
    match words:
        case [variable, *rest] if re.match(r"\w+=", variable):
            return unknown_words(rest)
        case ["pip" | "meson", *rest]:
            return unknown_options(rest)
        case ["nvcc", *_]:
            return []  # test_renaming.py builds a real program with it.
        case ["ninja", "-C", _, *targets]:
            return unknown_targets(targets)
        case ["python3", "-m", "frameworks", *rest]:
            return unknown_script_words("bench/frameworks/__main__.py", rest)
        case ["perf", "record", *rest] | ["python3", *rest]:
            return unknown_words(rest)
        case [program, *_] if program.startswith("build/bench/"):
            return unknown_targets([program])
        case [script, *rest] if script.startswith(("scripts/", "bench/", "tests/", ".ci/")):
            return unknown_script_words(script, rest)
    return None


def command_lines(text: str) -> Iterator[str]:
    for line in text.replace("\\\n", " ").splitlines():
        yield from (part for part in line.split(" && ") if shlex.split(part, comments=True))


def without_particulars(line: str) -> str:
    """Addresses, paths, line numbers and counts differ from one build or run to the next."""
    return " ".join("_" if re.search(r"[\d/]", word) else word for word in line.split())


class Checkout:
    """A folder that looks like a built checkout, in which commands may write."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        (folder / "bin").mkdir()
        links = {"build": BUILD, "bench": ROOT / "bench", "include": ROOT / "include"}
        for name, target in (links | {"bin/strata": BUILD / "strata"}).items():
            (folder / name).symlink_to(target)
        for name, text in READERS_FILES.items():
            (folder / name).write_text(text)
            (folder / name).chmod(0o755)

    def check_commands(self, text: str) -> None:
        if "-lstrata_flags" in text and not FLAGS_LIBRARY.exists():
            return
        for line in command_lines(text):
            words = shlex.split(line, comments=True)
            if words[:2] == ["python", "-c"]:
                check_python(words[2])
            elif (unknown := unknown_words(words)) is None:
                self._run(line, statuses=(0,))
            elif unknown:
                raise AssertionError(f"the project has no {unknown}, in: {line}")

    def check_session(self, text: str) -> None:
        """Each command after a prompt must print the first line that is shown under it."""
        for exchange in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:]:
            line, *shown = (part for part in exchange.splitlines() if part != "...")
            printed = self._run(line, statuses=(0, 1))  # 1 is a finding.
            lines = [without_particulars(part) for part in printed.splitlines()]
            if shown and without_particulars(shown[0]) not in lines:
                raise AssertionError(f"{line}\ndoes not print\n{shown[0]}\nbut\n{printed}")

    def _run(self, line: str, statuses: tuple[int, ...]) -> str:
        variables = {
            "PATH": f"{self._folder / 'bin'}:{CLEAN_ENVIRONMENT['PATH']}",
            "LD_LIBRARY_PATH": str(DRIVER.parent),
        }
        command = ["bash", "-c", line.replace(INSTALLED_LIBRARIES, str(BUILD))]
        return run(command, variables, folder=self._folder, statuses=statuses)
