"""How much of each sampler's profile is in the wrong place, as the step `measure_profile` finds it."""

import json
import subprocess
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import mean
from typing import Any

import table
from launcher import PROGRAMS, Python, unpinned
from settings import Settings

RATE = 1000
SHAPES = ["alternating", "coroutines", "system call", "library: `ast.unparse`", "library: `deepcopy`, JSON"]
OURS = ["latchrig", "latchrig-pause"]
PEERS = ["py-spy-nonblocking", "py-spy", "tachyon", "tachyon-blocking.yaml", "austin"]
TACHYON = Path(__file__).parents[2] / "fixtures/subjects/tachyon.yaml"


def scenario(shape: str, seconds: float) -> dict[str, object]:
    """No profile fails it, so that every sampler gets its figure."""
    steps = [
        {"import": "shapes"},
        {"busy": f"shapes.build({shape!r})"},
        {"measure_profile": {"tolerance": 100}},
        {"keep_attached": {"rate": RATE, "samples": round(RATE * seconds)}},
    ]
    racy = {"wrong": "100%", "error": "100%"}
    return {"name": "shape", "env": {"PYTHONPATH": str(PROGRAMS)}, "racy": racy, "steps": steps}


def run_case(settings: Settings, python: Python, subject: str, folder: Path) -> Any:
    """Its result. `None` if the subject is not installed, or cannot read this interpreter."""
    command = [settings.latchrig.path, "run", "shape.yaml", "--json", "--python", python.path, "--subject", subject]
    results = json.loads(subprocess.run(command, cwd=folder, capture_output=True).stdout)
    return next((case for case in results.get("cases", []) if case.get("profile") or case["outcome"] != "skip"), None)


def measure(settings: Settings) -> None:
    table.header("Distance over noise at 1 kHz, in points", "Python", "program", "samplers")
    distances: dict[str, list[float]] = defaultdict(list)
    with tempfile.TemporaryDirectory() as name, unpinned():
        folder = Path(name)
        blocking = (
            TACHYON.read_text().replace(" attach,", " attach, --blocking,").replace("pauses: false", "pauses: true")
        )
        (folder / "tachyon-blocking.yaml").write_text(blocking)
        for python in settings.pythons:
            for shape in settings.shapes or SHAPES:
                (folder / "shape.yaml").write_text(json.dumps(scenario(shape, settings.seconds)))
                cells = []
                for subject in OURS + (PEERS if settings.peers else []):
                    if not (case := run_case(settings, python, subject, folder)):
                        continue
                    share = (case.get("profile") or {}).get("distance")
                    if share is None:
                        cells.append(f"{subject} not measured")
                    else:
                        distances[subject].append(100 * share)
                        cells.append(f"{subject} {100 * share:.1f}")
                table.row(python.label, shape, ", ".join(cells))
    table.header("The same, over all programs", "sampler", "runs", "mean", "worst")
    for subject, runs in distances.items():
        table.row(subject, len(runs), f"{mean(runs):.1f}", f"{max(runs):.1f}")
