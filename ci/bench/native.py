"""Native stacks: one dump by a new process beside PyStack's."""

import shutil
import subprocess
from statistics import median

import table
from cold import milliseconds
from launcher import launch
from readers import output
from settings import Settings

LAUNCHES_A_REPEAT = 3
THREADS, DEPTH = 8, 10


def measure(settings: Settings) -> None:
    table.header("Native dump", "Python", "latchrig", "pystack", "ratio", "plain dump")
    for python in settings.pythons:
        with launch(python, "parked.py", THREADS, DEPTH, 0) as target:
            pid = str(target.pid)
            commands = {"ours": [settings.latchrig.path, "dump", "--native", pid]}
            commands["plain"] = [settings.latchrig.path, "dump", pid]
            if "Py_BytesMain" not in output(commands["ours"]):
                raise SystemExit(f"the native stack of {python.label} is not whole")
            pystack = ["pystack", "remote", "--native", "--no-color", pid]
            if (
                shutil.which("pystack")
                and b"level0" in subprocess.run(pystack, capture_output=True, check=False).stdout
            ):
                commands["pystack"] = pystack
            turns = [
                {name: milliseconds(command) for name, command in commands.items()}
                for _ in range(settings.repeats * LAUNCHES_A_REPEAT)
            ]
        times = {name: median(turn[name] for turn in turns) for name in commands}
        theirs = times.get("pystack")
        peer = [f"{theirs:.0f} ms", f"{theirs / times['ours']:.1f}x"] if theirs else ["cannot read it", ""]
        table.row(python.label, f"{times['ours']:.1f} ms", *peer, f"{times['plain']:.1f} ms")
