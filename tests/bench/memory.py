"""What memory-stacks costs: the programs that it follows, and the daemon. It fails if both add 1% to a build."""

import re
import shlex
import statistics
import subprocess
import sys
import time

from measure import QUIET, Bench, cpu_seconds, memory_mib, running

ROUNDS = 3
WARM_UP_SECONDS, SECONDS = 11, 20  # whole slices of history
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


def daemon_costs(bench, argv):
    """Side by side, as they differ by less than two runs do: the shares of a core, and the MiB."""
    with running(f"while :; do {shlex.join(map(str, argv))}; done"), bench.daemon("--memory-stacks", "no") as off, \
            bench.daemon("--memory-stacks", "yes") as on:
        time.sleep(WARM_UP_SECONDS)
        before = {daemon: cpu_seconds(daemon) for daemon in (off, on)}
        time.sleep(SECONDS)
        return zip(*(((cpu_seconds(daemon) - seconds) / SECONDS, memory_mib(daemon))
                     for daemon, seconds in before.items()))


def measure(bench, label, argv):
    """Returns what stacks add to the command's time, where no core is free."""
    results = {"no": [], "yes": []}
    for setting in ("no", "yes", "yes", "no"):
        with bench.daemon("--memory-stacks", setting):
            for n in range(-ROUNDS, ROUNDS):  # the first half warms it up
                start = time.monotonic()
                subprocess.run(argv, check=True, **QUIET)
                if n >= 0:
                    results[setting].append(time.monotonic() - start)
            if setting == "yes":
                probes = share_in_probes(bench, argv)

    off, on = results.values()
    error = 2 * ((statistics.variance(on) + statistics.variance(off)) / len(on)) ** 0.5 / statistics.mean(off)
    (off_share, on_share), (off_mib, on_mib) = daemon_costs(bench, argv)
    print(f"{label:12} {sum(on) / sum(off) - 1:+7.1%} ±{error:.1%} {probes:10.2%} "
          f"{off_share:10.2%} {on_share:6.2%} {off_mib:8.0f} {on_mib:4.0f} MiB", flush=True)
    return probes + on_share - off_share


def main():
    bench = Bench()
    print(f"{'':12} {'by the clock':>13} {'in probes':>10} {'daemon: off':>10} {'on':>5} {'off':>8} {'on':>4}")
    added = measure(bench, "build", ["sh", "-c", BUILD])
    measure(bench, "page faults", [bench.programs("memory/pages.c"), "churn 1024"])
    sys.exit(added >= 0.01)


if __name__ == "__main__":
    main()
