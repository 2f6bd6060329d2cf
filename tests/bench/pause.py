"""How long a sample stops the thread that it interrupts: the gaps in a clock-reading loop at the samples' times."""

import bisect
import collections
import json
import statistics
import subprocess
import time
from decimal import Decimal

from measure import QUIET, Bench, running

SECONDS, ROUNDS = 3, 4
SETTLE_SECONDS = 1.5
SLACK_NS = 2000  # between the clocks


def loop(bench):
    """Returns its PID, and the start and the length of each gap."""
    time.sleep(SETTLE_SECONDS)
    child = subprocess.Popen(["taskset", "-c", "0", bench.programs("gaps.c"), str(SECONDS)], stdout=subprocess.PIPE)
    return child.pid, [tuple(map(int, line.split())) for line in child.communicate()[0].splitlines()]


def perf(bench, *options):
    data = bench.folder / "perf.data"
    with running(["perf", "record", "-aN", "-e", "cpu-clock", "-F", 99, "-k", "CLOCK_MONOTONIC", "-o", data, *options,
                  "sleep", SETTLE_SECONDS + SECONDS + 1]) as (recorder,):
        pid, gaps = loop(bench)
        recorder.wait()
    times = subprocess.check_output(["perf", "script", "--ns", "--fields", "time", "--pid", str(pid), "--input", data],
                                    stderr=QUIET["stderr"], text=True)
    return gaps, [int(text.strip(":").replace(".", "")) for text in times.split()]


def cpuprof(bench):
    with bench.daemon() as daemon:
        pid, gaps = loop(bench)
        events = json.loads(daemon.run("dump", "--events", "--pid", pid).stdout, parse_float=Decimal)
    offset_ns = max(time.time_ns() - time.monotonic_ns() for _ in range(100))
    return gaps, [int(event["time"] * 10**9) - offset_ns for event in events]


def pauses_us(gaps, times):
    latest = (gaps[bisect.bisect(gaps, (when + SLACK_NS,)) - 1] for when in times)
    found = [length / 1000 for when, (start, length) in zip(times, latest) if -SLACK_NS < when - start < length]
    assert len(found) > 0.8 * 99 * SECONDS, f"only {len(found)} samples lie in a gap; is CPU 0 busy?"
    return found


def main():
    bench = Bench()
    tools = {
        "perf, with no stack": lambda: perf(bench),
        "perf, DWARF with 8 KiB": lambda: perf(bench, "--call-graph", "dwarf"),
        "perf, DWARF with 64 KiB": lambda: perf(bench, "--call-graph", "dwarf,65528"),
        "cpuprof": lambda: cpuprof(bench),
    }
    pauses = collections.defaultdict(list)
    for _ in range(ROUNDS):
        for name, tool in tools.items():
            pauses[name] += pauses_us(*tool())
    for name, found in pauses.items():
        print(f"{name:24} median {statistics.median(found):5.1f} µs, 90th percentile "
              f"{statistics.quantiles(found, n=10)[-1]:5.1f} µs")


if __name__ == "__main__":
    main()
