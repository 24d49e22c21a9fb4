"""Snapshots in PyTorch's format, and the package's `strata` command to read them."""

import json
import os
import pickle
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from typing import Any

from support import MIB, ROOT

NATIVE = Path(os.environ.get("STRATA_TEST_BUILD_DIR", ROOT / "build"), "strata")
LAUNCHER = f"import sys, strata_alloc.__main__ as m; m._run({str(NATIVE)!r}, sys.argv[1:])"
BASE = 0x7F0000000000


def entry(action: str, at: float, mib: float, **more: object) -> dict[str, Any]:
    """Addresses are in MiB above BASE."""
    address, size = BASE + int(at * MIB), int(mib * MIB)
    return {"action": action, "addr": address, "size": size, "stream": 0, "frames": []} | more


def freed(at: float, mib: float, **more: object) -> list[dict[str, Any]]:
    return [entry(action, at, mib, **more) for action in ("free_requested", "free_completed")]


def segment(at: float, *blocks: tuple[float, str], **more: object) -> dict[str, Any]:
    listed = [
        {"size": int(mib * MIB), "requested_size": int(mib * MIB), "state": state, "frames": []}
        for mib, state in blocks
    ]
    size = sum(int(mib * MIB) for mib, _ in blocks)
    return {
        "device": 0,
        "address": BASE + int(at * MIB),
        "total_size": size,
        "blocks": listed,
    } | more


def snapshot(segments: list[Any], *histories: list[Any]) -> dict[str, Any]:
    return {"segments": segments, "device_traces": list(histories)}


def growing_job() -> dict[str, Any]:
    """No block fits in an earlier one's segment: 240 MiB is reserved for 120 that are live."""
    history = []
    for at, mib in ((0, 40), (40, 80), (120, 120)):
        history += [entry("segment_alloc", at, mib), entry("alloc", at, mib), *freed(at, mib)]
    history.append(entry("segment_free", 0, 40))
    return snapshot([segment(40, (80, "inactive")), segment(120, (120, "inactive"))], history)


class WithCommand(unittest.TestCase):
    def setUp(self) -> None:
        scratch = tempfile.TemporaryDirectory(prefix="with space ")
        self.addCleanup(scratch.cleanup)
        self.file = Path(scratch.name, "job.pickle")

    def save(self, content: object) -> Path:
        self.file.write_bytes(content if isinstance(content, bytes) else pickle.dumps(content))
        return self.file

    def strata(self, *words: str | Path, piped: bytes = b"") -> tuple[int, str, str]:
        command = [sys.executable, "-B", "-c", LAUNCHER, *map(str, words)]
        result = subprocess.run(command, input=piped, capture_output=True, timeout=300, check=False)
        return result.returncode, result.stdout.decode(), result.stderr.decode()

    def replay(self, path: str | Path, *flags: str, piped: bytes = b"") -> Any:
        status, output, errors = self.strata(
            "replay", "--device", "sim", path, "--json", *flags, piped=piped
        )
        self.assertEqual((status, errors), (0, ""))
        return json.loads(output)

    def refusal(self, content: object) -> str:
        """One line that names the file, without that name."""
        status, output, errors = self.strata("replay", self.save(content), "--device=sim")
        self.assertEqual((status, output, errors.count("\n")), (2, "", 1), errors)
        self.assertTrue(errors.startswith(f"strata: {self.file}: "), errors)
        return errors.removeprefix(f"strata: {self.file}: ")
