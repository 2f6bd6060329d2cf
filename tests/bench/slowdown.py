"""What a program that fills every core loses to each tool, in interrupts and to the tool's own threads. How fast work
gets done varies by several percent here, so it is the time off the CPU that is measured: the gaps in a loop that reads
the clock."""

import contextlib
import os
import statistics
import subprocess
import time

from measure import SAMPLY, Bench, running, samply_runs

SECONDS, WARM_UP_SECONDS, ROUNDS = 4, 2, 7


def lost_percent(bench, tool):
    loop = f"taskset -c $cpu {bench.programs('gaps.c')} {SECONDS} >{bench.folder}/gaps-$cpu"
    cpus = os.sched_getaffinity(0)
    shell = subprocess.Popen(["sh", "-c", f"read go; for cpu in {' '.join(map(str, cpus))}; do {loop} & done; wait"],
                             stdin=subprocess.PIPE)
    with tool(shell.pid):
        time.sleep(WARM_UP_SECONDS)
        shell.communicate(b"\n")
    lost_ns = sum(int(line.split()[1]) for cpu in cpus for line in (bench.folder / f"gaps-{cpu}").open())
    return 100 * lost_ns / 1e9 / SECONDS / len(cpus)


def main():
    bench = Bench()
    perf = ["perf", "record", "-aN", "-e", "cpu-clock", "-F", 99, "-o", bench.folder / "perf.data", "--call-graph"]
    tools = {
        "nothing": lambda pid: contextlib.nullcontext(),
        "cpuprof": lambda pid: bench.daemon(),
        "perf, DWARF": lambda pid: running([*perf, "dwarf,65528"]),
        "perf, frame pointers": lambda pid: running([*perf, "fp"]),
        "bpftrace": lambda pid: running(["bpftrace", "-e", "profile:hz:99 { @[comm, ustack, kstack] = count(); }"]),
    }
    if samply_runs():
        tools["samply"] = lambda pid: running([*SAMPLY, "--pid", pid, "--output", bench.folder / "samply"])
    rounds = [{name: lost_percent(bench, tool) for name, tool in tools.items()} for _ in range(ROUNDS)]
    for name in tools:
        low, median, high = statistics.quantiles([found[name] for found in rounds])
        print(f"{name:21} {median:5.2f}% of the time; half of the rounds within {low:.2f} to {high:.2f}%")


if __name__ == "__main__":
    main()
