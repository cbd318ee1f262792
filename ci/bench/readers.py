"""How to ask each reader for one dump, and for as many samples as it can take."""

import json
import math
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import dataclass

from launcher import PROGRAMS, Python


@dataclass(frozen=True)
class Reader:
    name: str
    dump: Callable[[int], list[str]]
    # From a pid, its number of threads and a number of seconds, to samples of every thread a second.
    rate: Callable[[int, int, float], float] | None


@dataclass(frozen=True)
class Profile:
    samples: int
    dropped: int
    shortened: int
    seconds: float
    stacks: dict[str, int]


@dataclass(frozen=True)
class Latchrig:
    path: str

    def command(self, pid: int, *options: str) -> list[str]:
        return [self.path, "sample", str(pid), "--json", *options]

    def sample(self, pid: int, seconds: float, *options: str, rate: str = "max") -> Profile:
        answer = json.loads(output(self.command(pid, "--rate", rate, "--duration", f"{seconds}s", *options)))
        return Profile(answer["samples"], answer["dropped"], answer["shortened"], answer["seconds"], answer["stacks"])

    def rate(self, pid: int, _threads: int, seconds: float) -> float:
        profile = self.sample(pid, seconds)
        return profile.samples / profile.seconds

    def reader(self) -> Reader:
        return Reader("latchrig", lambda pid: [self.path, "dump", str(pid)], self.rate)


def output(command: list[str]) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def py_spy_rate(pid: int, threads: int, seconds: float) -> float:
    """py-spy stops after rate times duration samples, however long they take, so it is interrupted."""
    whole = math.ceil(seconds)
    with tempfile.TemporaryDirectory() as folder:
        options = ["--nonblocking", "--idle", "-f", "raw", "-r", "1000000", "-o", f"{folder}/stacks", "-p", str(pid)]
        said = output(["timeout", "--preserve-status", "-s", "INT", str(whole), "py-spy", "record", *options])
    return sum(map(int, re.findall(r"Samples: (\d+)", said))) / threads / whole


def austin_rate(pid: int, threads: int, seconds: float) -> float:
    """It counts each thread as a sample, and exits with 254 when time is up."""
    whole = math.ceil(seconds)
    # Its binary format is its fastest, and from version 4 its only one.
    binary = ["--binary"] if "--binary" in output(["austin", "--help"]) else []
    command = ["austin", *binary, "-i", "1", "-x", str(whole), "-o", os.devnull, "-p", str(pid)]
    said = subprocess.run(command, capture_output=True, text=True, check=False).stderr
    [(invalid, samples)] = re.findall(r"Error rate.*?(\d+)/(\d+)", said)
    return (int(samples) - int(invalid)) / threads / whole


def peers(python: Python) -> list[Reader]:
    """Those that are installed. Whether one can read this interpreter shows when it is tried."""
    programs = [
        Reader("py-spy", lambda pid: ["py-spy", "dump", "--nonblocking", "-p", str(pid)], py_spy_rate),
        Reader("pystack", lambda pid: ["pystack", "remote", "--no-color", "--no-block", str(pid)], None),
        Reader("austin", lambda pid: ["austin", "-w", str(pid)], austin_rate),
    ]
    found = [reader for reader in programs if shutil.which(reader.name)]
    if python.minor >= 15:
        unwinder = [python.path, "-I", "-S", str(PROGRAMS / "unwinder.py")]
        found.insert(
            0,
            Reader(
                "RemoteUnwinder",
                lambda pid: [*unwinder, str(pid), "0"],
                lambda pid, _threads, seconds: float(output([*unwinder, str(pid), str(seconds)])),
            ),
        )
    return found


def can_read(reader: Reader, pid: int) -> bool:
    """Some peers exit with 0 and no stack on an interpreter that they do not know, or fail at times on a busy one."""
    tries = (subprocess.run(reader.dump(pid), capture_output=True, check=False) for _ in range(5))
    return any(b"level0" in done.stdout for done in tries)
