"""Builds the RMM and CCCL examples with the oldest and newest releases that the docs name.

Each RMM comes with its own CCCL. With a GPU, the examples are run too.
"""

import os
import re
import shlex
import subprocess
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
RELEASES = ROOT / ".cache/releases"
OUTPUTS = {
    "rmm_resource.cc": "element 42\n2 allocations, 8000 bytes live\n",
    "cuda_buffer.cu": "element 42\n1 device and 1 pinned allocation\n",
}


def build_command(example: str, release: Path, program: Path) -> list[str]:
    cuda = Path(os.environ["STRATA_TEST_CUDA"])
    includes = [ROOT / "include", release / "librmm/include/rapids"]
    libraries = [Path(os.environ["STRATA_TEST_LIBRARY"])]
    if example.endswith(".cu"):
        command = [f"{cuda}/bin/nvcc", "-std=c++17", "-Werror=all-warnings"]
    else:
        command = [*shlex.split(os.environ["STRATA_TEST_CXX"]), "-std=c++20", "-Werror"]
        command += ["-DLIBCUDACXX_ENABLE_EXPERIMENTAL_MEMORY_RESOURCE", f"-L{cuda}/lib64"]
        includes += [*release.glob("*/include"), cuda / "include"]
        libraries += release.glob("*/lib64/*.so")
    command += [f"-I{folder}" for folder in includes]
    command += [f"{ROOT}/examples/{example}", "-o", str(program)]
    for library in libraries:
        command += ["-Xlinker", str(library), "-Xlinker", f"-rpath={library.parent}"]
    return [*command, "-lcudart_static", "-ldl", "-lrt", "-lpthread"]


def macro(header: Path, name: str) -> int:
    return int(re.findall(rf"#define {name} +(\d+)", header.read_text())[0])


def name_in_docs(example: str, release: Path) -> str:
    """The release of the library that the example is about."""
    include = release / "librmm/include"
    if example == "rmm_resource.cc":
        header = include / "rmm/version_config.hpp"
        return f"RMM {macro(header, 'RMM_VERSION_MAJOR')}.{macro(header, 'RMM_VERSION_MINOR'):02}"
    code = macro(include / "rapids/cuda/std/__cccl/version.h", "CCCL_VERSION")
    return f"CCCL {code // 1_000_000}.{code // 1000 % 1000}"


class Examples(unittest.TestCase):
    def output_of(self, command: list[str]) -> str:
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        self.assertEqual(result.returncode, 0, result.stderr)
        return result.stdout

    def check(self, example: str, folder: str) -> None:
        release = RELEASES / folder
        if not (release / "packages.txt").exists():
            self.skipTest("it needs `scripts/deps.sh releases`")
        self.assertIn(name_in_docs(example, release), (ROOT / "docs/integrations.md").read_text())
        with tempfile.TemporaryDirectory() as scratch:
            program = Path(scratch) / "example"
            self.output_of(build_command(example, release, program))
            if Path("/dev/nvidiactl").exists():
                self.assertEqual(self.output_of([str(program)]), OUTPUTS[example])

    def test_the_oldest_rmm(self) -> None:
        self.check("rmm_resource.cc", "rmm-oldest")

    def test_the_newest_rmm(self) -> None:
        self.check("rmm_resource.cc", "rmm-newest")

    def test_the_oldest_cccl_with_buffers(self) -> None:
        self.check("cuda_buffer.cu", "rmm-first-buffer")

    def test_the_newest_cccl(self) -> None:
        self.check("cuda_buffer.cu", "rmm-newest")


if __name__ == "__main__":
    unittest.main()
