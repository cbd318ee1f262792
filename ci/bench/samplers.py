"""How to run each sampler at a fixed rate."""

import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from launcher import Python
from settings import Settings


@dataclass(frozen=True)
class Sampler:
    name: str
    # From a pid, a rate, whole seconds and a file, to a command that writes collapsed stacks there.
    command: Callable[[int, int, int, str], list[str]]

    @contextmanager
    def running(self, pid: int, rate: int, seconds: int) -> Iterator[tuple[subprocess.Popen[bytes], Path]]:
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "stacks")
            command = self.command(pid, rate, seconds, str(file))
            with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
                try:
                    yield process, file
                finally:
                    process.kill()


def latchrig(settings: Settings, *options: str) -> Sampler:
    def command(pid: int, rate: int, seconds: int, file: str) -> list[str]:
        return settings.latchrig.command(pid, *options, "--rate", str(rate), "--duration", f"{seconds}s", "-o", file)

    return Sampler(" ".join(["latchrig", *options]), command)


def py_spy(*options: str) -> Sampler:
    def command(pid: int, rate: int, seconds: int, file: str) -> list[str]:
        timing = ["-r", str(rate), "-d", str(seconds)]
        return ["py-spy", "record", *options, "--idle", "-f", "raw", *timing, "-o", file, "-p", str(pid)]

    return Sampler(" ".join(["py-spy", *options]), command)


def tachyon(python: Python, *options: str) -> Sampler:
    def command(pid: int, rate: int, seconds: int, file: str) -> list[str]:
        arguments = ["-a", "--collapsed", "--no-gc", "-r", str(rate), "-d", str(seconds), "-o", file, str(pid)]
        return [python.path, "-m", "profiling.sampling", "attach", *options, *arguments]

    return Sampler(" ".join(["Tachyon", *options]), command)


def austin() -> Sampler:
    def command(pid: int, rate: int, seconds: int, file: str) -> list[str]:
        return ["austin", "-i", str(1_000_000 // rate), "-x", str(seconds), "-o", file, "-p", str(pid)]

    return Sampler("Austin", command)


def ours(settings: Settings) -> list[Sampler]:
    return [latchrig(settings), latchrig(settings, "--pause")]


def peers(python: Python) -> list[Sampler]:
    """Those that are installed. Austin must be a version 3, which writes text and reads up to Python 3.13."""
    found = [py_spy("--nonblocking"), py_spy()] if shutil.which("py-spy") else []
    if python.minor >= 15:
        found += [tachyon(python), tachyon(python, "--blocking")]
    if python.minor <= 13 and shutil.which("austin"):
        found.append(austin())
    return found
