"""How much longer a busy target takes while it is sampled."""

import time
from statistics import median

import samplers
import table
from launcher import Target, launch, unpinned
from samplers import Sampler
from settings import Settings

IDLE_THREADS = (0, 64)
TIMINGS_A_TURN = 9
# Longer than any sampler takes to attach.
START_SECONDS = 0.25


def timing(target: Target) -> float:
    return float(median(target.ask() for _ in range(TIMINGS_A_TURN)))


def slowdown(target: Target, sampler: Sampler, rate: int, repeats: int) -> str:
    """Each sampled turn lies between two plain ones, so that the machine's drift cancels."""
    ratios = []
    before = timing(target)
    for _ in range(repeats):
        with sampler.running(target.pid, rate, 60) as (process, _file):
            time.sleep(START_SECONDS)
            sampled = timing(target)
            if process.poll() is not None:
                return "fails"
        after = timing(target)
        ratios.append(2 * sampled / (before + after))
        before = after
    return f"{median(ratios) - 1:+.1%}"


def measure(settings: Settings) -> None:
    table.header("Slowdown", "Python", "idle threads", "sampler", "1 kHz", "100 Hz")
    with unpinned():
        for python in settings.pythons:
            for threads in IDLE_THREADS:
                with launch(python, "counter.py", threads, pinned=False) as target:
                    for sampler in samplers.ours(settings):
                        cells = (slowdown(target, sampler, rate, settings.repeats) for rate in (1000, 100))
                        table.row(python.label, threads, sampler.name, *cells)
                    for sampler in samplers.peers(python) if settings.peers else []:
                        cell = slowdown(target, sampler, 1000, settings.repeats)
                        table.row(python.label, threads, sampler.name, cell, "")
