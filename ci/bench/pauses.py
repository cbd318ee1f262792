"""For how long each command holds up a large process, as a heartbeat inside that process sees it."""

import subprocess
import tempfile

import table
from launcher import Python, launch, unpinned
from settings import Settings

TARGETS = {"threads": 2_000, "tasks": 50_000, "objects": 10_000_000, "greenlets": 10_000_000}
COMMANDS = [
    "dump",
    "dump --locals",
    "dump --native",
    "dump --pause --tasks",
    "dump --native --locals --tasks",
    "dump --locals --tasks --snapshot snapshot",
    "diagnose --out evidence",
    "sample --duration 1s --pause",
    "explain",
]


def measure(settings: Settings) -> None:
    table.header("Longest gap / sum of gaps, in ms", "Python", "target", *COMMANDS)
    for python in settings.pythons:
        for kind, count in TARGETS.items():
            if kind != "greenlets" or has_greenlet(python):
                table.row(python.label, f"{count:,} ({kind})", *gaps(settings, python, kind, count))


def has_greenlet(python: Python) -> bool:
    return subprocess.run([python.path, "-c", "import greenlet"], capture_output=True, check=False).returncode == 0


def gaps(settings: Settings, python: Python, kind: str, count: int) -> list[str]:
    cells = []
    with unpinned(), launch(python, "crowded.py", kind, count, pinned=False) as target:
        for command in COMMANDS:
            with tempfile.TemporaryDirectory() as folder:
                target.ask()
                words = [settings.latchrig.path, *command.split(), str(target.pid)]
                subprocess.run(words, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)
                longest, total = target.ask()
            cells.append(f"{longest:.0f} / {total:.0f}")
    return cells
