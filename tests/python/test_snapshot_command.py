"""`strata replay` and `strata report` from the package, given a PyTorch snapshot."""

import base64
import bz2
import gzip
import importlib.util
import io
import lzma
import os
import pickle
import re
import subprocess
import unittest
import zipfile
import zlib
from unittest import mock

from snapshot_support import (
    LAUNCHER,
    NATIVE,
    WithCommand,
    entry,
    freed,
    growing_job,
    segment,
    snapshot,
)
from support import MIB, ROOT, run_code

LOG = b"Action,Pointer,Size,Stream\nallocate,0x100,4096,0\n"


def zipped(**members: bytes) -> bytes:
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return packed.getvalue()


class Replay(WithCommand):
    def test_pytorchs_peaks_are_beside_stratas(self) -> None:
        result = self.replay(self.save(growing_job()))
        self.assertEqual(result["pytorch_peak_reserved_bytes"], 240 * MIB)
        self.assertEqual(result["pytorch_peak_allocated_bytes"], 120 * MIB)
        self.assertEqual(result["peak_live_bytes"], 120 * MIB)
        self.assertEqual(result["saved_bytes"], 240 * MIB - result["peak_reserved_bytes"])
        saved = result["saved_bytes"] / MIB
        self.assertGreater(saved, 100)
        text = self.strata("replay", self.file, "--device=sim")[1]
        self.assertRegex(text, r"allocated +120.00 MiB\n +PyTorch's peak reserved +240.00 MiB\n")
        self.assertRegex(text, rf"would save +{saved:.2f} MiB \({saved / 2.4:.0f}%\)\n$")

    def test_snapshots_that_pytorch_2_11_wrote_on_a_gpu(self) -> None:
        # What max_memory_reserved() and max_memory_allocated() gave at the time.
        recorded = {
            "default_train": (1_660_944_384, 1_194_296_832),
            "default_streams": (325_058_560, 45_088_768),
            "expandable_graphs": (358_612_992, 217_056_256),
        }
        for name, (reserved, allocated) in recorded.items():
            result = self.replay(ROOT / f"tests/python/snapshots/{name}.pickle.gz")
            self.assertEqual(result["pytorch_peak_reserved_bytes"], reserved)
            self.assertTrue(0.99 * allocated < result["pytorch_peak_allocated_bytes"] <= allocated)

    def test_a_loss_is_shown_as_one(self) -> None:
        history = [entry("segment_alloc", 0, 0.25), entry("alloc", 0, 0.25)]
        self.save(snapshot([segment(0, (0.25, "active_allocated"))], history))
        self.assertLess(self.replay(self.file)["saved_bytes"], 0)
        self.assertIn("would add", self.strata("replay", self.file, "--device=sim")[1])

    def test_no_saving_is_claimed_without_a_history(self) -> None:
        job = {"segments": [segment(0, (8, "active_allocated"), (92, "inactive"))]}
        result = self.replay(self.save(job))
        self.assertEqual((result["peak_live_bytes"], result["saved_bytes"]), (8 * MIB, None))
        text = self.strata("replay", self.file, "--device=sim")[1]
        self.assertIn("_record_memory_history", text)
        self.assertNotIn("would", text)

    def test_each_device_has_its_figures_even_at_the_same_addresses(self) -> None:
        job = growing_job()
        job["segments"].append(segment(0, (6, "active_allocated"), device=3))
        places = self.replay(self.save(job))["places"]
        reserved = {place["place"]: place["pytorch_peak_reserved_bytes"] for place in places}
        self.assertEqual(reserved, {"gpu:0": 240 * MIB, "gpu:3": 6 * MIB})

    def test_the_simulated_device_is_large_enough_unless_its_size_is_given(self) -> None:
        history = [entry("alloc", 0, 100_000), *freed(0, 100_000)]
        self.assertTrue(
            self.replay(self.save(snapshot([segment(0, (100_000, "inactive"))], history)))["fits"]
        )
        status, text, _ = self.strata("replay", self.file, "--device=sim", "--sim_memory_mb=80GiB")
        self.assertEqual(status, 1)
        self.assertRegex(text, "Strata's peak reserved +does not fit")

    def test_any_protocol_packing_and_way_in(self) -> None:
        plain = pickle.dumps(growing_job())
        packed = [gzip.compress(plain), bz2.compress(plain), lzma.compress(plain)]
        packed += [
            zipped(version=b"3", data=plain),
            *(pickle.dumps(growing_job(), n) for n in (0, 1, 2)),
        ]
        for content in packed:
            for result in (self.replay(self.save(content)), self.replay("-", piped=content)):
                self.assertEqual(result["pytorch_peak_reserved_bytes"], 240 * MIB)

    def test_a_trace_passes_through_untouched(self) -> None:
        for content in (LOG, gzip.compress(LOG)):
            for result in (self.replay(self.save(content)), self.replay("-", piped=content)):
                self.assertEqual((result["peak_live_bytes"], "notes" in result), (4096, False))

    def test_the_native_command_says_how_to_read_one(self) -> None:
        command = [str(NATIVE), "replay", str(self.save(growing_job()))]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        self.assertRegex(result.stderr, "job.pickle is a Python pickle.*-m strata_alloc replay")

    @unittest.skipUnless(
        importlib.util.find_spec("torch") and os.path.exists("/dev/nvidiactl"),
        "needs torch and a GPU",
    )
    def test_the_peaks_are_those_of_pytorchs_own_statistics(self) -> None:
        job = f"""
            import torch
            torch.cuda.memory._record_memory_history(stacks="python")
            for size in range(1, 40):
                kept = [torch.empty(size * 1_000_003, device="cuda") for _ in range(2)]
                if size % 25 == 0:
                    torch.cuda.empty_cache()
            torch.cuda.memory._dump_snapshot({str(self.file)!r})
            stats = torch.cuda.memory_stats()
            print(stats["reserved_bytes.all.peak"], stats["requested_bytes.all.peak"])
            """
        for expandable in (False, True):
            output = run_code(job, PYTORCH_ALLOC_CONF=f"expandable_segments:{expandable}")
            result = self.replay(self.file)
            figures = f"{result['pytorch_peak_reserved_bytes']} {result['peak_live_bytes']}"
            self.assertEqual(output.splitlines()[-1], figures)


