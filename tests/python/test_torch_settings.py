"""PyTorch's settings, after install() and in an unmodified script."""

import unittest

import torch_support  # noqa: F401
from support import run_code, run_injected

INSTALL = "import strata_alloc; strata_alloc.torch.install()\n"


def both_ways(script, **variables):
    script = "import torch\n" + script
    return run_code(INSTALL + script, **variables), run_injected(script, **variables)


class Settings(unittest.TestCase):
    def test_the_fraction_in_the_environment_holds_in_silence(self):
        script = (
            "free, total = torch.cuda.mem_get_info()\n"
            "torch.empty(1, device='cuda')\n"
            "try: torch.empty(total // 50, dtype=torch.uint8, device='cuda')\n"
            "except torch.OutOfMemoryError: print(torch.cuda.get_allocator_backend(), free > total / 50)"
        )
        outputs = both_ways(script, PYTORCH_ALLOC_CONF=" per_process_memory_fraction : 0.01")
        self.assertEqual(outputs, ("strata True\n",) * 2)

    def test_settings_may_follow_the_import(self):
        script = (
            "import os\n"
            "os.environ['PYTORCH_ALLOC_CONF'] = 'backend:native,per_process_memory_fraction:0.5'\n"
            "torch.empty(1, device='cuda')\n"
            "print(torch.cuda.get_allocator_backend(), torch.cuda.get_per_process_memory_fraction())"
        )
        for output in both_ways(script):
            self.assertRegex(output, "(?s)no effect with Strata: backend.*strata 0.5")

    def test_each_setting_with_no_effect_is_named_once(self):
        script = (
            "for _ in range(2):\n"
            "  torch._C._accelerator_setAllocatorSettings('max_split_size_mb:64,expandable_segments:True')"
        )
        settings = "roundup_power2_divisions:[256:1,>:2],backend:native,max_split_size_mb:32"
        for output in both_ways(script, PYTORCH_CUDA_ALLOC_CONF=settings):
            said = [
                line.split("Strata: ")[1] for line in output.splitlines() if "no effect" in line
            ]
            self.assertEqual(
                said,
                ["roundup_power2_divisions, backend, max_split_size_mb.", "expandable_segments."],
            )

    def test_the_memory_savers_preload_mode_is_not_ignored(self):
        script = (
            "import os, sys\n"
            "os.environ['LD_PRELOAD'] = os.environ.get('LD_PRELOAD', '') + ' torch_memory_saver_hook.so'\n"
        )
        self.assertIn("frees nothing", run_code(script + INSTALL))
        output = run_injected(script + "import torch; print(torch.cuda.get_allocator_backend())")
        self.assertRegex(output, "keeps its own allocator. torch_memory_saver.*\nnative")

    def test_free_and_reserved_memory_add_up(self):
        script = (
            "torch.empty(1, device='cuda')\n"
            "usable = lambda: torch.cuda.mem_get_info()[0] + torch.cuda.memory_reserved()\n"
            "before = usable()\n"
            "torch.empty(4 << 30, dtype=torch.uint8, device='cuda')\n"
            "print(round((usable() - before) / 2**30), torch.cuda.memory_snapshot()[0]['is_expandable'])"
        )
        self.assertEqual(both_ways(script), ("0 True\n",) * 2)
