"""PyTorch's settings, after install() and in an unmodified script."""

import re
import textwrap
import unittest

import torch_support  # noqa: F401
from support import run_code, run_injected

INSTALL = "import strata_alloc; strata_alloc.torch.install()\n"


def both_ways(script: str, **variables: str) -> tuple[str, ...]:
    script = "import os, torch\n" + textwrap.dedent(script)
    return run_code(INSTALL + script, **variables), run_injected(script, **variables)


class Settings(unittest.TestCase):
    def test_the_fraction_in_the_environment_holds_in_silence(self) -> None:
        script = """
            free, total = torch.cuda.mem_get_info()
            torch.empty(1, device="cuda")
            try:
                torch.empty(total // 50, dtype=torch.uint8, device="cuda")
            except torch.OutOfMemoryError:
                print(torch.cuda.get_allocator_backend(), free > total / 50)
        """
        outputs = both_ways(script, PYTORCH_ALLOC_CONF=" per_process_memory_fraction : 0.01")
        self.assertEqual(outputs, ("strata True\n",) * 2)

    def test_settings_may_follow_the_import(self) -> None:
        script = """
            os.environ["PYTORCH_ALLOC_CONF"] = "backend:native,per_process_memory_fraction:0.5"
            torch.empty(1, device="cuda")
            print(torch.cuda.get_allocator_backend(), torch.cuda.get_per_process_memory_fraction())
        """
        for output in both_ways(script):
            self.assertRegex(output, "(?s)no effect with Strata: backend.*strata 0.5")

    def test_each_setting_with_no_effect_is_named_once(self) -> None:
        script = """
            apply = torch._C._accelerator_setAllocatorSettings
            for _ in range(2):
                apply("max_split_size_mb:64,expandable_segments:True")
        """
        settings = "roundup_power2_divisions:[256:1,>:2],backend:native,max_split_size_mb:32"
        for output in both_ways(script, PYTORCH_CUDA_ALLOC_CONF=settings):
            self.assertEqual(
                re.findall(r"no effect with Strata: (.*)\.", output),
                ["roundup_power2_divisions, backend, max_split_size_mb", "expandable_segments"],
            )

    def test_the_memory_savers_preload_mode_is_not_ignored(self) -> None:
        script = textwrap.dedent("""
            import os
            os.environ["LD_PRELOAD"] = os.environ.get("LD_PRELOAD", "") + " torch_memory_saver.so"
        """)
        self.assertIn("frees nothing", run_code(script + INSTALL))
        output = run_injected(script + "import torch; print(torch.cuda.get_allocator_backend())")
        self.assertRegex(output, "keeps its own allocator. torch_memory_saver.*\nnative")

    def test_free_and_reserved_memory_add_up(self) -> None:
        script = """
            torch.empty(1, device="cuda")
            usable = lambda: torch.cuda.mem_get_info()[0] + torch.cuda.memory_reserved()
            before = usable()
            torch.empty(4 << 30, dtype=torch.uint8, device="cuda")
            is_virtual = torch.cuda.memory_snapshot()[0]["is_expandable"]
            print(round((usable() - before) / 2**30), is_virtual)
        """
        self.assertEqual(both_ways(script), ("0 True\n",) * 2)
