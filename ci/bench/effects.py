"""Whether sampling skews a known split of time, and how much it slows the target."""

import signal
import subprocess
from statistics import median

import table
from launcher import Python, launch
from settings import Settings

SPLITS = ("clock", "count", "generator")
PAIRS_A_REPEAT = 15


def major_share(settings: Settings, python: Python, kind: str) -> float:
    with launch(python, "split.py", kind) as target:
        stacks = settings.latchrig.sample(target.pid, settings.seconds * settings.repeats, rate="2000").stacks
    major, minor = (sum(n for stack, n in stacks.items() if f";{name}" in stack) for name in ("major", "minor"))
    return major / (major + minor)


def slowdown(settings: Settings, python: Python) -> float:
    """Short runs with the sampler stopped and going alternate, so that the machine's drift cancels."""
    with launch(python, "counter.py") as target:
        command = settings.latchrig.command(target.pid, "--rate", "1000")
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as sampler:
            try:
                assert sampler.stderr
                sampler.stderr.readline()
                ratios = []
                for _ in range(PAIRS_A_REPEAT * settings.repeats):
                    sampled = target.ask()
                    sampler.send_signal(signal.SIGSTOP)
                    ratios.append(sampled / target.ask())
                    sampler.send_signal(signal.SIGCONT)
            finally:
                sampler.kill()
    return float(median(ratios)) - 1


def measure(settings: Settings) -> None:
    table.header("Bias and slowdown", "Python", *(f"70%: {kind}" for kind in SPLITS), "slowdown at 1 kHz")
    for python in settings.pythons:
        shares = [f"{major_share(settings, python, kind):.1%}" for kind in SPLITS]
        table.row(python.label, *shares, f"{slowdown(settings, python):+.1%}")
