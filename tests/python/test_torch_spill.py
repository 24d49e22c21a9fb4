"""Tensors that do not fit on the device. The flags need a process of their own."""

import json
import re
import unittest
from pathlib import Path
from typing import Any, ClassVar

import torch_support  # noqa: F401
from support import MIB, run_injected, run_python

SPILLER = Path(__file__).with_name("torch_spiller.py")


class Installed(unittest.TestCase):
    log: ClassVar[str]
    seen: ClassVar[dict[str, Any]]

    @classmethod
    def setUpClass(cls) -> None:
        limits = {"STRATA_GPU_MEMORY_LIMIT_MB": "256", "STRATA_SPILL_TO_HOST_MB": "256"}
        cls.log, _, rest = run_python(SPILLER, **limits).partition("seen:")
        cls.seen = json.loads(rest.splitlines()[0])

    def spilled(self, moment: str) -> tuple[int, float]:
        return self.seen[moment]["spills"], self.seen[moment]["spilled_bytes"] / MIB

    def test_results_have_the_same_bits(self) -> None:
        self.assertTrue(self.seen["same bits"])
        self.assertEqual(self.seen["values"], [[1, 1], [2, 2]])

    def test_only_what_does_not_fit_is_spilled_and_it_is_not_reserved(self) -> None:
        self.assertEqual(self.spilled("with room"), (0, 0))
        self.assertEqual(self.spilled("partly spilled"), (1, 64))
        self.assertEqual(self.spilled("wholly spilled"), (2, 192))
        self.assertEqual(self.seen["wholly spilled"]["live_bytes"], 448 * MIB)
        self.assertEqual(self.seen["wholly spilled"]["peak_reserved_bytes"], 256 * MIB)

    def test_the_flag_bounds_the_spill(self) -> None:
        self.assertRegex(self.seen["beyond the flag"], "^CUDA out of memory")

    def test_one_warning_names_the_line_of_the_first_spill(self) -> None:
        source = SPILLER.read_text()
        line = 1 + source[: source.index("# The first spill.")].count("\n")
        self.assertRegex(self.log, "(?i)spill(?!er)")
        places = re.findall(rf"{SPILLER.name}:(\d+)", self.log)
        self.assertEqual(places[:1], [str(line)])
        self.assertLessEqual(len(places), 2)  # The other is its caller.

    def test_spilled_tensors_are_allocated_but_in_no_segment_of_a_snapshot(self) -> None:
        self.assertEqual(self.seen["memory_stats"]["allocated_bytes.all.current"], 448 * MIB)
        self.assertEqual(sum(self.seen["snapshot"]), 192 * MIB)

    def test_nothing_is_spilled_once_there_is_room_again(self) -> None:
        self.assertEqual(self.spilled("with room again"), (2, 0))
        self.assertEqual(self.seen["with room again"]["peak_spilled_bytes"], 192 * MIB)
        self.assertTrue(self.seen["same bits again"])


class Injected(unittest.TestCase):
    def test_an_unmodified_script_outgrows_the_limit(self) -> None:
        script = """
            import torch
            ones = torch.ones(48 << 20, device="cuda")
            sums = ones + ones
            print("range", sums.min().item(), sums.max().item())
        """
        output = run_injected(script, "--gpu_memory_limit_mb=256", "--spill_to_host_mb=256")
        self.assertIn("range 2.0 2.0\n", output)
        self.assertRegex(output, r"(?is)spill.*<string>:5\b")
