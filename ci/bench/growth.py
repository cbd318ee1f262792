"""Time and memory at ten times the usual threads, depth and duration."""

import table
from cold import peak_mebibytes
from launcher import launch
from settings import Settings

# Threads, depth, and a factor for the duration.
SIZES = [(64, 100, 1), (640, 100, 1), (64, 1000, 1), (64, 100, 10)]


def measure(settings: Settings) -> None:
    table.header("Growth, one thread busy", "Python", "threads x depth", "seconds", "a sample", "peak memory")
    for python in settings.pythons:
        for threads, depth, factor in SIZES:
            seconds = settings.seconds * factor
            with launch(python, "parked.py", threads, depth, 0, "busy") as target:
                rate = settings.latchrig.rate(target.pid, threads, seconds)
                command = settings.latchrig.command(target.pid, "--rate", "max", "--duration", f"{seconds}s")
                memory = peak_mebibytes(command)
            table.row(python.label, f"{threads} x {depth}", seconds, f"{1e6 / rate:,.0f} µs", f"{memory:.1f} MiB")
