"""How often a sample shows a stack that the target never had."""

import re
import sys

import table
from launcher import launch
from programs.shapes import ROUNDS
from readers import Profile
from settings import Settings


def outline(stack: str) -> str:
    """Each caller with its line, then the leaf's name: the form in which the target lists its stacks."""
    return re.sub(r":\d*$", "", re.sub(r" \([^;]*?(:\d+)?\)(?=;|$)", r"\1", stack))


def count_impossible(profile: Profile, possible: list[str], label: str) -> int:
    """Names the most common ones. A sample without a stack counts, since the target is never outside Python code."""
    known = set(possible)
    found = {stack: count for stack, count in profile.stacks.items() if outline(stack) not in known}
    if missing := profile.samples - sum(profile.stacks.values()):
        found["no stack"] = missing
    for stack in sorted(found, key=lambda stack: -found[stack])[:3]:
        print(f"impossible, {found[stack]} times: {outline(stack)} ({label})", file=sys.stderr)
    return sum(found.values())


def cell(profile: Profile, possible: list[str], label: str) -> str:
    dropped = profile.dropped / (profile.samples + profile.dropped)
    rate = count_impossible(profile, possible, label) / profile.samples * 10_000
    return f"{rate:.2f} ({dropped:.0%}, {profile.shortened / profile.samples:.0%})"


def measure(settings: Settings) -> None:
    table.header(
        "Impossible stacks in 10,000 (samples dropped, samples shortened)",
        "shape",
        *(py.label for py in settings.pythons),
    )
    paused = [[0, 0] for _ in settings.pythons]
    for shape in ROUNDS:
        cells = []
        for python, tally in zip(settings.pythons, paused, strict=True):
            with launch(python, "shapes.py", shape) as target:
                cells.append(
                    cell(settings.latchrig.sample(target.pid, settings.seconds), target.greeting, python.label)
                )
                profile = settings.latchrig.sample(target.pid, settings.seconds / 4, "--pause")
                tally[0] += count_impossible(profile, target.greeting, f"{python.label}, paused")
                tally[1] += profile.samples
        table.row(shape, *cells)
    table.row("all, with `--pause`", *(f"{wrong} of {samples:,}" for wrong, samples in paused))
