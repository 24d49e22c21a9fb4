"""Compiles, links and installs the PyTorch plug-in with each release in .cache/releases."""

import runpy
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from unittest import mock

from strata_alloc import Error, _torch_build

HERE = Path(__file__).resolve().parent
RELEASES = HERE.parents[2] / ".cache/releases"


def target_in(release: Path) -> _torch_build.Target:
    about = runpy.run_path(str(release / "torch/version.py"))
    return _torch_build.Target(
        release / "torch", about["__version__"], about["git_version"], about["cuda"]
    )


class Releases(unittest.TestCase):
    def find(self, name: str, group: str) -> Path:
        release = RELEASES / name
        if not (release / "packages.txt").exists():
            self.skipTest(f"it needs `scripts/deps.sh {group}`")
        return release

    def check(self, release: Path, number: tuple[int, ...]) -> None:
        target = target_in(release)
        self.assertEqual(target.release, number)
        with tempfile.TemporaryDirectory() as cache:
            try:
                with mock.patch.dict("os.environ", XDG_CACHE_HOME=cache):
                    plugin = _torch_build.build(target)
            except Error as error:
                logs = [*Path(cache).glob("*/*.failed"), *Path(cache).glob("*/*.log")]
                self.fail("\n".join([str(error), *(log.read_text() for log in logs)]))
            command = [
                sys.executable,
                "-B",
                str(HERE / "load_plugin.py"),
                str(release),
                str(plugin),
            ]
            result = subprocess.run(command, capture_output=True, text=True, check=False)
        self.assertEqual(result.returncode, 0, result.stderr)
        self.assertEqual(
            result.stdout.splitlines(),
            [f"{allocator} {plugin.name}" for allocator in ("caching", "device", "pinned")],
        )

    def test_the_oldest(self) -> None:
        self.check(self.find("torch-oldest", "releases"), _torch_build.OLDEST_TORCH)

    def test_the_newest(self) -> None:
        self.check(self.find("torch-newest", "releases"), _torch_build.NEWEST_TESTED_TORCH)

    def test_those_in_between(self) -> None:
        major, oldest = _torch_build.OLDEST_TORCH
        for minor in range(oldest + 1, _torch_build.NEWEST_TESTED_TORCH[1]):
            release = self.find(f"torch-{major}.{minor}", "every-torch")
            with self.subTest(release.name):
                self.check(release, (major, minor))


if __name__ == "__main__":
    unittest.main()
