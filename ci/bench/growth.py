"""Time and memory at ten times the usual threads, depth and duration."""

import json
from statistics import median

import floor
import table
from cold import with_peak
from launcher import launch
from settings import Settings

# Threads and depth. The stacks of the first five fit into a core's own cache, and those of the others do not.
SIZES = [(1, 100), (1, 1000), (64, 10), (640, 10), (64, 100), (640, 100), (64, 1000), (640, 1000)]
USUAL = (64, 100)


def costs(settings: Settings, pid: int, seconds: float) -> tuple[float, str]:
    """The microseconds of a sample, and the peak memory."""
    said, memory = with_peak(settings.latchrig.command(pid, "--rate", "max", "--duration", f"{seconds}s"))
    answer = json.loads(said)
    return 1e6 * answer["seconds"] / answer["samples"], memory


def measure(settings: Settings) -> None:
    table.header("Growth, one thread busy", "Python", "threads x depth", "a sample", "floor", "to it", "peak memory")
    for python in settings.pythons:
        for threads, depth in SIZES:
            with launch(python, "parked.py", threads, depth, 0, "busy") as target:
                turns = [
                    (*costs(settings, target.pid, settings.seconds), 1e6 / floor.rate(threads, depth, 0.2))
                    for _ in range(settings.repeats)
                ]
            ours, bare = median(turn[0] for turn in turns), median(turn[2] for turn in turns)
            size, memory = f"{threads} x {depth}", turns[-1][1]
            table.row(python.label, size, f"{ours:,.0f} µs", f"{bare:,.0f} µs", f"{ours / bare:.1f}x", memory)


def measure_duration(settings: Settings) -> None:
    table.header("A long run, one thread busy", "Python", "seconds", "a sample", "peak memory")
    for python in settings.pythons:
        with launch(python, "parked.py", *USUAL, 0, "busy") as target:
            for seconds in (settings.seconds, settings.seconds * 10):
                microseconds, memory = costs(settings, target.pid, seconds)
                table.row(python.label, seconds, f"{microseconds:,.0f} µs", memory)
