"""CPython 3.15's own reader as a command: unwinder.py PID SECONDS. With 0 seconds it reads once."""

import importlib
import sys
from time import perf_counter


def main() -> None:
    pid, seconds = int(sys.argv[1]), float(sys.argv[2])
    unwinder = importlib.import_module("_remote_debugging").RemoteUnwinder(pid, all_threads=True, cache_frames=True)
    read = unwinder.get_stack_trace
    if not seconds:
        print(read())
        return
    samples, start = 0, perf_counter()
    while perf_counter() < start + seconds:
        for _ in range(10):
            try:
                read()
                samples += 1
            except (OSError, RuntimeError, ValueError):
                pass
    print(samples / (perf_counter() - start))


if __name__ == "__main__":
    main()
