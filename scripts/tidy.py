"""Runs clang-tidy on the given files with a Meson build folder's flags.

Most of clang-tidy's time goes on the standard library's and GoogleTest's headers. So sources
with the same flags are checked as one unit, which pays for those once. Sources need not compile
together: where they do not, as when two use the same private name, they are checked apart.
"""

import argparse
import json
import re
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PLUGIN = ROOT / "python/strata_alloc/torch_plugin"
# The analyzer's deep mode takes ten times as long as all the other checks together. Even in shallow
# mode, four fifths of its time go on the few functions that have more steps than this to explore.
SHALLOW_ANALYSIS = ["-Xclang", "-analyzer-config", "-Xclang", "mode=shallow,max-nodes=10000"]
# Tests take one path, which the sanitizers watch. The analyzer would only explore their macros.
# A copied argument costs a test nothing, and looking for one can take longer than all the rest.
FOR_TESTS = "--checks=-clang-analyzer-*,-performance-unnecessary-value-param"
FLAG = re.compile(r"-(I|D|U|std=|isystem|include|pthread)")
COMPILE_ERROR = re.compile(
    r"^(?:(.+?):\d+:\d+: )?error: .*\[clang-diagnostic-error\]$", re.MULTILINE
)


@dataclass
class Batch:
    build: Path
    flags: tuple[str, ...]
    sources: list[Path]


def parser_flags(command: str) -> tuple[str, ...]:
    """The flags that change what the code means. The others may be unknown to Clang."""
    words = shlex.split(command)
    return tuple(
        word
        for previous, word in pairwise(words)
        if previous in ("-isystem", "-include") or (FLAG.match(word) and not word.endswith(".p"))
    )


def make_batches(build: Path, wanted: set[Path]) -> list[Batch]:
    """One for each target. A source that several targets compile is checked with the first."""
    left = set(wanted)
    batches: dict[Path, Batch] = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        if (source := (build / entry["file"]).resolve()) in left:
            left.remove(source)
            empty = Batch(build, parser_flags(entry["command"]), [])
            batches.setdefault(Path(entry["output"]).parent, empty).sources.append(source)
    for source in sorted(left):
        print(f"not in this build, so not checked: {source.relative_to(ROOT)}", flush=True)
    return list(batches.values())


def plugin_batches(build: Path, sources: set[Path]) -> list[Batch]:
    """No target has the PyTorch plug-in, which the package compiles at first use.

    Its code differs from release to release, so it is read with the oldest and the newest.
    """
    # Clang 14 cannot parse the newest release's CachingHostAllocator.h.
    parsed = {source for source in sources if "CachingHostAllocator.h" not in source.read_text()}
    batches = []
    for name, chosen in (("torch-oldest", sources), ("torch-newest", parsed)):
        release = ROOT / ".cache/releases" / name
        if not chosen:
            continue
        if not (release / "packages.txt").exists():
            print(f"not checked with {name} before `scripts/deps.sh releases`: the PyTorch plug-in")
            continue
        flags = ["-std=c++20", "-DNDEBUG", f"-I{PLUGIN}", f"-I{ROOT / 'include'}"]
        flags += [f"-isystem{folder}" for folder in release.glob("nvidia/*/include")]
        batches.append(Batch(build, (*flags, f"-isystem{release}/torch/include"), sorted(chosen)))
    return batches


def run_clang_tidy(batch: Batch) -> str:
    """What it objects to, or nothing."""
    # The static analyzer looks into included sources only under a file of this name.
    with tempfile.NamedTemporaryFile("w", prefix="UnifiedSource", suffix=".cc") as unit:
        unit.writelines(f'#include "{source}"\n' for source in batch.sources)
        unit.flush()
        target = unit.name if len(batch.sources) > 1 else str(batch.sources[0])
        command = ["clang-tidy", "--quiet", f"--config-file={ROOT / '.clang-tidy'}", target]
        if all(source.is_relative_to(ROOT / "tests") for source in batch.sources):
            command.append(FOR_TESTS)
        result = subprocess.run(
            [*command, "--", "-ferror-limit=0", *SHALLOW_ANALYSIS, *batch.flags],
            cwd=batch.build,
            capture_output=True,
            text=True,
            check=False,
        )
    if result.returncode == 0:
        return ""
    return result.stdout or result.stderr or f"clang-tidy ended with {result.returncode}"


def split(sources: list[Path], failed: set[Path]) -> tuple[list[Path], list[Path]]:
    """Parts the sources that failed from the rest. If that leaves a side empty, it halves them."""
    ordered = sorted(sources, key=failed.__contains__)
    cut = len(set(sources) - failed) % len(sources) or len(sources) // 2
    return ordered[:cut], ordered[cut:]


def findings(batch: Batch) -> str:
    output = run_clang_tidy(batch)
    failed = {Path(file) for file in COMPILE_ERROR.findall(output)}
    if not failed or len(batch.sources) == 1:
        return output
    return "".join(findings(replace(batch, sources=part)) for part in split(batch.sources, failed))


def check(batch: Batch) -> bool:
    if found := findings(batch):
        print(found, flush=True)
    return not found


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("build", type=Path)
    parser.add_argument("files", type=Path, nargs="+")
    arguments = parser.parse_args()
    # Headers are checked through the sources that include them. Clang 14 cannot parse CUDA 13.
    sources = {file.resolve() for file in arguments.files if file.suffix == ".cc"}
    build = arguments.build.resolve()
    plugin = {source for source in sources if source.is_relative_to(PLUGIN)}
    batches = make_batches(build, sources - plugin) + plugin_batches(build, plugin)
    batches.sort(key=lambda batch: len(batch.sources), reverse=True)
    with ThreadPoolExecutor(arguments.jobs) as pool:
        return 0 if all(list(pool.map(check, batches))) else 1


if __name__ == "__main__":
    sys.exit(main())
