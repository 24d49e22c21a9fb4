"""The planted bugs, and the one finding that each must give."""

import signal
from collections.abc import Sequence
from dataclasses import dataclass, replace

from programs import HERE, ROOT, WITH_STRATA, Program
from reports import Finding, line_of

UNWRITTEN = "uninitialized read"
OVERFLOW = "buffer overflow"
UNDERFLOW = "buffer underflow"
FREED = "use after free"
MARKS = {"launched": "launch", "captured": "capture", "allocated": "allocation", "freed": "free"}


@dataclass(frozen=True)
class Bug:
    program: Program
    arguments: Sequence[str]
    finding: Finding
    status: int = 1
    fault: Finding | None = None  # What the bad access leads to.

    def findings(self) -> list[Finding]:
        return [self.finding, *([self.fault] if self.fault else [])]


def marked_sites(program: Program, function: str, *labels: str) -> dict[str, str]:
    comment = "#" if program.source.suffix == ".py" else "//"
    return {
        label: line_of(program.source, f"{comment} {MARKS[label]}", function)
        for label in ("allocated", *labels)
    }


def ending_in_a_fault(bug: Bug) -> Bug:
    launch = {"launched": bug.finding.sites["launched"]}
    return replace(bug, fault=Finding("illegal address", bug.finding.kernel, launch))


def unwritten_reads() -> dict[str, Bug]:
    source = HERE / "unwritten.cu"
    program = Program(source, ["-lcuda"])

    def bug(case: str, kernel: str = "triple", function: str = "", access: str = "") -> Bug:
        labels = ["launched", "captured"] if case == "graph_replay" else ["launched"]
        sites = marked_sites(program, function or case, *labels)
        access = access or line_of(source, "// access", kernel)
        # The last element's offset, and the thread that reads it.
        mentions = ["7992" if case in ("spreads_in_doubles", "then_faults") else "3996", "231"]
        return Bug(program, [case], Finding(UNWRITTEN, kernel, sites, access, mentions))

    bugs = [
        *(bug(f"{kind}_memory") for kind in ("device", "ordered", "pinned", "managed")),
        bug("pointer_table", "add_rows"),
        bug("asynchronous_copy", "stage"),
        bug("atomic_sum", "tally"),
        bug("graph_replay"),
        bug("copied_once", function="copied_through"),
        bug("copied_twice", function="copied_through"),
        bug("copied_through_the_host", function="copied_through"),
        bug("spreads_in_floats", "mirror", function="spreads"),
        bug("spreads_in_doubles", "mirror", function="spreads"),
        bug("inlined_function", "squares", access=line_of(HERE / "inlined.h", "// access")),
        bug("another_thread"),
        bug("green_stream"),
        bug("green_context"),
        replace(bug("then_aborts"), status=128 + signal.SIGABRT),
        ending_in_a_fault(bug("then_faults", "gather")),
    ]
    named = {each.arguments[0]: each for each in bugs}
    for build, flag in (("debug_build", "-G"), ("optimized_build", "-O2")):
        rebuilt = Program(source, [*program.flags, flag])
        for case in ("device_memory", "inlined_function"):
            named[f"{case}_{build}"] = replace(named[case], program=rebuilt)
    return named


def read_in_a_functor() -> Bug:
    program = Program(HERE / "functor.cu")
    sites = marked_sites(program, "thrust_functor", "launched")
    access = line_of(program.source, "// access")
    return Bug(program, ["thrust_functor"], Finding(UNWRITTEN, "static_kernel", sites, access))


def accesses_outside() -> dict[str, Bug]:
    program = Program(HERE / "outside.cu")
    in_a_live_block = marked_sites(program, "touch_element", "launched")
    places = {
        "before": (UNDERFLOW, in_a_live_block),
        "before_chars": (UNDERFLOW, in_a_live_block),
        "after": (OVERFLOW, in_a_live_block),
        "after_chars": (OVERFLOW, in_a_live_block),
    }
    for place in ("after_free", "after_ordered_free"):
        places[place] = (FREED, marked_sites(program, place, "launched", "freed"))
    bugs = {}
    for verb in ("read", "write"):
        access = line_of(program.source, f"// {verb}", "touch")
        for place, (kind, sites) in places.items():
            case = f"{verb}_{place}"
            bugs[case] = Bug(program, [case], Finding(kind, "touch", sites, access))
    return bugs


def in_pytorch() -> dict[str, Bug]:
    program = Program(HERE / "torch_planted.py")

    def bug(case: str, kind: str, *labels: str, mentions: Sequence[str] = ()) -> Bug:
        sites = marked_sites(program, case, *labels)
        return Bug(program, [case], Finding(kind, "elementwise_kernel", sites, None, mentions))

    # The backward pass launches from a thread that has no Python frames.
    backward = line_of(program.source, "# backward")
    bugs = [
        bug("in_a_backward_pass", UNWRITTEN, mentions=[backward]),
        bug("hidden_by_a_mask", UNWRITTEN, "launched"),
        bug("in_a_graph", UNWRITTEN, "launched", "captured"),
        bug("missing_record_stream", FREED, "launched", "freed"),
    ]
    return {f"torch_{each.arguments[0]}": each for each in bugs}


def in_the_gallery() -> dict[str, Bug]:
    """These are for people to read, so their lines are found by their code."""

    def bug(
        file: str, kind: str, kernel: str, access: str, flags: Sequence[str] = (), **code: str
    ) -> Bug:
        source = ROOT / "examples/gallery" / file
        code = {"launched": f"{kernel}<<<", "allocated": "Strata names this line"} | code
        sites = {label: line_of(source, text) for label, text in code.items()}
        finding = Finding(kind, kernel, sites, line_of(source, access) if access else None)
        return Bug(Program(source, flags), [], finding)

    bugs = [
        bug("uninitialized_device.cu", UNWRITTEN, "diffuse", "next[i] ="),
        bug("uninitialized_managed.cu", UNWRITTEN, "track_peaks", "peaks[channel] ="),
        bug("uninitialized_pinned.cu", UNWRITTEN, "add_weights", "atomicAdd("),
        bug("uninitialized_torch.py", UNWRITTEN, "elementwise_kernel", "", launched="batch * mask"),
        bug("overflow.cu", OVERFLOW, "write_offsets", "offsets[row] ="),
        bug("overrun_read.cu", OVERFLOW, "differences", "grid[i] ="),
        bug("use_after_free.cu", FREED, "relax", "*residual =", freed="cudaFree(data)"),
        bug(
            "missing_record_stream.cu",
            FREED,
            "evaluate",
            "+= batch[i]",
            WITH_STRATA,
            allocated="strata_malloc_async(",
            freed="strata_free_async(",
        ),
    ]
    return {f"gallery_{each.program.source.stem}": each for each in bugs}


# The slowest come first.
BUGS = {
    **in_pytorch(),
    **in_the_gallery(),
    "thrust_functor": read_in_a_functor(),
    **unwritten_reads(),
    **accesses_outside(),
}
