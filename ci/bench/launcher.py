"""Starts the programs that are measured, most of them on a core of their own."""

import json
import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

PROGRAMS = Path(__file__).parent / "programs"
CORES = sorted(os.sched_getaffinity(0))
READER_CORE, TARGET_CORE = CORES[0], CORES[-1]


@dataclass(frozen=True)
class Python:
    path: str
    minor: int
    label: str

    @staticmethod
    def probe(path: str) -> "Python":
        code = "import sys; print(*sys.version_info[1:3], sys.abiflags)"
        minor, patch, *flags = subprocess.check_output([path, "-c", code], text=True).split()
        return Python(path, int(minor), f"3.{minor}.{patch}{''.join(flags)}")


class Target:
    """A running program that has said that it is ready."""

    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        self.process = process
        self.pid = process.pid
        self.greeting = self.listen()

    def line(self) -> bytes:
        assert self.process.stdout
        if line := self.process.stdout.readline():
            return line
        raise EOFError(f"the target ended with status {self.process.wait()}")

    def listen(self) -> Any:
        return json.loads(self.line())

    def ask(self) -> Any:
        assert self.process.stdin
        os.write(self.process.stdin.fileno(), b"\n")
        return self.listen()


@contextmanager
def unpinned() -> Iterator[None]:
    """Lets this process, and those that it starts, run on any core."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, CORES)
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


@contextmanager
def launch(python: Python, program: str, *arguments: object, pinned: bool = True) -> Iterator[Target]:
    taskset = ["taskset", "-c", str(TARGET_CORE)] if pinned else []
    command = [*taskset, python.path, str(PROGRAMS / program), *map(str, arguments)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            yield Target(process)
        finally:
            process.kill()
