"""Ordinary interpreter work, for a number of rounds or ("2.5s") of seconds. Prints its elapsed time and its end."""

import collections
import json
import random
import re
import sys
import time


def fibonacci(n: int) -> int:
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


def one_round() -> None:
    rows = [{"id": i, "name": str(i) * 3, "values": [random.random() for _ in range(5)]} for i in range(4000)]
    text = json.dumps(rows)
    json.loads(text)
    re.findall(r"\d+\.\d+", text)
    sorted(rows, key=repr)
    collections.Counter(text)
    fibonacci(23)


start = time.monotonic()
if sys.argv[1].endswith("s"):
    while time.monotonic() < start + float(sys.argv[1][:-1]):
        one_round()
else:
    for _ in range(int(sys.argv[1])):
        one_round()
print(time.monotonic() - start, time.monotonic())
