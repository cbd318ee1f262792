"""crowded.py KIND COUNT: has many threads, tasks or objects, and reports for how long its heartbeat was held up.

Each line on standard input is answered with the longest gap and the sum of gaps since the last one, in milliseconds.
"""

import asyncio
import contextlib
import gc
import importlib
import json
import os
import select
import sys
import threading
import time

DEPTH = 30
BEAT = 0.001
# A shorter gap is the ordinary delay of waking up.
SHORTEST_GAP = 0.005


def descend(depth: int, arrived: threading.Semaphore) -> object:
    variables = ("x" * 50, {"a": [1, 2, 3]})
    if depth:
        descend(depth - 1, arrived)
    arrived.release()
    threading.Event().wait()
    return variables


def start_threads(count: int) -> None:
    arrived = threading.Semaphore(0)
    for _ in range(count):
        threading.Thread(target=descend, args=(DEPTH, arrived), daemon=True).start()
        arrived.acquire()


async def serve(never: asyncio.Event) -> None:
    await never.wait()


async def run_tasks(count: int, started: threading.Event) -> None:
    never = asyncio.Event()
    tasks = [asyncio.create_task(serve(never)) for _ in range(count)]
    await asyncio.sleep(0)
    started.set()
    await tasks[0]


def start_tasks(count: int) -> None:
    started = threading.Event()
    threading.Thread(target=asyncio.run, args=(run_tasks(count, started),), daemon=True).start()
    started.wait()


def suspended_greenlet() -> object:
    greenlet = importlib.import_module("greenlet")
    child = greenlet.greenlet(lambda: greenlet.getcurrent().parent.switch())
    child.switch()
    return child


def beat_until_asked() -> list[float]:
    gaps = [0.0]
    last = time.monotonic()
    while True:
        is_asked = select.select([0], [], [], BEAT)[0]
        now = time.monotonic()
        if now - last > SHORTEST_GAP:
            gaps.append((now - last) * 1000)
        last = now
        if is_asked:
            return [max(gaps), sum(gaps)]


def main(kind: str, count: int) -> None:
    gc.disable()
    kept: list[object] = []
    if kind == "threads":
        start_threads(count)
    elif kind == "tasks":
        start_tasks(count)
    else:
        kept.extend([] for _ in range(count))
    if kind == "greenlets":
        kept.append(suspended_greenlet())
    with contextlib.suppress(PermissionError):
        os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(1))
    print(json.dumps("ready"), flush=True)
    while True:
        gaps = beat_until_asked()
        if not os.read(0, 1):
            return
        print(json.dumps(gaps), flush=True)


main(sys.argv[1], int(sys.argv[2]))
