"""Times a Thrust loop and two PyTorch steps under Strata's debugging tools and compute-sanitizer.

The programs are correct, so a finding of the watch fails its row.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

NO_GPU = 3
TORCH_STEP = Path(__file__).with_name("torch_step.py")
PROGRAMS = ("thrust", "torch", "transformer")
SANITIZER_ROWS = ("memcheck", "initcheck")
ROWS = ("fill", "hunt", "check", "watch", *SANITIZER_ROWS)


def program(name: str, build: Path) -> tuple[list[str], float]:
    """A command that prints the time of a step, and the milliseconds in its unit."""
    if name == "thrust":
        return [str(build / "bench/preload/calls"), "0.03", "thrust"], 1e-6
    model = "resnet" if name == "torch" else name
    return [sys.executable, str(TORCH_STEP), "1", f"--model={model}"], 1e3


def wrapper(row: str, build: Path, folder: str) -> list[str]:
    """What goes before the program's command."""
    if row in SANITIZER_ROWS:
        return ["compute-sanitizer", "--tool", row, f"--log-file={folder}/log"]
    run = [str(build / "strata"), "run"]
    fill = [*run, "--alloc_fill_value=255"]
    # A run of the hunt also takes each allocation's stack, and keeps the list of sites.
    half_of_the_sites = "--alloc_fill_sites=000000000000-7fffffffffff"
    hunt = [*fill, "--alloc_fill_baseline=0", half_of_the_sites, f"--report_dir={folder}"]
    commands = {"fill": fill, "hunt": hunt, "check": [*run, "--check"], "watch": [*run, "--watch"]}
    return [] if row == "plain" else [*commands[row], "--"]


def is_installed(row: str, build: Path) -> bool:
    """Whether what the row needs from NVIDIA is there. If not, it says so."""
    reason = ""
    if row in SANITIZER_ROWS and not shutil.which("compute-sanitizer"):
        reason = "compute-sanitizer is not on the path"
    if row == "watch":
        trial = [*wrapper(row, build, ""), "true"]
        result = subprocess.run(trial, capture_output=True, text=True, check=False)
        reason = result.stderr.strip() if result.returncode != 0 else ""
    if reason:
        print(f"Leaving out {row}: {reason}", file=sys.stderr)
    return not reason


def last_number(command: list[str], timeout: float) -> float:
    """The figure that the command prints last. Raises RuntimeError with the reason if none."""
    limited = ["timeout", "--kill-after=5", str(timeout), *command]
    result = subprocess.run(limited, capture_output=True, text=True, check=False)
    if result.returncode == NO_GPU:
        sys.exit(f"This benchmark needs a GPU: {result.stderr.strip()}")
    if result.returncode == 124:
        raise RuntimeError(f"did not finish in {timeout:g} s")
    if result.returncode != 0 or not result.stdout.split():
        raise RuntimeError(f"failed with status {result.returncode}:\n{result.stderr[-4000:]}")
    return float(result.stdout.split()[-1])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a folder in which bench-injection is built")
    parser.add_argument(
        "--only",
        action="append",
        choices=PROGRAMS,
        help="a program to time, where torch is ResNet-18; may be repeated (default: all)",
    )
    parser.add_argument(
        "--row",
        action="append",
        choices=ROWS,
        help="a tool to time beside the plain run; may be repeated (default: all installed)",
    )
    parser.add_argument("--timeout", type=float, default=300, help="seconds for each figure")
    arguments = parser.parse_args()
    build = arguments.build.resolve()
    if not (build / "strata").is_file():
        parser.error(f"{build} has no strata: build the target bench-injection there")
    rows = arguments.row or [row for row in ROWS if is_installed(row, build)]

    failed = False
    for name in arguments.only or PROGRAMS:
        command, to_milliseconds = program(name, build)
        plain = float("nan")
        with tempfile.TemporaryDirectory() as folder:
            for row in ("plain", *rows):
                try:
                    wrapped = [*wrapper(row, build, folder), *command]
                    step = last_number(wrapped, arguments.timeout) * to_milliseconds
                    plain = step if row == "plain" else plain
                    figures = f"{step:10.3f} ms a step {step / plain:8.2f} x plain"
                except RuntimeError as error:
                    failed, figures = True, str(error)
                title = "a run of the hunt" if row == "hunt" else row
                print(f"{name:11} {title:18} {figures}", flush=True)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
