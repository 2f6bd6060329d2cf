"""A large host's rate, overload, and ten times the processes, threads, stacks and clients."""

import contextlib
import os
import selectors
import subprocess
import time

from measure import WORKLOADS, Bench, busy_samples, cpu_seconds, memory_mib, running

LARGE_HOST_RATE = 25_000


def watch(daemon, seconds, wait=time.sleep):
    """Returns a line on what the daemon uses meanwhile, and the dump of that time."""
    before = cpu_seconds(daemon)
    wait(seconds)
    percent, mib = 100 * (cpu_seconds(daemon) - before) / seconds, memory_mib(daemon)
    dump = daemon.dump("--last", seconds)
    samples = dump["samples"]
    return (f"{percent:6.2f}% of a core {mib:5.0f} MiB {busy_samples(dump) / dump['window']['covered_seconds']:6.0f} "
            f"samples/s, {samples['lost']} lost ({dump['losses']['throttle']} withheld by the kernel), "
            f"{samples['incomplete']} incomplete"), dump


def large_host(bench):
    n_cpus = os.cpu_count()
    for workload, commands in WORKLOADS.items():
        with running(*commands * (n_cpus // 2)), bench.daemon("--frequency", LARGE_HOST_RATE // n_cpus) as daemon:
            time.sleep(5)
            print(f"{'large host, ' + workload:28}", watch(daemon, 20)[0], flush=True)
    subprocess.run(["ninja", "--quiet", "-C", bench.build, "tests/bench/bench-window"], check=True)
    subprocess.run([bench.build / "tests/bench/bench-window"], check=True)


def overload(bench):
    """Two threads share a CPU. One's samples are 300 times the size of the other's, and far too many to copy."""
    jobs = (["taskset", "-c", 0, bench.programs(source), 100] for source in ("spin.c", "tall.c"))
    with running(*jobs) as (small, large), bench.daemon("--frequency", 15_000) as daemon:
        for pid in (daemon.process.pid, daemon.call("status")["resolver"]["pid"]):
            os.sched_setaffinity(pid, {0})
            os.setpriority(os.PRIO_PROCESS, pid, 10)
        line, dump = watch(daemon, 10)
    counts = {process["pid"]: process["user"] + process["kernel"] for process in dump["processes"]}
    print(f"{'overload':28}", line)
    print(f"{'':28} equal threads got {counts[small.pid]} and {counts[large.pid]} samples", flush=True)


def crowd(bench, label, processes=1, threads=2, depth=4, clients=0):
    with running([bench.programs("crowd.c"), processes, threads, depth]), bench.daemon() as daemon, \
            contextlib.ExitStack() as stack, selectors.DefaultSelector() as selector:
        for _ in range(clients):
            connection = stack.enter_context(daemon.connect())
            connection.send("subscribe", step_ns=10**9, detail=["cpu"])
            selector.register(connection.socket, selectors.EVENT_READ)

        def read(seconds):
            end = time.monotonic() + seconds
            while time.monotonic() < end:
                for key, _ in selector.select(0.1):
                    key.fileobj.recv(1 << 20)

        read(2)
        print(f"{label:28}", watch(daemon, 8, read)[0], flush=True)


def main():
    bench = Bench()
    for n in (300, 3000):
        crowd(bench, f"{n} processes", processes=n, threads=1)
    for n in (1000, 10000):
        crowd(bench, f"{n} threads", threads=n)
    for depth in (7, 11):
        crowd(bench, f"{2**depth} distinct stacks", depth=depth)
    for n in (20, 200):
        crowd(bench, f"{n} viewers", clients=n)
    overload(bench)
    large_host(bench)


if __name__ == "__main__":
    main()
