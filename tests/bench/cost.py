"""What a named, whole-machine profile at 99 Hz costs the profiler: from a cold start beside its peers, then warm."""

import shutil
import time

from measure import (MIXED, SAMPLY, WORKLOADS, Bench, busy_samples, cpu_seconds, memory_mib, run_for_cost, running,
                     samply_runs)


def perf(bench, commands, seconds, call_graph):
    data = bench.folder / "perf.data"
    with running(*commands):
        record = run_for_cost(["perf", "record", "--all-cpus", "--no-buildid-cache", "--event", "cpu-clock",
                               "--freq", 99, "--call-graph", call_graph, "--output", data, "sleep", seconds])
        script = run_for_cost(["perf", "script", "--no-inline", "--input", data])
    data.unlink()
    return record[0] + script[0], max(record[1], script[1]), ""


def bpftrace(bench, commands, seconds):
    program = f"profile:hz:99 {{ @[comm, ustack, kstack] = count(); }} interval:s:{seconds} {{ exit(); }}"
    with running(*commands):
        return *run_for_cost(["bpftrace", "-e", program]), ""


def samply(bench, commands, seconds):
    """It cannot profile a whole machine, so it follows a shell that then starts the work."""
    with running("sleep 1; " + "".join(f"({command}) & " for command in commands) + "wait") as (shell,):
        return *run_for_cost(["timeout", "--preserve-status", "--foreground", "--signal=INT", seconds + 1, *SAMPLY,
                              "--unstable-presymbolicate", "--pid", shell.pid, "--output", bench.folder / "samply"]), ""


def cpuprof(bench, commands, seconds):
    with running(*commands), bench.daemon() as daemon:
        time.sleep(seconds)
        client_seconds, _ = run_for_cost([bench.binaries.client, "--socket", daemon.socket, "dump", "--json"])
        cold_seconds, peak_mib = cpu_seconds(daemon), memory_mib(daemon)
        samples = daemon.dump()["samples"]

        before = cpu_seconds(daemon)
        time.sleep(seconds)
        warm_seconds = cpu_seconds(daemon) - before
        warm_us = 1e6 * warm_seconds / busy_samples(daemon.dump("--last", seconds))
    return (cold_seconds + client_seconds, peak_mib,
            f"{samples['lost']} lost, {samples['incomplete']} of {samples['user'] + samples['kernel']} incomplete; "
            f"then {warm_us:.1f} µs a sample")


def idle_percent(bench):
    with bench.daemon() as daemon:
        for _ in range(30):  # so that it has read the C library's tables, which it does once
            daemon.dump()
        time.sleep(10)
        before = cpu_seconds(daemon)
        time.sleep(30)
        return 100 * (cpu_seconds(daemon) - before) / 30


def main():
    bench = Bench()
    tools = [  # each with the program that it needs
        ("perf, DWARF", "perf", lambda *run: perf(*run, "dwarf,65528")),
        ("perf, frame pointers", "perf", lambda *run: perf(*run, "fp")),
        ("bpftrace", "bpftrace", bpftrace),
        *([("samply", SAMPLY[0], samply)] if samply_runs() else []),
        ("cpuprof", bench.binaries.client, cpuprof),
    ]
    for workload, commands in {**WORKLOADS, "mixed": MIXED}.items():
        for name, program, tool in tools:
            if shutil.which(program):
                seconds, mib, remark = tool(bench, commands, 45 if workload == "mixed" else 30)
                print(f"{workload:7} {name:21} {seconds:5.2f} s {mib:5.0f} MiB   {remark}", flush=True)
    print(f"{'idle':7} {'cpuprof':21} {idle_percent(bench):5.3f}% of a core")


if __name__ == "__main__":
    main()
