"""What memory-stacks costs: the programs that it follows, and the daemon. It fails if both add 1% to a build."""

import re
import statistics
import subprocess
import sys
import time

from measure import QUIET, Bench, cpu_seconds, memory_mib

ROUNDS = 3
BUILD = ("echo 'std::map<std::string, std::vector<int>> m; int f() { return m[\"x\"].size(); }' | "
         "c++ -O2 -include map -include string -include vector -x c++ -c -o /dev/null - && "
         "for i in 1 2 3 4 5 6 7 8; do "
         "echo 'int main() { puts(\"x\"); }' | cc -O2 -include stdio.h -x c -o /dev/null -; done")
PROBES = re.compile(r"(traceiter|bpf_trace)_mm_page_|bpf_prog_\w+_on_page_")


def share_in_probes(bench, argv):
    """By perf's samples, which tell a fraction of a percent where a clock cannot."""
    data = bench.folder / "perf.data"
    subprocess.run(["perf", "record", "--no-buildid-cache", "--event", "cpu-clock", "--freq", "4999", "-g",
                    "--kernel-callchains", "--output", data, *argv], check=True, **QUIET)
    samples = subprocess.run(["perf", "script", "--fields", "ip,sym", "--input", data], check=True, capture_output=True,
                             text=True).stdout.strip().split("\n\n")
    return sum(bool(PROBES.search(sample)) for sample in samples) / len(samples)


def measure(bench, label, argv):
    """Two daemons would both follow every page, so they take turns. Returns what stacks add to the command's time."""
    results = {"no": [], "yes": []}
    for setting in ("no", "yes", "yes", "no"):
        with bench.daemon("--memory-stacks", setting) as daemon:
            for n in range(-ROUNDS, ROUNDS):  # the first half warms it up
                start, before = time.monotonic(), cpu_seconds(daemon)
                subprocess.run(argv, check=True, **QUIET)
                seconds = time.monotonic() - start
                if n >= 0:
                    results[setting].append((seconds, cpu_seconds(daemon) - before, memory_mib(daemon)))
            if setting == "yes":
                probes = share_in_probes(bench, argv)

    (off, off_daemon, off_mib), (on, on_daemon, on_mib) = (zip(*rounds) for rounds in results.values())
    error = 2 * ((statistics.variance(on) + statistics.variance(off)) / len(on)) ** 0.5 / statistics.mean(off)
    off_share, on_share = sum(off_daemon) / sum(off), sum(on_daemon) / sum(on)
    print(f"{label:12} {sum(on) / sum(off) - 1:+7.1%} ±{error:.1%} {probes:10.2%} "
          f"{off_share:10.2%} {on_share:6.2%} {max(off_mib):8.0f} {max(on_mib):4.0f} MiB", flush=True)
    return probes + on_share - off_share


def main():
    bench = Bench()
    print(f"{'':12} {'by the clock':>13} {'in probes':>10} {'daemon: off':>10} {'on':>5} {'off':>8} {'on':>4}")
    added = measure(bench, "build", ["sh", "-c", BUILD])
    measure(bench, "page faults", [bench.programs("memory/pages.c"), "churn 1024"])
    sys.exit(added >= 0.01)


if __name__ == "__main__":
    main()