class Report(WithCommand):
    def test_the_page_has_both_peaks_and_the_sites_as_data(self) -> None:
        job, markup = growing_job(), "</script><b>é"
        job["device_traces"][0][1]["frames"] = [{"filename": "a.py", "line": 7, "name": markup}]
        status, page, _ = self.strata("report", self.save(job), "-o", "-")
        self.assertEqual((status, page.count("</script>")), (0, 2))
        data = zlib.decompress(base64.b64decode(re.findall('text/plain">(.*?)<', page)[0]))
        for text in ("job.pickle", f"a.py:7 in {markup}", "240.00 MiB", "Strata would save"):
            self.assertIn(text.encode(), data)

    def test_no_output_replaces_the_snapshot(self) -> None:
        before = self.save(growing_job()).read_bytes()
        for words in (("report", "-o"), ("replay", "--device=sim", "--trace_file")):
            status, _, errors = self.strata(*words, self.file, self.file)
            self.assertEqual((status, self.file.read_bytes()), (2, before))
            self.assertIn("the trace itself", errors)

    def test_an_output_that_was_a_snapshot_is_not_taken_for_the_input(self) -> None:
        self.assertEqual(self.strata("report", "-o", self.save(b"\x80\x04"), "-", piped=LOG)[0], 0)


class BadFiles(WithCommand):
    def test_nothing_in_a_pickle_runs(self) -> None:
        made = self.file.with_name("made")

        class MakesAFolder:
            def __reduce__(self) -> tuple[object, ...]:
                return os.mkdir, (str(made),)

        attempts = [pickle.dumps(growing_job() | {"x": MakesAFolder()}, n) for n in range(6)]
        attempts.append(b"\x80\x02(V" + bytes(made) + b"\nios\nmkdir\n.")
        for content in attempts:
            self.assertRegex(self.refusal(content), r"object '\w+.mkdir'.*Nothing in it was run")
        self.assertFalse(made.exists())
        self.assertIn("outside objects", self.refusal(b"\x80\x02K\x01Q."))
        self.assertIn(r"'\x1b[2J.b'", self.refusal(b"\x80\x02c\x1b[2J\nb\n."))

    def test_a_file_that_is_cut_off_or_damaged(self) -> None:
        plain = pickle.dumps(growing_job())
        packed = gzip.compress(plain)
        for content in (plain[:2], plain[:200], plain[:-1], packed[:-4], lzma.compress(plain)[:99]):
            self.assertEqual(self.refusal(content), "the file is cut off\n")
        self.assertIn("CRC", self.refusal(packed[:-8] + bytes(8)))
        self.assertIn("unreadable", self.refusal(b"\x80\x04\xff"))

    def test_a_file_that_holds_something_else(self) -> None:
        plain = pickle.dumps(growing_job())
        cases = [
            ([1], "not a PyTorch memory snapshot"),
            (snapshot([], []), "no live block"),
            (
                snapshot([], [], [entry("alloc", 0, 1), {"action": "alloc"}]),
                r"\[1\].*number 1.*'addr'",
            ),
            (
                snapshot([segment(0, (1 << 27, "active_allocated"))]),
                "^a block of .* past the limit",
            ),
            (plain * 2, "several pickles"),
            (zipped(a=plain, b=plain), "2 pickles"),
            (lzma.compress(LOG), "decompress a trace"),
        ]
        for content, problem in cases:
            self.assertRegex(self.refusal(content), problem)

    def test_a_small_file_cannot_take_the_machine(self) -> None:
        huge_memo = b"\x80\x04Nr\xff\xff\xff\x3f."
        self.assertIn("damaged, or does not fit", self.refusal(huge_memo))
        deep_key = b"\x80\x04})" + b"\x85" * 1_000_000 + b"Ns."
        self.assertIn("nested too deeply", self.refusal(deep_key))
        repeats = snapshot([], *[[entry("snapshot", 0, 0)] * 1000] * 200)
        self.assertIn("over and over", self.refusal(repeats))

    def test_a_pickle_that_would_load_for_ever_is_stopped(self) -> None:
        slow_key = b"\x80\x04})" + b"2\x86" * 100 + b"Ns."  # Each level doubles the time to hash.
        hurry = "import strata_alloc._snapshot.pickles as p; p._CPU_SECONDS_PER_READ = 0.2; "
        with mock.patch("snapshot_support.LAUNCHER", hurry + LAUNCHER):
            self.assertIn("takes too long", self.refusal(slow_key))
