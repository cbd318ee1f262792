"""A target that answers each line of input with the seconds that a fixed amount of work took.

Its argument is the number of idle threads beside it.
"""

import os
import sys
import threading
from time import perf_counter


def fibonacci(n: int) -> int:
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


def main() -> None:
    for _ in range(int(sys.argv[1])):
        threading.Thread(target=threading.Event().wait, daemon=True).start()
    os.write(1, b"0\n")
    while os.read(0, 1):
        start = perf_counter()
        fibonacci(27)
        os.write(1, b"%f\n" % (perf_counter() - start))


if __name__ == "__main__":
    main()
