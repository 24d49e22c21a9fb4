"""Tensors sent to other processes, whose allocator may be Strata or PyTorch's own."""

import os
import re
import sys
import tempfile
import unittest
from pathlib import Path

import torch_support  # noqa: F401
from support import ROOT, run, run_code, run_python

SENDERS = Path(__file__).with_name("torch_senders.py")


class ToStrata(unittest.TestCase):
    receiver = "strata"

    def succeeds(self, program: str, **variables: str) -> None:
        output = run_python(SENDERS, program, self.receiver, **variables)
        self.assertIn("done", output)
        self.assertNotIn("Traceback", output)  # A queue's thread or a destructor only prints it.

    def test_a_queue_carries_small_large_and_stitched_tensors(self) -> None:
        self.succeeds("by_queue")

    def test_a_process_takes_a_model_as_its_argument(self) -> None:
        self.succeeds("by_arguments")

    def test_the_sender_keeps_the_memory_and_the_receiver_waits_for_its_work(self) -> None:
        self.succeeds("by_pipe")

    def test_segments_are_shared_by_the_driver(self) -> None:
        self.succeeds("by_arguments", STRATA_USE_VIRTUAL_MEMORY="false")


class ToNative(ToStrata):
    receiver = "native"


class Tags(unittest.TestCase):
    def test_an_open_tensor_keeps_its_tag_awake(self) -> None:
        self.assertIn("done", run_python(SENDERS, "from_a_tag", "strata"))


class Pickles(unittest.TestCase):
    def pickle(self, **variables: str) -> bytes:
        output = run_python(SENDERS, "pickled", "strata", **variables)
        return bytes.fromhex(re.findall("pickle: (.*)", output)[0])

    def test_a_handle_of_the_drivers_needs_no_strata_to_load(self) -> None:
        self.assertNotIn(b"strata", self.pickle(STRATA_USE_VIRTUAL_MEMORY="false"))

    def test_a_sender_that_has_ended_is_an_error_and_no_hang(self) -> None:
        output = run_code(f"""
            import pickle
            try:
                pickle.loads({self.pickle()!r})
            except RuntimeError as error:
                print(error)
        """)
        self.assertRegex(output, "(?i)cannot import .* has ended|invalid resource handle")


class Injected(unittest.TestCase):
    def test_an_unmodified_script_sends_stitched_tensors(self) -> None:
        command = Path(os.environ.get("STRATA_TEST_BUILD_DIR", ROOT / "build"), "strata")
        with tempfile.TemporaryDirectory() as folder:
            # The spawned receiver too must start as if the package were installed.
            startup = f"import site; site.addsitedir({str(ROOT / 'python')!r})"
            Path(folder, "sitecustomize.py").write_text(startup)
            path = os.pathsep.join([folder, os.environ.get("PYTHONPATH", "")])
            arguments = [sys.executable, str(SENDERS), "by_queue", "injected"]
            self.assertIn("done", run(command, "run", "--", *arguments, PYTHONPATH=path))
