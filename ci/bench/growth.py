"""Time and memory at ten times the usual threads, depth and duration."""

from statistics import median

import floor
import table
from cold import peak_mebibytes
from launcher import launch
from settings import Settings

# Threads and depth. The stacks of the first two fit into a core's own cache, and those of the others do not.
SIZES = [(1, 100), (64, 100), (1, 1000), (640, 100), (64, 1000), (640, 1000)]
USUAL = (64, 100)


def measure(settings: Settings) -> None:
    table.header("Growth, one thread busy", "Python", "threads x depth", "a sample", "floor", "to it", "peak memory")
    for python in settings.pythons:
        for threads, depth in SIZES:
            with launch(python, "parked.py", threads, depth, 0, "busy") as target:
                turns = [
                    (settings.latchrig.rate(target.pid, threads, settings.seconds), floor.rate(threads, depth, 0.2))
                    for _ in range(settings.repeats)
                ]
                memory = peak(settings, target.pid, settings.seconds)
            ours, bare = (1e6 / median(rates) for rates in zip(*turns))
            size = f"{threads} x {depth}"
            table.row(python.label, size, f"{ours:,.0f} µs", f"{bare:,.0f} µs", f"{ours / bare:.1f}x", memory)


def measure_duration(settings: Settings) -> None:
    table.header("A long run, one thread busy", "Python", "seconds", "a sample", "peak memory")
    for python in settings.pythons:
        with launch(python, "parked.py", *USUAL, 0, "busy") as target:
            for seconds in (settings.seconds, settings.seconds * 10):
                rate = settings.latchrig.rate(target.pid, USUAL[0], seconds)
                table.row(python.label, seconds, f"{1e6 / rate:,.0f} µs", peak(settings, target.pid, seconds))


def peak(settings: Settings, pid: int, seconds: float) -> str:
    command = settings.latchrig.command(pid, "--rate", "max", "--duration", f"{seconds}s")
    return f"{peak_mebibytes(command):.1f} MiB"
