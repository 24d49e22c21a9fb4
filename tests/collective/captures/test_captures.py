"""An NCCL that cannot span handles must never register virtual memory in a capture."""

import itertools
import os
import subprocess
import unittest
from collections.abc import Sequence

BUILD = os.environ["STRATA_TEST_BUILD_DIR"]
OLD, NEW = 22809, 22902
IN_TIME = "nccl strata cuda allocate capture"


def run(steps: str, version: int, launcher: Sequence[str] = (), **variables: str) -> set[str]:
    """The words that nccl_program prints."""
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("NCCL_", "STRATA_", "FLAGS_"))
    }
    environment["LD_LIBRARY_PATH"] = f"{BUILD}/tests/preload/driver"
    environment["STRATA_TEST_NCCL_VERSION"] = str(version)
    result = subprocess.run(
        [*launcher, f"{BUILD}/tests/collective/captures/nccl_program", BUILD, *steps.split()],
        env=environment | variables,
        capture_output=True,
        text=True,
        check=False,
    )
    if result.returncode != 0:
        raise AssertionError(f"'{steps}' ended with {result.returncode}: {result.stderr}")
    return set(result.stdout.split())


class Linked(unittest.TestCase):
    def test_an_old_nccl_registers_nothing_and_the_heap_stays_virtual(self) -> None:
        for version in (21903, 22304, 22707, OLD):
            self.assertEqual(run(IN_TIME, version), {"virtual", "unregistered"}, version)

    def test_a_new_nccl_is_left_alone(self) -> None:
        for steps in (IN_TIME, "nccl cuda capture strata allocate"):
            self.assertEqual(run(steps, NEW), {"virtual", "registered"}, steps)

    def test_ranks_agree_however_late_each_first_allocates(self) -> None:
        for steps in itertools.permutations(("nccl", "cuda", "capture", "allocate")):
            at = steps.index
            if at("nccl") < at("capture") and at("cuda") < min(at("capture"), at("allocate")):
                words = run(" ".join(("strata", *steps)), OLD)
                self.assertEqual(words, {"virtual", "unregistered"}, steps)

    def test_a_rank_that_started_cuda_first_agrees_with_the_others(self) -> None:
        self.assertIn("unregistered", run("nccl cuda strata allocate capture", OLD))

    def test_the_heap_avoids_virtual_memory_if_strata_is_loaded_too_late(self) -> None:
        for steps in (
            "nccl cuda capture strata allocate",
            "nccl cuda capture leave strata cuda allocate",
        ):
            self.assertEqual(run(steps, OLD), {"segment", "registered"}, steps)

    def test_the_users_choice_stands_and_the_heap_gives_way(self) -> None:
        for value in ("1", "0x1", ""):
            for steps in (IN_TIME, "strata cuda allocate nccl capture"):
                words = run(steps, OLD, NCCL_GRAPH_REGISTER=value)
                self.assertEqual(words, {"segment", "registered"}, (value, steps))
        self.assertEqual(run(IN_TIME, NEW, NCCL_GRAPH_REGISTER="1"), {"virtual", "registered"})
        late = "nccl cuda capture strata allocate"
        self.assertEqual(run(late, OLD, NCCL_GRAPH_REGISTER="0"), {"virtual", "unregistered"})

    def test_a_new_nccl_counts_as_old_where_it_passes_over_such_buffers(self) -> None:
        expected = {"virtual", "unregistered"}
        self.assertEqual(run(IN_TIME, NEW, NCCL_MULTI_SEGMENT_REGISTER="0"), expected)
        self.assertEqual(run(IN_TIME, NEW, NCCL_COLLNET_ENABLE="1"), expected)


class Injected(unittest.TestCase):
    STRATA_RUN = (f"{BUILD}/strata", "run", "--")
    STEPS = "nccl cuda capture strata allocate"  # The capture is what loads libstrata.

    def test_an_old_nccl_registers_nothing_and_the_heap_stays_virtual(self) -> None:
        self.assertEqual(run(self.STEPS, OLD, self.STRATA_RUN), {"virtual", "unregistered"})

    def test_the_command_does_not_decide_for_a_new_nccl(self) -> None:
        self.assertEqual(run(self.STEPS, NEW, self.STRATA_RUN), {"virtual", "registered"})


if __name__ == "__main__":
    unittest.main()
