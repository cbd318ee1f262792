"""A target that answers each line of input with the seconds that a fixed amount of work took."""

import os
from time import perf_counter


def fibonacci(n: int) -> int:
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


def main() -> None:
    os.write(1, b"0\n")
    while os.read(0, 1):
        start = perf_counter()
        fibonacci(28)
        os.write(1, b"%f\n" % (perf_counter() - start))


if __name__ == "__main__":
    main()
