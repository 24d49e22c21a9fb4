"""The cache and the errors of the PyTorch plug-in's build, with a script for a compiler."""

import errno
import os
import re
import shlex
import tempfile
import unittest
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

from strata_alloc import Error, _torch_build

WORKS = 'while [ "$1" != -o ]; do shift; done; echo made > "$2"'
FAILS = "printf 'In file included from a.cc:\\na.h:3:1: error: bad line\\nlast note\\n' >&2; exit 1"


class Build(unittest.TestCase):
    def setUp(self) -> None:
        scratch = tempfile.TemporaryDirectory(prefix="with space ")
        self.addCleanup(scratch.cleanup)
        self.folder = Path(scratch.name)
        self.add_files("include/cuda_runtime_api.h", "include/crt/host_defines.h", "runs")
        self.compiler = self.folder / "c++"
        variables = dict.fromkeys(("XDG_CACHE_HOME", "CUDA_HOME"), str(self.folder))
        patch = mock.patch.dict("os.environ", variables, CXX=shlex.quote(str(self.compiler)))
        patch.start()
        self.addCleanup(patch.stop)

    def add_files(self, *names: str) -> None:
        for name in names:
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).touch()

    def use(self, script: str) -> None:
        self.compiler.write_text(f'#!/bin/sh\necho >> "$XDG_CACHE_HOME/runs"\n{script}\n')
        self.compiler.chmod(0o755)

    def runs(self) -> int:
        return len((self.folder / "runs").read_text())

    def build(self, version: str = "2.11.0") -> Path:
        return _torch_build.build(_torch_build.Target(self.folder / "torch", version, "", "13"))

    def failure(self, version: str = "2.11.0") -> str:
        with self.assertRaises(Error) as caught:
            self.build(version)
        self.assertNotIn("\n", str(caught.exception))
        self.assertEqual([*self.folder.glob("strata/*.so"), *self.folder.glob("*/*.partial")], [])
        return str(caught.exception)

    def log_in(self, message: str) -> Path:
        return Path(re.findall(r"output is in (.*) \(", message)[0])

    def test_each_version_is_compiled_once(self) -> None:
        self.use(WORKS)
        plugin = self.build()
        self.assertEqual(plugin.read_text(), "made\n")
        self.compiler.unlink()
        self.assertEqual(self.build(), plugin)
        self.use(WORKS)
        self.assertNotEqual(self.build("2.12.0a0+git1"), plugin)

    def test_a_change_to_any_header_needs_a_new_build(self) -> None:
        self.use(WORKS)
        self.add_files("include/strata/nested/any.h")
        with mock.patch.object(_torch_build, "_strata_include", lambda: self.folder / "include"):
            plugin = self.build()
            (self.folder / "include/strata/nested/any.h").write_text("after")
            self.assertNotEqual(self.build(), plugin)

    def test_a_failure_is_remembered_until_its_log_is_deleted(self) -> None:
        self.use(FAILS)
        message = self.failure()
        self.assertRegex(message, "2.11.0: a.h:3:1: error: bad line. .*delete it to try again")
        self.assertIn(
            "a.cc:\na.h:3:1: error: bad line\nlast note\n", self.log_in(message).read_text()
        )
        self.assertEqual((self.failure(), self.runs()), (message, 1))
        self.log_in(message).unlink()
        self.assertEqual((self.failure(), self.runs()), (message, 2))

    def test_ranks_that_start_together_share_one_failure(self) -> None:
        self.use(f"sleep 0.2; {FAILS}")
        with ThreadPoolExecutor(4) as ranks:
            messages = set(ranks.map(self.failure, ["2.11.0"] * 4))
        self.assertEqual((len(messages), self.runs()), (1, 1))

    def test_a_failure_is_forgotten_when_anything_in_the_build_changes(self) -> None:
        self.use(FAILS)
        self.failure()
        changes: dict[str, Callable[[], None]] = {
            "a new compiler in the same place": lambda: self.use(f"{FAILS} # Newer."),
            "its flags": lambda: os.environ.update(CXX=os.environ["CXX"] + " -w"),
            "a search path": lambda: os.environ.update(CPATH=str(self.folder)),
            "CUDA's headers": lambda: self.add_files("nvidia/cu13/include/cuda_runtime_api.h"),
            "PyTorch's files": lambda: self.add_files("torch/lib/libc10.so"),
        }
        for runs, (name, change) in enumerate(changes.items(), start=2):
            change()
            self.failure()
            self.failure()
            self.assertEqual(self.runs(), runs, name)
        self.use(WORKS)
        self.assertEqual(self.build().read_text(), "made\n")

    def test_a_failure_of_the_machine_is_not_remembered(self) -> None:
        scripts = {f"{WORKS}; kill -KILL $$": "signal 9", "exit 130": "status 130"}
        for line in (
            "c++: fatal error: Killed signal terminated program cc1plus",
            "c++: fatal error: cannot execute cc1plus",
            "cc1plus: out of memory allocating 65536 bytes",
            "a.h:1:10: fatal error: span: No such file or directory",
            "/usr/bin/ld: final link failed: No space left on device",
        ):
            scripts[f"echo '{line}'; echo 'collect2: error: ld returned 1'; exit 1"] = line
        for script, cause in scripts.items():
            self.use(script)
            before, message = self.runs(), self.failure()
            self.assertRegex(message, f"{re.escape(cause)}.*the next start tries again")
            self.assertTrue(self.log_in(message).exists())
            self.assertEqual((self.failure(), self.runs()), (message, before + 2))

    def test_quoted_source_is_not_taken_for_a_message(self) -> None:
        self.use(f"""echo '   12 |   fail("out of memory");'; {FAILS}""")
        self.assertRegex(self.failure(), "bad line.*delete it")

    def test_an_interrupt_leaves_nothing(self) -> None:
        self.use(WORKS)
        with mock.patch.object(Path, "replace", side_effect=KeyboardInterrupt):
            self.assertRaises(KeyboardInterrupt, self.build)
        self.assertEqual([path.suffix for path in self.folder.glob("strata/*")], [".lock"])

    def test_the_cause_is_given_even_if_the_log_cannot_be_written(self) -> None:
        self.use(FAILS)
        with mock.patch.object(Path, "write_bytes", side_effect=OSError(errno.ENOSPC, "Full")):
            self.assertRegex(self.failure(), "bad line. Its output cannot be kept in .*: Full")

    def test_a_read_only_cache_gives_what_it_has_and_starts_no_compiler(self) -> None:
        self.use(f'[ -e "$XDG_CACHE_HOME/mended" ] || {{ {FAILS}; }}; {WORKS}')
        message = self.failure("2.12.0")
        read_only = mock.patch.object(Path, "mkdir", side_effect=OSError(errno.EROFS, "Read-only"))
        with read_only:
            self.assertEqual(self.failure("2.12.0"), message)
            self.assertRegex(self.failure(), "Read-only. Set XDG_CACHE_HOME")
        self.add_files("mended")
        plugin = self.build()
        with read_only:
            self.assertEqual((self.build(), self.runs()), (plugin, 2))

    def test_a_file_system_need_not_have_locks(self) -> None:
        self.use(WORKS)
        with mock.patch("fcntl.flock", side_effect=OSError(errno.ENOSYS, "")):
            self.assertTrue(self.build().exists())

    def test_a_release_newer_than_those_tested_is_tried(self) -> None:
        self.use(FAILS)
        self.assertRegex(
            self.failure("3.0.0"), r"3.0.0 \(this Strata was tested up to 2.\d+\): a.h"
        )
        self.use(WORKS)
        self.assertTrue(self.build("3.0.0").exists())

    def test_other_failures_explain_themselves(self) -> None:
        self.assertRegex(self.failure(), r"there is no .*c\+\+. Install g")
        self.assertIn("2.11 or later, and this is 2.9", self.failure("2.9.1"))
        self.use("true")
        self.assertIn("status 0, and made and printed nothing", self.failure())
        self.compiler.write_text("no program")
        self.assertRegex(self.failure(), r"^Cannot run .*c\+\+: Exec format error")
        os.environ["CXX"] = "'open"
        self.assertIn("CXX is not a command", self.failure())
