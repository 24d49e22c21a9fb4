"""The program behind scripts/bench.sh."""

import argparse
import json
import math
import os
import platform
import re
import shlex
import sys
import time
from dataclasses import asdict, replace
from pathlib import Path

from report import allocators, collectives, injection
from report.build import configure
from report.suite import ROOT, BenchError, Config, Outcome
from report.table import escape

# A new suite is a module in report/ and an entry here.
SUITES = (allocators.SUITE, collectives.SUITE, injection.SUITE)


def positive(text: str) -> float:
    """For argparse, which names this function in its message."""
    value = float(text)
    if not (value > 0 and math.isfinite(value)):
        raise ValueError(text)
    return value


def parse_arguments() -> argparse.Namespace:
    """Exits with a message if they are bad."""
    parser = argparse.ArgumentParser(
        prog="scripts/bench.sh", description="Measures Strata beside its peers."
    )
    add = parser.add_argument
    add("traces", nargs="*", type=Path, metavar="TRACE", help="compare on these RMM logs only")
    selection = parser.add_mutually_exclusive_group()
    selection.add_argument("--quick", action="store_true", help="the main rows and closest peers")
    selection.add_argument(
        "--filter",
        "--benchmark_filter",
        default="",
        metavar="REGEX",
        help="select cases by their names, which are group/workload/contender/",
    )
    add("--suite", action="append", choices=[suite.name for suite in SUITES], help="default: all")
    add("--peers", action="store_true", help="install PyTorch and RMM in the build folder")
    add("--sim", action="store_true", help="use the simulated device even if there is a GPU")
    add("--build-dir", type=Path, default=ROOT / "build", metavar="DIR")
    add("--no-build", action="store_true", help="run the binaries that are in the build folder")
    add("--out", type=Path, metavar="DIR", help="for bench.json and bench.md")
    add("--sample-seconds", type=positive, default=Config.sample_seconds, metavar="S")
    add("--repetitions", type=int, default=1, metavar="N", help="repeat each case from scratch")
    add("--time-limit", type=positive, metavar="S", help="then stop, and report what has run")
    cold = parser.add_argument_group("the cold groups").add_argument
    cold("--seed", type=int, metavar="N", help="of the generated traces; default: 1")
    cold("--scale", type=positive, metavar="GIB", help="their size; default: each kind's own")
    cold("--length", type=positive, metavar="X", help="multiplies their number of steps")
    cold("--cold-seconds", type=positive, metavar="S", help="stop a replay after this long")
    arguments = parser.parse_intermixed_args()
    if arguments.repetitions < 1:
        parser.error("--repetitions must be at least 1")
    for trace in arguments.traces:
        if not trace.is_file():
            parser.error(f"{trace} is not a file")
    return arguments


def host_facts() -> dict[str, str]:
    """The processor, the system and NVIDIA's driver."""

    def search(path: str, pattern: str) -> str | None:
        try:
            match = re.search(pattern, Path(path).read_text(encoding="utf-8"))
        except OSError:
            return None
        return match[1] if match else None

    processor = search("/proc/cpuinfo", r"model name\s*: (.*)") or platform.machine()
    cores = len(os.sched_getaffinity(0))
    driver = search("/proc/driver/nvidia/version", r" (\d+\.\d+(\.\d+)?) ")
    host = f"{processor}, {cores} CPUs, {platform.system()} {platform.release()}"
    return {"host": host} | ({"driver": driver} if driver else {})


def render(facts: dict[str, str], outcomes: list[Outcome], *, markdown: bool) -> str:
    """The whole report."""

    def bullets(lines: list[str]) -> str:
        return "\n".join(f"- {escape(line)}" if markdown else line for line in lines)

    for outcome in outcomes:
        facts = facts | outcome.facts
    parts = [bullets([f"{name}: {value}" for name, value in facts.items()])]
    for outcome in outcomes:
        parts += [table.markdown() if markdown else table.text() for table in outcome.tables]
        parts.append(bullets(outcome.notes))
    text = "\n\n".join(part for part in parts if part) + "\n"
    return text.encode(errors="replace").decode()  # A file's name need not be valid UTF-8.


def run(arguments: argparse.Namespace) -> bool:
    """Returns false if a suite failed. The other suites are still reported."""
    config = Config(
        build_dir=arguments.build_dir.resolve(),
        traces=tuple(trace.absolute() for trace in arguments.traces),
        case_filter=arguments.filter,
        quick=arguments.quick,
        simulate=arguments.sim,
        install_peers=arguments.peers,
        sample_seconds=arguments.sample_seconds,
        repetitions=arguments.repetitions,
        cold_flags=tuple(
            f"--{name}={value}"
            for name in ("seed", "scale", "length", "cold_seconds")
            if (value := getattr(arguments, name)) is not None
        ),
    )
    suites = [
        suite
        for suite in SUITES
        if (not arguments.suite or suite.name in arguments.suite)
        and (suite.takes_traces or not config.traces)
    ]
    if not suites:
        raise BenchError("that suite takes no trace")
    if not arguments.no_build:
        configure(config.build_dir)
        for suite in suites:
            suite.build(config)
    elif not config.build_dir.is_dir():
        raise BenchError(f"{config.build_dir} is not a folder")
    out = arguments.out or config.build_dir
    out.mkdir(parents=True, exist_ok=True)

    start = time.monotonic()
    if arguments.time_limit:
        config = replace(config, deadline=start + arguments.time_limit)
    outcomes: dict[str, Outcome] = {}
    for suite in suites:
        print(f"bench: running {suite.name}", file=sys.stderr, flush=True)
        try:
            outcomes[suite.name] = suite.run(config)
        except BenchError as error:
            print(f"bench: {error}", file=sys.stderr)
            outcomes[suite.name] = Outcome(notes=[f"{suite.name} did not run."], failed=True)

    if any(outcome.tables or not outcome.failed for outcome in outcomes.values()):
        command = shlex.join(["scripts/bench.sh", *sys.argv[1:]])
        facts = {"command": f"{command} ({time.monotonic() - start:.0f} s)"} | host_facts()
        publish(facts, outcomes, out)
    return not any(outcome.failed for outcome in outcomes.values())


def publish(facts: dict[str, str], outcomes: dict[str, Outcome], out: Path) -> None:
    """Prints first, so that a full disk does not lose the figures."""
    listed = list(outcomes.values())
    print(render(facts, listed, markdown=False), flush=True)
    data = {"facts": facts, "suites": {name: asdict(each) for name, each in outcomes.items()}}
    (out / "bench.json").write_text(json.dumps(data, indent=1) + "\n", encoding="utf-8")
    (out / "bench.md").write_text(render(facts, listed, markdown=True), encoding="utf-8")
    print(f"Saved bench.json and bench.md in {out}")


if __name__ == "__main__":
    try:
        sys.exit(0 if run(parse_arguments()) else 1)
    except (BenchError, OSError) as failure:
        sys.exit(f"bench: {failure}")
    except KeyboardInterrupt:
        sys.exit(130)
