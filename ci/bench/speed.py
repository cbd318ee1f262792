"""Samples a second, beside the peers and the floor."""

from statistics import median

import floor
import table
from launcher import launch
from readers import can_read, peers
from settings import Settings

# Threads, depth, and whether one of the threads computes.
LOADS = [(threads, depth, busy) for busy in (False, True) for threads in (1, 64) for depth in (10, 100)]


def measure(settings: Settings) -> None:
    table.header("Samples a second", "Python", "threads x depth", "latchrig", "peers", "to the fastest", "floor")
    for python in settings.pythons:
        for threads, depth, busy in LOADS:
            with launch(python, "parked.py", threads, depth, 0, "busy" if busy else "parked") as target:
                readers = [settings.latchrig.reader(), *(peer for peer in peers(python) if can_read(peer, target.pid))]
                samplers = {reader.name: reader.rate for reader in readers if reader.rate}
                turns = []
                for _ in range(settings.repeats):
                    turn = {"floor": floor.rate(threads, depth, settings.seconds)}
                    turns.append(
                        turn | {name: rate(target.pid, threads, settings.seconds) for name, rate in samplers.items()}
                    )
            rates = {name: median(turn[name] for turn in turns) for name in turns[0]}
            ours, bare = rates.pop("latchrig"), rates.pop("floor")
            # A ratio is taken within each turn, so that a change of load falls on both of its sides.
            shares = [median(turn[name] / turn["latchrig"] for turn in turns) for name in rates]
            table.row(
                python.label,
                f"{threads} x {depth}" + (", busy" if busy else ""),
                f"{ours:,.0f}",
                ", ".join(f"{name} {rate:,.0f}" for name, rate in rates.items()) or "none",
                f"{1 / max(shares):.1f}x" if any(shares) else "",
                f"{bare:,.0f}",
            )
