"""Fails if modules of the harness import each other in a circle: top-level ones, or the files of one folder."""

from __future__ import annotations

import re
import sys
from pathlib import Path

HARNESS = Path(__file__).parent.parent / "harness"


def imported(source: Path, prefix: str) -> set[str]:
    """The names that directly follow `prefix::` in a file, outside its tests."""
    code = source.read_text().partition("#[cfg(test)]\nmod tests {")[0]
    groups = re.findall(rf"\b{prefix}::(\w+|\{{[^;]*\}})", code)
    return {name for group in groups for name in re.findall(r"(?<![:\w])\w+", group)}


def sources(module: Path) -> list[Path]:
    files = module.rglob("*.rs") if module.is_dir() else [module]
    return [file for file in files if not {"tests", "tests.rs"} & set(file.relative_to(HARNESS).parts)]


def cycle_among(folder: Path) -> list[str]:
    modules = {path.stem: path for path in folder.iterdir() if path.is_dir() or path.suffix == ".rs"}
    absolute = "::".join(["crate", *folder.relative_to(HARNESS).parts])
    graph: dict[str, set[str]] = {}
    for name, module in modules.items():
        names: set[str] = set()
        for source in sources(module):
            names |= imported(source, absolute)
            if source == module and source.name != "mod.rs":
                names |= imported(source, "super")
        graph[name] = (names & set(modules)) - {name}
    # What is left once the modules that import nothing, or that nothing imports, have been taken away in turn.
    while ends := [
        name for name in graph if not graph[name] & set(graph) or not any(name in i for i in graph.values())
    ]:
        graph = {name: imports for name, imports in graph.items() if name not in ends}
    return sorted(graph)


folders = [HARNESS, *(path.parent for path in sources(HARNESS) if path.name == "mod.rs")]
cycles = [f"{folder.name}: {', '.join(cycle)}" for folder in folders if (cycle := cycle_among(folder))]
sys.exit("modules import each other in a circle:\n" + "\n".join(cycles) if cycles else 0)
