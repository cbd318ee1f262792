"""A target that spends 70% of its time under `major` and 30% under `minor`: split.py KIND.

`clock`: by the clock, with calls in `major` and none in `minor`, so that giving up on torn reads would show as bias.
`count`: seven parts and three of the same work, a few microseconds a round.
`generator`: the same, with the seven parts in a generator.
"""

import os
import sys
from collections.abc import Iterator
from time import perf_counter


def inner() -> int:
    return 1


def middle() -> int:
    return inner()


def outer() -> int:
    return middle()


def part() -> None:
    for _ in range(10):
        outer()


def major(until: float) -> None:
    while perf_counter() < until:
        part()


def minor(until: float) -> None:
    while perf_counter() < until:
        pass


def major_parts() -> None:
    for _ in range(7):
        part()


def major_items() -> Iterator[None]:
    while True:
        for _ in range(7):
            part()
        yield


def minor_parts() -> None:
    for _ in range(3):
        part()


def main() -> None:
    os.write(1, b"0\n")
    while sys.argv[1] == "clock":
        major(perf_counter() + 0.00091)
        minor(perf_counter() + 0.00039)
    if sys.argv[1] == "generator":
        for _ in major_items():
            minor_parts()
    while True:
        major_parts()
        minor_parts()


if __name__ == "__main__":
    main()
