"""Fails if files of a crate import each other in a circle, or if the modules of one folder do.

A name is followed through re-exports to the file that defines it. Tests are left out.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

REPOSITORY = Path(__file__).parent.parent
CRATES = sorted(path.parent for path in [*REPOSITORY.glob("*/lib.rs"), *REPOSITORY.glob("harness/*/lib.rs")])

COMMENT_OR_LITERAL = re.compile(r'//[^\n]*|\br(#*)".*?"\1|"(?:\\.|[^"\\])*"|\'(?:\\.|[^\'\\])\'', re.DOTALL)
MODULE = re.compile(r"((?:#\[[^\n]*\]\n)*)(?:pub(?:\([^)]*\))? )?mod (\w+);")
USE = re.compile(r"\buse ([^;]+);")
VISIBILITY = re.compile(r"pub\([^)]*\)")
QUALIFIED_NAME = re.compile(r"(?<![:\w])\w+(?:::\w+)+")

Name = list[str]
Graph = dict[Path, set[Path]]


@dataclass
class Module:
    file: Path
    parent: Module | None
    # A module that differs between systems has a file for each.
    children: dict[str, list[Module]] = field(default_factory=dict)
    imports: dict[str, list[Name]] = field(default_factory=dict)
    used: list[Name] = field(default_factory=list)

    def root(self) -> Module:
        return self.parent.root() if self.parent else self

    def walk(self) -> Iterator[Module]:
        yield self
        for variants in self.children.values():
            for child in variants:
                yield from child.walk()

    def defining_files(self, name: Name) -> set[Path]:
        """Where a name that starts in this module is defined. Empty for a module, and for another crate's name."""
        if not name:
            return set()
        first, *rest = name
        if first in ("self", "crate", "super"):
            start = {"self": self, "crate": self.root(), "super": self.parent or self}[first]
            return start.defining_files(rest)
        if first in self.children and (rest or first not in self.imports):
            return {file for child in self.children[first] for file in child.defining_files(rest)}
        if first in self.imports:
            local = [path for path in self.imports[first] if self.is_local(path)]
            return {file for path in local for file in self.defining_files(path + rest)}
        return {self.file}

    def is_local(self, path: Name) -> bool:
        return path[0] in ("self", "crate", "super") or path[0] in self.children


def imported_names(tree: str) -> Iterator[tuple[str, Name]]:
    """Each name that the text of a `use` binds, with its full path."""
    prefixes: list[Name] = [[]]
    for text, delimiter in re.findall(r"([^{},]*)([{},]|$)", tree):
        written, _, alias = text.strip().partition(" as ")
        path = prefixes[-1] + re.findall(r"\w+", written)
        if delimiter == "{":
            prefixes.append(path)
        elif written:
            path = path[:-1] if path[-1] == "self" else path
            yield alias or path[-1], path
        if delimiter == "}":
            prefixes.pop()


def load(file: Path, parent: Module | None = None) -> Module:
    module = Module(file, parent)
    text = file.read_text().partition("#[cfg(test)]\nmod tests {")[0]
    folder = file.parent if file.name in ("lib.rs", "mod.rs") else file.with_suffix("")
    for attributes, name in MODULE.findall(text):
        paths = [file.parent / path for path in re.findall(r'path = "([^"]+)"', attributes)]
        paths = paths or [folder / f"{name}.rs", folder / name / "mod.rs"]
        if name != "tests":
            module.children[name] = [load(path, module) for path in paths if path.exists()]
    text = COMMENT_OR_LITERAL.sub("", text)
    code = VISIBILITY.sub("", MODULE.sub("", USE.sub("", text)))
    for tree in USE.findall(text):
        for name, path in imported_names(tree):
            module.imports.setdefault(name, []).append(path)
            module.used.append([name])
    module.used += [name.split("::") for name in QUALIFIED_NAME.findall(code)]
    return module


def file_graph(crate: Path) -> Graph:
    modules = load(crate / "lib.rs").walk()
    return {module.file: {file for name in module.used for file in module.defining_files(name)} for module in modules}


def folder_graph(files: Graph) -> Graph:
    """An edge between two files becomes one between the entries of the innermost folder that holds both."""
    graph: Graph = {}
    for source, targets in files.items():
        for target in targets - {source}:
            source_entry = next(path for path in [source, *source.parents] if path.parent in target.parents)
            target_entry = next(path for path in [target, *target.parents] if path.parent == source_entry.parent)
            graph.setdefault(source_entry, set()).add(target_entry)
    return graph


def circles(graph: Graph) -> set[frozenset[Path]]:
    """The largest sets in which each member leads to every other."""
    reachable: Graph = {}
    for start in graph:
        reached = reachable[start] = set()
        pending = {start}
        while pending:
            reached |= pending
            pending = {target for source in pending for target in graph.get(source, ())} - reached
    groups = {frozenset(node for node in reachable[start] if start in reachable.get(node, ())) for start in graph}
    return {group for group in groups if len(group) > 1}


def main() -> None:
    graphs = [file_graph(crate) for crate in CRATES]
    found = {circle for files in graphs for graph in (files, folder_graph(files)) for circle in circles(graph)}
    lines = sorted(", ".join(sorted(str(path.relative_to(REPOSITORY)) for path in circle)) for circle in found)
    sys.exit("these import each other in a circle:\n" + "\n".join(lines) if lines else 0)


if __name__ == "__main__":
    main()
