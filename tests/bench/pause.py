"""How long a sample stops the thread that it interrupts: the gaps in a clock-reading loop that recur at 99 Hz."""

import collections
import statistics
import subprocess
import time

from measure import Bench, running

PERIOD_NS = 10**9 // 99
PHASE_NS = 30_000
SECONDS, ROUNDS = 3, 4


def recurring_gaps_us(bench):
    """The gaps at the one phase of the sampling period where most begin. The scheduler's tick falls at all phases."""
    output = subprocess.check_output(["taskset", "-c", "0", bench.programs("gaps.c"), str(SECONDS)], text=True)
    gaps = [tuple(map(int, line.split())) for line in output.splitlines()]
    phase, _ = collections.Counter(start % PERIOD_NS // PHASE_NS for start, _ in gaps).most_common(1)[0]
    longest = collections.Counter()  # in each period, as short gaps cluster around the sample's own
    for start, length in gaps:
        if abs(start % PERIOD_NS // PHASE_NS - phase) <= 1:
            longest[start // PERIOD_NS] = max(longest[start // PERIOD_NS], length / 1000)
    found = list(longest.values())
    assert len(found) > 0.7 * 99 * SECONDS, "no gaps recur at the sampling period"
    return found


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
                pauses[name] += recurring_gaps_us(bench)
    for name, found in pauses.items():
        print(f"{name:24} median {statistics.median(found):5.1f} µs, 90th percentile "
              f"{statistics.quantiles(found, n=10)[-1]:5.1f} µs")


if __name__ == "__main__":
    main()
