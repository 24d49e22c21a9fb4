"""Runs each contender in a process of its own, since a framework cannot change its allocator."""

import contextlib
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from multiprocessing import connection
from pathlib import Path
from typing import Any

from report.process import cause_of_death
from report.suite import BenchError

from .contenders import Contender
from .figures import Settings

# A user's own settings would make the default allocator something else.
_ALLOCATOR_SETTINGS = ("PYTORCH_ALLOC_CONF", "PYTORCH_CUDA_ALLOC_CONF")
_SECONDS_TO_EXIT = 20


class Process:
    """Holds one `job(framework's module)`, whose methods the benchmark calls. See serve.py."""

    def __init__(
        self, contender: Contender, job: Callable[[Any], object], framework: str, strata: str
    ) -> None:
        self.name = contender.name
        variables = {k: v for k, v in os.environ.items() if k not in _ALLOCATOR_SETTINGS}
        variables.update(contender.variables, OMP_NUM_THREADS="1")
        folders = [str(Path(__file__).resolve().parent.parent), variables.get("PYTHONPATH")]
        variables["PYTHONPATH"] = os.pathsep.join(filter(None, folders))
        self.pipe, theirs = connection.Pipe()
        command = [sys.executable, "-m", "frameworks.serve", str(theirs.fileno())]
        if contender.strata == "run":
            command = [strata, "run", "--", *command]
        with theirs:
            try:
                self.child = subprocess.Popen(
                    command,
                    env=variables,
                    stdout=sys.__stderr__,  # The tables are the only output.
                    pass_fds=[theirs.fileno()],
                )
            except OSError as error:
                self.pipe.close()
                raise BenchError(f"cannot start {command[0]}: {error.strerror}") from None
        self.send(contender, job, framework)

    def send(self, *message: object) -> None:
        with contextlib.suppress(ConnectionError):  # `receive` says why it has gone.
            self.pipe.send(message)

    def receive(self) -> Any:
        try:
            failure, value = self.pipe.recv()
        except (EOFError, ConnectionError):
            failure = cause_of_death(self.child.wait(), "")
        if failure:
            raise BenchError(f"{self.name}: {failure}")
        return value


class Team:
    """Processes that work on one workload."""

    def __init__(self, processes: Sequence[Process], timeout: float) -> None:
        self.processes = processes
        self._timeout = timeout

    def answers(self, processes: Sequence[Process]) -> list[Any]:
        """Fails at the first failure, since the others may be waiting for that process."""
        answers: dict[Process, Any] = {}
        deadline = time.monotonic() + self._timeout
        while waiting := [each for each in processes if each not in answers]:
            ready = connection.wait([each.pipe for each in waiting], deadline - time.monotonic())
            if not ready:
                raise BenchError(f"{waiting[0].name}: no answer in {self._timeout:g} s")
            answers.update({each: each.receive() for each in waiting if each.pipe in ready})
        return [answers[each] for each in processes]

    def call(self, processes: Sequence[Process], method: str, *arguments: object) -> list[Any]:
        for process in processes:
            process.send(method, *arguments)
        return self.answers(processes)

    def together(self, method: str, *arguments: object) -> dict[str, Any]:
        """Each contender's answer."""
        answers = self.call(self.processes, method, *arguments)
        return {each.name: answer for each, answer in zip(self.processes, answers, strict=True)}

    def in_turn(self, method: str, *arguments: object) -> dict[str, Any]:
        """The same, but each has the machine to itself."""
        return {each.name: self.call([each], method, *arguments)[0] for each in self.processes}

    def rounds(self, count: int, method: str, *arguments: object) -> dict[str, list[Any]]:
        """Each contender's answers in `count` turns."""
        rounds = [self.in_turn(method, *arguments) for _ in range(count)]
        return {each.name: [answers[each.name] for answers in rounds] for each in self.processes}

    def without(self, contender: Contender) -> "Team":
        return Team([each for each in self.processes if each.name != contender.name], self._timeout)


@contextlib.contextmanager
def start(
    contenders: Iterable[Contender],
    job: Callable[[Any], object],
    settings: Settings,
    framework: str = "torch",
) -> Iterator[Team]:
    """Starts the processes side by side. They have all gone by the end of the block."""
    processes: list[Process] = []
    try:
        for contender in contenders:
            processes.append(Process(contender, job, framework, settings.strata))
        team = Team(processes, settings.timeout)
        team.answers(processes)
        yield team
        for process in processes:
            process.pipe.close()
        for process in processes:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.child.wait(_SECONDS_TO_EXIT)
    finally:
        for process in processes:
            process.child.kill()
            process.child.wait()
            process.pipe.close()
