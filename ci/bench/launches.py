"""How fast `stress` launches a plain target, beside a bare loop that only starts the same interpreter on it."""

import json
import os
import socket
import subprocess
import tempfile
from pathlib import Path
from statistics import median
from time import perf_counter

import table
from launcher import READER_CORE, TARGET_CORE, Python
from settings import Settings

RIG = Path(__file__).resolve().parents[2] / "fixtures" / "target"


def bare(python: Python, seconds: float) -> float:
    """The target exits as soon as it has reported, since its line is closed."""
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as listener:
        Path(folder, "target.py").write_text("import latchrig_target as rig\nrig.park()\n")
        environment = {"PYTHONPATH": str(RIG), "LATCHRIG_CHANNEL": f"{folder}/channel", "PYTHONNOUSERSITE": "1"}
        listener.bind(environment["LATCHRIG_CHANNEL"])
        listener.listen()
        start, launches = perf_counter(), 0
        while perf_counter() < start + seconds:
            with subprocess.Popen([python.path, f"{folder}/target.py"], env=environment), listener.accept()[0] as line:
                line.recv(1 << 16)
            launches += 1
        return launches / (perf_counter() - start)


def stress(settings: Settings, python: Python, jobs: int) -> float:
    options = ["--attaches", "1", "--jobs", str(jobs), "--duration", f"{settings.seconds}s", "--python", python.path]
    results = json.loads(subprocess.check_output([settings.latchrig.path, "stress", "plain", "--json", *options]))
    return float(results["cases"][0]["launches"] / results["seconds"])


def measure(settings: Settings) -> None:
    table.header("Launches a second", "Python", "bare loop", "1 job", "to the bare loop", "2 jobs", "to 1 job")
    os.sched_setaffinity(0, {READER_CORE, TARGET_CORE})
    for python in settings.pythons:
        turns = [
            (bare(python, settings.seconds), stress(settings, python, 1), stress(settings, python, 2))
            for _ in range(settings.repeats)
        ]
        floor, one, two = map(median, zip(*turns))
        table.row(python.label, f"{floor:.0f}", f"{one:.0f}", f"{one / floor:.0%}", f"{two:.0f}", f"{two / one:.2f}x")
    os.sched_setaffinity(0, {READER_CORE})
