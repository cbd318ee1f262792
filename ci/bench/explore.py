#!/usr/bin/env python3
"""Measures how soon `latchrig explore` finds and reduces a fault, and prints Markdown. Needs Linux and micromamba.

`planted` draws three traits for each seed, plants a fault that needs them all, and searches every condition for it.
`stray-page` searches for the fault of CPython 3.14.3's reader without the catalog.
"""

import argparse
import json
import random
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter
from typing import Any

import table

PLANTED = Path(__file__).resolve().parents[2] / "harness" / "tests" / "fixtures" / "planted.py"
PYTHON = "conda:3.14.3"
TRAITS = "threads deep non-ascii child stopped text-file deleted libpython ctypes sqlite asyncio".split()


@dataclass(frozen=True)
class Search:
    # `None` if the time ran out first.
    seconds: float | None
    document: Any

    def time(self) -> str:
        return "not found" if self.seconds is None else f"{self.seconds:.0f} s"


def search(options: argparse.Namespace, seed: int, arguments: list[str], is_sought: Callable[[str], bool]) -> Search:
    """Explores until a finding that is sought is announced, which it is once it has been reduced and bundled."""
    with tempfile.TemporaryDirectory() as out:
        command = [options.latchrig, "explore", "--json", "--python", PYTHON, "--seed", str(seed), "--out", out]
        command += ["--jobs", str(options.jobs), *arguments]
        start = perf_counter()
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
            assert process.stdout and process.stderr
            announced = (line for line in process.stderr if ": new: " in line or ": known as " in line)
            seconds = perf_counter() - start if any(map(is_sought, announced)) else None
            process.send_signal(signal.SIGINT)
            return Search(seconds, json.load(process.stdout))


def planted(options: argparse.Namespace) -> None:
    table.header("A fault that needs three conditions", "seed", "traits", "time", "launches", "reduced to")
    for seed in options.seeds:
        traits = "+".join(random.Random(seed).sample(TRAITS, 3))
        with tempfile.TemporaryDirectory() as folder:
            command = [sys.executable, "-IS", str(PLANTED), "{latchrig}", "{pid}", f"error:{traits}"]
            manifest = Path(folder, "planted.yaml")
            manifest.write_text(json.dumps({"name": "planted", "command": command}))
            arguments = ["--subject", str(manifest), "--duration", "3m"]
            found = search(options, seed, arguments, lambda line: "cannot read the process" in line)
        reduced = "; ".join(" + ".join(finding["conditions"]) for finding in found.document["findings"])
        table.row(seed, traits, found.time(), found.document["launches"], reduced)


def stray_page(options: argparse.Namespace) -> None:
    table.header("The stray page, without the catalog", "seed", "time", "launches", "steps")
    for seed in options.seeds:
        arguments = ["--subject", "cpython", "--no-catalog", "--duration", "1m"]
        found = search(options, seed, arguments, lambda line: ": page-of-runtime-below: " in line)
        findings = (one for one in found.document["findings"] if one["conditions"] == ["page-of-runtime-below"])
        steps = "; ".join(step for finding in findings for step in finding["steps"])
        table.row(seed, found.time(), found.document["launches"], steps)


PARTS = {"planted": planted, "stray-page": stray_page}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", nargs="*", type=int, default=range(1, 11), metavar="SEED", help="(default: 1 to 10)")
    parser.add_argument("--latchrig", default="latchrig", help="(default: the one on PATH)")
    parser.add_argument("--only", action="append", choices=PARTS, help="run this part alone; may be repeated")
    parser.add_argument("--jobs", type=int, default=2, help="launches at a time (default: 2)")
    options = parser.parse_args()
    # Installing the interpreter is no part of the time.
    subprocess.run([options.latchrig, "list", "--pythons", "--python", PYTHON], check=True, stdout=subprocess.DEVNULL)
    for part in options.only or PARTS:
        PARTS[part](options)


if __name__ == "__main__":
    main()
