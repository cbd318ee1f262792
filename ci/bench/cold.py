"""One dump by a new process: its time from start to exit, and its peak memory."""

import subprocess
from statistics import median
from time import perf_counter

import table
from launcher import launch
from readers import can_read, peers
from settings import Settings

QUICK_LAUNCHES_A_REPEAT = 10


def milliseconds(command: list[str]) -> float:
    start = perf_counter()
    subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=False)
    return (perf_counter() - start) * 1000


def with_peak(command: list[str]) -> tuple[bytes, str]:
    """Its output and peak memory. The peak that the kernel reports for our own child would include our memory."""
    done = subprocess.run(["time", "-f", "%M", *command], capture_output=True, check=True)
    return done.stdout, f"{int(done.stderr.split()[-1]) / 1024:.1f} MiB"


def measure(settings: Settings) -> None:
    table.header("Cold dump", "Python", "extra mappings", "latchrig", "peak memory", "peers", "floor")
    for python in settings.pythons:
        for mappings in (0, 30_000):
            with launch(python, "parked.py", 1, 10, mappings) as target:
                readers = [settings.latchrig.reader(), *(peer for peer in peers(python) if can_read(peer, target.pid))]
                commands = {reader.name: reader.dump(target.pid) for reader in readers}
                commands["floor"] = ["cat", f"/proc/{target.pid}/maps"]
                turns = [
                    {name: milliseconds(command) for name, command in commands.items()}
                    for _ in range(settings.repeats * (1 if mappings else QUICK_LAUNCHES_A_REPEAT))
                ]
                _, memory = with_peak(commands["latchrig"])
            times = {name: median(turn[name] for turn in turns) for name in commands}
            ours, bare = times.pop("latchrig"), times.pop("floor")
            others = ", ".join(f"{name} {time:.1f} ms ({time / ours:.1f}x)" for name, time in times.items())
            table.row(python.label, mappings, f"{ours:.1f} ms", memory, others or "none", f"{bare:.1f} ms")
