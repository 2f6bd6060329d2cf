"""Holds 384 MiB from the first line of its input to the last, and answers each line."""

import sys


def fill_cache():
    return [b"x" * (4000 + i % 2) for i in range(96 << 10)]


cache = None
for _ in sys.stdin:
    cache = cache or fill_cache()
    print(flush=True)
