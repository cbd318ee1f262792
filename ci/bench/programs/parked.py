"""A target whose threads each hold a stack of distinct functions: parked.py THREADS DEPTH MAPPINGS [busy]."""

from __future__ import annotations

import mmap
import os
import sys
import threading
from collections.abc import Callable
from typing import Any

Leaf = Callable[[], object]


def chain(depth: int) -> Callable[[Leaf], None]:
    """Distinct functions, since recursion would let a reader get by on one code object."""
    source = "def level0(leaf): leaf()\n"
    source += "".join(f"def level{n}(leaf): level{n - 1}(leaf)\n" for n in range(1, depth))
    names: dict[str, Any] = {}
    exec(compile(source, "chain.py", "exec"), names)  # noqa: S102
    outermost: Callable[[Leaf], None] = names[f"level{depth - 1}"]
    return outermost


def step(value: int) -> int:
    return (value * 31 + 7) % 1009


def main() -> None:
    threads, depth, mappings = map(int, sys.argv[1:4])
    sys.setrecursionlimit(depth + 1000)
    # Each shared mapping has its own inode, so the kernel cannot merge them.
    pages = [mmap.mmap(-1, mmap.PAGESIZE) for _ in range(mappings)]
    arrived = threading.Semaphore(0)
    descend = chain(depth - 1)

    def park() -> None:
        arrived.release()
        os.read(0, 1)

    def lead() -> None:
        for _ in range(threads - 1):
            arrived.acquire()
        os.write(1, b"%d\n" % len(pages))
        value = 0
        while "busy" in sys.argv:
            for _ in range(100):
                value = step(value)
        os.read(0, 1)

    for _ in range(threads - 1):
        threading.Thread(target=descend, args=(park,), daemon=True).start()
    descend(lead)


if __name__ == "__main__":
    main()
