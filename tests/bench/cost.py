"""What a named, whole-machine profile at 99 Hz costs the profiler: from a cold start beside its peers, then warm."""

import shutil
import time

from measure import WORKLOADS, Bench, busy_samples, cpu_seconds, memory_mib, run_for_cost, running

SECONDS = 30


def perf(bench, call_graph):
    data = bench.folder / "perf.data"
    record = run_for_cost(["perf", "record", "--all-cpus", "--no-buildid-cache", "--event", "cpu-clock", "--freq", 99,
                           "--call-graph", call_graph, "--output", data, "sleep", SECONDS])
    script = run_for_cost(["perf", "script", "--no-inline", "--input", data])
    data.unlink()
    return record[0] + script[0], max(record[1], script[1]), ""


def bpftrace(bench):
    program = f"profile:hz:99 {{ @[comm, ustack, kstack] = count(); }} interval:s:{SECONDS} {{ exit(); }}"
    return *run_for_cost(["bpftrace", "-e", program]), ""


def cpuprof(bench):
    with bench.daemon() as daemon:
        time.sleep(SECONDS)
        client_seconds, _ = run_for_cost([bench.binaries.client, "--socket", daemon.socket, "dump", "--json"])
        cold_seconds, peak_mib = cpu_seconds(daemon), memory_mib(daemon)
        samples = daemon.dump()["samples"]

        before = cpu_seconds(daemon)
        time.sleep(SECONDS)
        warm_seconds = cpu_seconds(daemon) - before
        warm_us = 1e6 * warm_seconds / busy_samples(daemon.dump("--last", SECONDS))
    return (cold_seconds + client_seconds, peak_mib,
            f"{samples['lost']} lost, {samples['incomplete']} of {samples['user'] + samples['kernel']} incomplete; "
            f"then {warm_us:.1f} µs a sample")


def idle_percent(bench):
    with bench.daemon() as daemon:
        for _ in range(30):  # so that it has read the C library's tables, which it does once
            daemon.dump()
        time.sleep(SECONDS / 3)
        before = cpu_seconds(daemon)
        time.sleep(SECONDS)
        return 100 * (cpu_seconds(daemon) - before) / SECONDS


def main():
    bench = Bench()
    tools = {
        "perf, DWARF": lambda: perf(bench, "dwarf,65528"),
        "perf, frame pointers": lambda: perf(bench, "fp"),
        "bpftrace": lambda: bpftrace(bench),
        "cpuprof": lambda: cpuprof(bench),
    }
    for workload, commands in WORKLOADS.items():
        for name, tool in tools.items():
            if name == "cpuprof" or shutil.which(name.partition(",")[0]):
                with running(*commands):
                    seconds, mib, remark = tool()
                print(f"{workload:7} {name:21} {seconds:5.2f} s {mib:5.0f} MiB   {remark}", flush=True)
    print(f"{'idle':7} {'cpuprof':21} {idle_percent(bench):5.3f}% of a core")


if __name__ == "__main__":
    main()
