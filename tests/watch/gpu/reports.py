"""What a watched run must say, and the source lines that it must name."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

from programs import Run

WARNING = "strata: warning: "
LOCATION = r"([\w.-]+\.(?:cu|cuh|h|hpp|inl|py):\d+)"


def line_of(source: Path, text: str, definition: str | None = None) -> str:
    """FILE:LINE of the one line that holds `text`, in the file or in a top-level definition."""
    lines = list(enumerate(source.read_text().splitlines(), 1))
    if definition:
        starts = (n for n, line in lines if re.match(rf"\w[^(]*\b{definition}(\(| \{{)", line))
        lines = list(takewhile(lambda entry: entry[1][:1] in ("", " "), lines[next(starts) :]))
    numbers = [number for number, line in lines if text in line]
    if len(numbers) != 1:
        raise LookupError(f"{len(numbers)} lines of {source} {definition or ''} hold {text!r}")
    return f"{source.name}:{numbers[0]}"


@dataclass(frozen=True)
class Finding:
    kind: str
    kernel: str
    sites: Mapping[str, str]  # By label: "launched", "captured", "allocated" or "freed".
    access: str | None = None  # PyTorch's kernels have no line info.
    mentions: Sequence[str] = ()


def require_no_finding(run: Run) -> None:
    run.require(WARNING not in run.report, "A correct program has a finding.")
    run.require(run.status == 0, "A correct program fails.")
    run.require("keeps its own allocator" not in run.report, "PyTorch's tensors were not watched.")


def require_findings(run: Run, *expected: Finding) -> None:
    """These findings and no others, in this order."""
    found = [text for text in re.split(r"(?m)^(?=strata: )", run.report) if WARNING in text]
    run.require(
        len(found) == len(expected), f"There are {len(found)} findings, not {len(expected)}."
    )
    for text, finding in zip(found, expected, strict=True):
        faults = faults_in(text, finding)
        run.require(not faults, "\n".join(faults))


def faults_in(text: str, expected: Finding) -> list[str]:
    faults = []
    if not text.startswith(f"{WARNING}{expected.kind}:"):
        faults.append(f"Its kind is not {expected.kind}.")
    # The kernel's name must not be taken from a host frame, which may be its stub.
    above_sites = re.split(r"\b(?:launched|captured|allocated|freed) at ", text)[0]
    if expected.kernel not in above_sites:
        faults.append(f"It does not name the kernel {expected.kernel}.")
    if expected.access and re.findall(LOCATION, text)[:1] != [expected.access]:
        faults.append(f"It does not lead with the access at {expected.access}.")
    for label, line in expected.sites.items():
        if line not in re.findall(rf"\b{label} at .*?{LOCATION}", text):
            faults.append(f"It does not say {label} at {line}.")
    for word in expected.mentions:
        if not re.search(rf"\b{re.escape(word)}\b", text):
            faults.append(f"It does not mention {word}.")
    return faults
