#!/usr/bin/env python3
"""Measures how often each race fails with and without `stress --chaos`, and its corrected version with it.

It exits with 1 if chaos raises a rate less than tenfold, or if a corrected version fails.
"""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import table

RACES = Path(__file__).resolve().parents[2] / "harness/tests/fixtures/races"
GAIN = 10


class Rate(NamedTuple):
    failed: int
    launches: int
    interval: list[float]

    def __str__(self) -> str:
        return f"{self.failed} of {self.launches} ({self.interval[0]:.1%} to {self.interval[1]:.1%})"


def stress(options: argparse.Namespace, launches: int, flags: list[str], arguments: list[str]) -> Rate:
    with tempfile.TemporaryDirectory() as out:
        command = [options.latchrig, "stress", "--json", "--out", out, "--timeout", "1s", "--seed", str(options.seed)]
        command += ["--launches", str(launches), *flags, "--", options.python, *arguments]
        ran = subprocess.run(command, cwd=RACES, capture_output=True, text=True)
    if ran.returncode not in (0, 1):
        sys.exit(ran.stderr)
    failed = json.loads(ran.stdout)["cases"][0]["failed"]
    return Rate(failed["count"], failed["of"], failed["interval"])


def measure(options: argparse.Namespace, race: str) -> bool:
    program = f"{race}.py"
    plain = stress(options, options.plain, [], [program])
    chaotic = stress(options, options.chaotic, ["--chaos"], [program])
    # A launch under chaos mostly sleeps, and load is no excuse for a correct program to fail.
    corrected = stress(options, options.corrected, ["--chaos", "--jobs", "4"], [program, "--fixed"])
    # From the near ends of the two intervals, so that it also has a value for a race that never showed.
    gain = chaotic.interval[0] / plain.interval[1]
    table.row(race, plain, chaotic, f"{gain:.0f}x", f"{corrected.failed} of {corrected.launches}")
    return gain >= GAIN and corrected.failed == 0


def main() -> int:
    races = sorted(path.stem for path in RACES.glob("*.py"))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--latchrig", default="latchrig", help="the binary, by an absolute path or on PATH")
    parser.add_argument("--python", default=sys.executable, help="the interpreter that runs the races")
    parser.add_argument("--race", action="append", choices=races, help="measure this one alone; may be repeated")
    parser.add_argument("--plain", type=int, default=500, help="launches without chaos (default: 500)")
    parser.add_argument("--chaotic", type=int, default=100, help="launches with chaos (default: 100)")
    parser.add_argument("--corrected", type=int, default=1000, help="launches of the corrected version (default: 1000)")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    table.header("Launches that fail", "race", "plain", "with chaos", "gain, at least", "corrected, with chaos")
    return 0 if all([measure(options, race) for race in options.race or races]) else 1


if __name__ == "__main__":
    sys.exit(main())
