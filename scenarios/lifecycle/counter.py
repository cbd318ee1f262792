import time


def count(limit: int) -> int:
    total = 0
    for number in range(limit):
        total += number
        time.sleep(0.01)
    return total


print(count(30))
