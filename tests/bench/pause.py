"""How long a sample stops the thread that it interrupts: the gaps in a clock-reading loop that recur near 99 Hz."""

import bisect
import collections
import statistics
import subprocess
import time

from measure import Bench, running

PERIOD_NS = 10**9 // 99
JITTER_NS = 30_000
SECONDS, ROUNDS = 3, 4


def sampler_gaps_us(bench):
    """The gaps that are in an evenly spaced row. cpuprof's timer runs up to a seventh faster than it samples, and its
    step changes. The scheduler's tick has steps of whole milliseconds."""
    output = subprocess.check_output(["taskset", "-c", "0", bench.programs("gaps.c"), str(SECONDS)], text=True)
    starts, lengths = zip(*(map(int, line.split()) for line in output.splitlines()))

    def between(first, last):
        return range(bisect.bisect(starts, first), bisect.bisect(starts, last))

    def near(start):
        return between(start - JITTER_NS, start + JITTER_NS)

    found = {}  # the step, by the longest gap of a cluster
    for start in starts:
        for following in between(start + PERIOD_NS * 7 // 8, start + PERIOD_NS + JITTER_NS):
            step = starts[following] - start
            if (step + JITTER_NS) % 10**6 > 2 * JITTER_NS and all(near(start + n * step) for n in (-2, -1, 2)):
                found[max(near(start), key=lengths.__getitem__)] = step
    n_samples = sum(found.values()) // PERIOD_NS  # the surplus ticks are dropped at once, so they are the shortest
    assert 0.5 < n_samples / (99 * SECONDS) < 1.1, f"{n_samples} gaps recur; is CPU 0 busy, or another profiler on?"
    return sorted(lengths[gap] / 1000 for gap in found)[-n_samples:]


def main():
    bench = Bench()
    perf = ["perf", "record", "-aN", "-e", "cpu-clock", "-c", PERIOD_NS, "-o", bench.folder / "perf.data"]
    tools = {
        "an empty BPF program": lambda: running(["bpftrace", "-e", "profile:hz:99 { }"]),
        "perf, DWARF with 8 KiB": lambda: running([*perf, "--call-graph", "dwarf"]),
        "perf, DWARF with 64 KiB": lambda: running([*perf, "--call-graph", "dwarf,65528"]),
        "cpuprof": bench.daemon,
    }
    pauses = collections.defaultdict(list)
    for _ in range(ROUNDS):
        for name, tool in tools.items():
            with tool():
                time.sleep(1.5)
                pauses[name] += sampler_gaps_us(bench)
    for name, found in pauses.items():
        print(f"{name:24} median {statistics.median(found):5.1f} µs, 90th percentile "
              f"{statistics.quantiles(found, n=10)[-1]:5.1f} µs")


if __name__ == "__main__":
    main()
