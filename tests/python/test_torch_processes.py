"""What needs a process of its own, or several."""

import unittest
from pathlib import Path

import torch_support  # noqa: F401
from support import ROOT, run_code, run_injected, run_python

RANKS = Path(__file__).with_name("torch_ranks.py")


class Distributed(unittest.TestCase):
    def test_ddp_over_nccl(self) -> None:
        self.assertIn("done", run_python(RANKS, "nccl", NCCL_SOCKET_IFNAME="lo"))

    def test_nccl_registers_a_pool_and_symmetric_memory_allocates(self) -> None:
        self.assertIn("done", run_python(RANKS, "registered", NCCL_SOCKET_IFNAME="lo"))

    def test_ddp_over_gloo(self) -> None:
        self.assertIn("done", run_python(RANKS, "gloo", GLOO_SOCKET_IFNAME="lo"))


class Sharing(unittest.TestCase):
    def test_another_process_writes_exactly_the_shared_tensor(self) -> None:
        output = run_python(RANKS, "share")
        self.assertIn("[[10], [21], [30]]", output)

    def test_the_example(self) -> None:
        self.assertIn("uninitialized: nan", run_python(ROOT / "examples/pytorch_allocator.py"))


class Injected(unittest.TestCase):
    def test_an_unmodified_script_gets_the_allocator(self) -> None:
        script = """
            import torch
            graph, source = torch.cuda.CUDAGraph(), torch.ones(8, device="cuda")
            with torch.cuda.graph(graph):
                output = source + torch.empty(8, dtype=torch.uint8, device="cuda")
            graph.replay()
            source.untyped_storage()._share_cuda_()
            print(torch.cuda.get_allocator_backend(), output.tolist())
        """
        output = run_injected(script, "--alloc_fill_value=7")
        self.assertIn(f"strata {[8.0] * 8}", output)
        self.assertNotIn("intercepted", output)

    def test_red_zones_start_at_a_tensors_last_byte(self) -> None:
        output = run_code(
            """
            import ctypes, strata_alloc, torch
            strata_alloc.torch.install()
            tensor = torch.empty(100, dtype=torch.uint8, device="cuda")
            print("aligned", tensor.data_ptr() % 512)
            end = ctypes.c_void_p(tensor.data_ptr() + 100)
            ctypes.CDLL("libcuda.so.1").cuMemsetD8_v2(end, 1, ctypes.c_size_t(1))
            findings = ctypes.c_uint64()
            strata_alloc._library.library().strata_check(ctypes.byref(findings))
            print("findings", findings.value)
            """,
            STRATA_RED_ZONE_BYTES="256",
        )
        self.assertRegex(output, "(?s)aligned 0.*findings 1")


class Lifetime(unittest.TestCase):
    def test_installing_late_is_an_error(self) -> None:
        output = run_code("""
            import strata_alloc, torch
            torch.ones(1, device="cuda")
            try:
                strata_alloc.torch.install()
            except strata_alloc.Error as error:
                print(error, torch.cuda.get_allocator_backend())
        """)
        self.assertRegex(output, "already started CUDA.* native")

    def test_forks_and_exit_are_silent(self) -> None:
        output = run_code("""
            import os, strata_alloc, torch, warnings
            warnings.simplefilter("ignore", DeprecationWarning)
            strata_alloc.torch.install()
            kept = [torch.ones(1000, device="cuda")]
            with torch.cuda.stream(torch.cuda.Stream()):
                kept.append(torch.ones(8, 8, device="cuda") @ torch.ones(8, 8, device="cuda"))
            if os.fork() == 0:
                kept.clear()
                os._exit(0)
            print(os.wait()[1], kept[0].sum().item())
        """)
        self.assertEqual(output, "0 1000.0\n")

    def test_frees_go_on_after_a_failed_capture(self) -> None:
        output = run_code("""
            import contextlib, strata_alloc, torch
            strata_alloc.torch.install()
            tensor, graph = torch.ones(1 << 24, device="cuda"), torch.cuda.CUDAGraph()
            with torch.cuda.stream(torch.cuda.Stream()):
                graph.capture_begin()
                with contextlib.suppress(RuntimeError):
                    tensor.max().item()
                try:
                    graph.capture_end()
                except RuntimeError:
                    print("failed")
            before = strata_alloc.stats().live_bytes
            del tensor
            torch.empty(1, device="cuda")
            print("freed", before - strata_alloc.stats().live_bytes)
        """)
        self.assertIn(f"failed\nfreed {4 << 24}\n", output)
