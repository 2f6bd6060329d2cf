"""The slowdown of commands under `cpuprof heap` and under heaptrack, start-up included; how far their figures agree;
and what probes cost a running process."""

import json
import re
import statistics
import subprocess
import sys
import time

from measure import QUIET, Bench

ROUNDS = 3
PERL = 'my %h; $h{$_ % 200000} = "x" x (20 + $_ % 300) . $_ for 1 .. 1500000; $h{$_} = [$_] for 1 .. 200000'


def seconds_of(argv):
    start = time.monotonic()
    subprocess.run([*map(str, argv)], check=True, **QUIET)
    return time.monotonic() - start


def compare(bench, cpuprof, label, argv):
    """Returns whether cpuprof adds at most half as much."""
    tools = [[], [*cpuprof, "--"], ["heaptrack", "-o", bench.folder / "heaptrack"]]
    rounds = [[seconds_of([*tool, *argv]) for tool in tools] for _ in range(ROUNDS)]
    alone, ours, theirs = map(statistics.median, zip(*rounds))
    print(f"{label:32} {alone:8.2f} s {ours / alone - 1:+10.0%} {theirs / alone - 1:+10.0%}", flush=True)
    return ours - alone <= (theirs - alone) / 2


def agrees(bench, cpuprof, argv):
    """With the last run of heaptrack, within twice the error that cpuprof states."""
    histogram = bench.folder / "histogram"
    text = subprocess.run(["heaptrack_print", "-H", histogram, next(bench.folder.glob("heaptrack.*"))], check=True,
                          capture_output=True, text=True).stdout
    number, unit = re.search(r"total memory leaked: ([\d.]+)(\w)", text).groups()
    theirs = {"allocated": sum(int(size) * int(n) for size, n in map(str.split, histogram.read_text().splitlines())),
              "live": float(number) * 1000**"BKMG".index(unit)}
    ours = json.loads(subprocess.run([*cpuprof, "--json", "--", *argv], check=True, capture_output=True).stdout)
    for kind, n_bytes in theirs.items():
        print(f"  {kind}: {ours[f'{kind}_bytes'] / 1e6:.1f} ±{ours[f'{kind}_error_bytes'] / 1e6:.1f} MB; "
              f"heaptrack: {n_bytes / 1e6:.1f} MB")
    return all(abs(ours[f"{kind}_bytes"] - theirs[kind]) <= 2 * ours[f"{kind}_error_bytes"] + 2**20 for kind in theirs)


def measure_probes(bench, cpuprof):
    static = bench.programs("heap/churn.c", "-static")
    few, many = (seconds_of([*cpuprof, static, n, 512]) for n in (1000, 101000))
    said = subprocess.run([*cpuprof, static, "1", "1"], check=True, capture_output=True, text=True).stderr
    stated = re.search(r"([0-9.]+) micro", said)[1]
    print(f"probes: {(many - few) * 10:.1f} µs for an allocation with its free; it says {stated}")


def main():
    bench = Bench()
    with bench.daemon("--history", "no") as daemon:
        cpuprof = [bench.binaries.client, "--socket", daemon.socket, "heap"]
        print(f"the first use: {seconds_of([*cpuprof, 'true']):.2f} s; then {seconds_of([*cpuprof, 'true']):.2f} s")
        print(f"{'':32} {'alone':>10} {'cpuprof':>10} {'heaptrack':>10}")
        churn = bench.programs("heap/churn.c")
        passed = [compare(bench, cpuprof, "5 million small blocks", [churn, 5000000, 512]),
                  compare(bench, cpuprof, "1 million blocks of up to 64 KiB", [churn, 1000000, 65536]),
                  compare(bench, cpuprof, "perl, filling a hash", ["perl", "-e", PERL]),
                  agrees(bench, cpuprof, ["perl", "-e", PERL])]
        measure_probes(bench, cpuprof)
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
