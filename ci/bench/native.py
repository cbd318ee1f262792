"""Native stacks: one dump by a new process beside PyStack's, and what the watch for crashes costs a command."""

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
# Each prints nothing and takes about half a second. The last two do little but what the watch must stop for.
COMMANDS = {
    "computes": "sum(range(30_000_000))",
    "makes system calls": "import os\nfor _ in range(2_000_000): os.getppid()",
    "imports, with 8 threads and 4 children": (
        "import asyncio, concurrent.futures as f, decimal, email.parser, subprocess, unittest\n"
        "list(f.ThreadPoolExecutor(8).map(lambda n: sum(range(n)), [3_000_000] * 8))\n"
        "for _ in range(4): subprocess.run(['true'])"
    ),
    "only starts threads": "from threading import Thread\nfor _ in range(5000): t = Thread(); t.start(); t.join()",
    "only starts processes": "import subprocess\nfor _ in range(500): subprocess.run(['true'])",
}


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


def measure_crash_watch(settings: Settings) -> None:
    table.header("Crash watch", "a command that", "unwatched", "watched", "cost")
    for name, code in COMMANDS.items():
        stress = [settings.latchrig.path, "stress", "--launches", "1"]
        command = ["--", settings.pythons[0].path, "-c", code]
        output([*stress, *command])
        turns = [
            (milliseconds([*stress, "--no-crash-watch", *command]), milliseconds([*stress, *command]))
            for _ in range(settings.repeats * LAUNCHES_A_REPEAT)
        ]
        unwatched, watched = (median(times) for times in zip(*turns, strict=True))
        table.row(name, f"{unwatched:.0f} ms", f"{watched:.0f} ms", f"{watched / unwatched - 1:+.1%}")
