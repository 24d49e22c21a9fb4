"""PyTorch's memory tools: snapshots, history and trace callbacks."""

import pickle
import tempfile
from typing import Any

from support import MIB, run_code
from torch_support import TorchTest, byte_tensor, settle, torch

memory = torch.cuda.memory


def pages_of(address: int, size: int) -> set[int]:
    return set(range(address // 512, (address + size + 511) // 512))


def names_in(frames: list[Any]) -> set[str]:
    return {frame["name"] for frame in frames}


class History(TorchTest):
    def setUp(self) -> None:
        super().setUp()
        self.addCleanup(memory._record_memory_history, None)
        memory._record_memory_history(stacks="python", clear_history=True)

    def test_a_live_tensor_and_its_events_have_their_stacks(self) -> None:
        def make() -> Any:
            return byte_tensor(3 * MIB + 1)

        kept = make()
        freed = make().data_ptr()
        snapshot = memory._snapshot()
        blocks = {b["address"]: b for segment in snapshot["segments"] for b in segment["blocks"]}
        block = blocks[kept.data_ptr()]
        self.assertEqual(
            (block["state"], block["requested_size"]), ("active_allocated", 3 * MIB + 1)
        )
        self.assertIn("make", names_in(block["frames"]))
        events = [e for e in snapshot["device_traces"][0] if "segment" not in e["action"]]
        self.assertEqual(
            [(e["action"], e["addr"], "make" in names_in(e["frames"])) for e in events],
            [
                ("alloc", kept.data_ptr(), True),
                ("alloc", freed, True),
                ("free_requested", freed, False),
                ("free_completed", freed, False),
            ],
        )

    def test_replaying_the_events_gives_the_final_segments(self) -> None:
        """PyTorch's viewer counts on this. The growing tensor makes the heap stitch."""
        held = set().union(
            *(pages_of(s["address"], s["total_size"]) for s in torch.cuda.memory_snapshot())
        )
        pool, kept = torch.cuda.MemPool(), []
        for step in range(1, 25):
            growing = byte_tensor(step * 5 * MIB)
            kept.append(byte_tensor(5 * MIB))
            with torch.cuda.use_mem_pool(pool):
                byte_tensor(step * MIB)
        del growing, pool, kept[::2]
        settle()
        snapshot = memory._snapshot()
        for event in snapshot["device_traces"][0]:
            pages = pages_of(event["addr"], event["size"])
            if event["action"] in ("segment_map", "segment_alloc"):
                self.assertTrue(held.isdisjoint(pages))
                held |= pages
            elif event["action"] != "snapshot":
                self.assertTrue(pages <= held, event["action"])
                held -= pages if "segment" in event["action"] else set()
        segments = snapshot["segments"]
        self.assertTrue(
            held == set().union(*(pages_of(s["address"], s["total_size"]) for s in segments))
        )
        self.assertEqual(sum(s["total_size"] for s in segments), torch.cuda.memory_reserved())
        self.assertEqual(sum(s["allocated_size"] for s in segments), torch.cuda.memory_allocated())

    def test_a_dump_opens_in_pytorchs_tools_and_shows_a_shortage(self) -> None:
        kept = byte_tensor(8 * MIB)
        self.assertRaises(torch.OutOfMemoryError, byte_tensor, 1 << 42)
        with tempfile.NamedTemporaryFile() as file:
            memory._dump_snapshot(file.name)
            snapshot = pickle.load(file)
        last = snapshot["device_traces"][0][-1]
        self.assertEqual((last["action"], last["size"]), ("oom", 1 << 42))
        self.assertIn(f"{kept.numel() / MIB}MiB", torch.cuda._memory_viz.trace(snapshot))
        self.assertIn("total_reserved", torch.cuda._memory_viz.segsum(snapshot))

    def test_only_the_newest_entries_are_kept(self) -> None:
        memory._record_memory_history(
            max_entries=3, skip_actions=["free_requested"], stacks="python"
        )
        for size in range(1, 10):
            byte_tensor(size)
        events = [(e["action"], e["size"]) for e in memory._snapshot()["device_traces"][0]]
        self.assertEqual(events, [("free_completed", 8), ("alloc", 9), ("free_completed", 9)])
        memory._record_memory_history(None)
        self.assertEqual(memory._snapshot()["device_traces"][0], [])


class Callbacks(TorchTest):
    def test_the_stream_sanitizer_hears_of_each_tensor(self) -> None:
        output = run_code("""
            import strata_alloc, torch, torch.cuda._gpu_trace as trace
            strata_alloc.torch.install()
            torch._C._activate_gpu_trace()
            heard = []
            trace.register_callback_for_memory_allocation(lambda p: heard.append(("new", p)))
            trace.register_callback_for_memory_deallocation(lambda p: heard.append(("free", p)))
            pointer = torch.empty(10, device="cuda").data_ptr()
            print(heard == [("new", pointer), ("free", pointer)])
        """)
        self.assertEqual(output, "True\n")
