"""How much of each sampler's profile is in the wrong place, by a reference that the target takes of itself."""

import math
import subprocess
import tempfile
from collections import Counter, defaultdict
from pathlib import Path
from statistics import mean

import samplers
import table
from launcher import PROGRAMS, Python, Target, launch, unpinned
from samplers import Stack
from settings import Settings

RATE = 1000
REFERENCE_SAMPLES = 5000
SHAPES = ["alternating", "coroutines", "system call", "library: `ast.unparse`", "library: `deepcopy`, JSON"]


def build_reference(python: Python, folder: str) -> Path:
    ask = "import sysconfig; print(sysconfig.get_path('include'))"
    headers = subprocess.check_output([python.path, "-c", ask], text=True).strip()
    library = Path(folder, f"reference-{python.label}.so")
    options = ["-O2", "-DNDEBUG", "-w", "-shared", "-fPIC", f"-I{headers}"]
    subprocess.run(["cc", *options, str(PROGRAMS / "reference.c"), "-o", str(library)], check=True)
    return library


def read_reference(target: Target) -> Counter[Stack]:
    """A stack that does not reach the program's root was caught half linked, and is left out."""
    lines = iter(target.line, b"\n")
    stacks = (tuple(reversed(line.decode(errors="replace").split(";")[:-1])) for line in lines)
    return Counter(stack for stack in stacks if stack[:2] == ("<module>", "main"))


def distance(profile: Counter[Stack], reference: Counter[Stack]) -> float:
    """Total variation in points, less its expected value for two draws of these sizes from one distribution."""
    size, reference_size = profile.total(), reference.total()
    excess = 0.0
    for stack in profile.keys() | reference.keys():
        pooled = (profile[stack] + reference[stack]) / (size + reference_size)
        noise = math.sqrt(2 / math.pi * pooled * (1 - pooled) * (1 / size + 1 / reference_size))
        excess += abs(profile[stack] / size - reference[stack] / reference_size) - noise
    return max(0.0, 50 * excess)


def measure(settings: Settings) -> None:
    table.header("Distance over noise at 1 kHz, in points", "Python", "program", "samplers")
    distances: dict[str, list[float]] = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder, unpinned():
        for python in settings.pythons:
            library = build_reference(python, folder)
            for shape in settings.shapes or SHAPES:
                cells = []
                with launch(python, "shapes.py", shape, library, REFERENCE_SAMPLES, pinned=False) as target:
                    reference = read_reference(target)
                    for sampler in samplers.ours(settings) + (samplers.peers(python) if settings.peers else []):
                        if profile := sampler.profile(target.pid, RATE, math.ceil(settings.seconds)):
                            distances[sampler.name].append(distance(profile, reference))
                            cells.append(f"{sampler.name} {distances[sampler.name][-1]:.1f}")
                table.row(python.label, shape, ", ".join(cells))
    table.header("The same, over all programs", "sampler", "runs", "mean", "worst")
    for name, points in distances.items():
        table.row(name, len(points), f"{mean(points):.1f}", f"{max(points):.1f}")
