"""What a busy JVM and a busy Node, each on one core, cost the daemon at 99 Hz once they are warm, beside native code;
and how much of a process that lives for a second has its names. javac is the hard case: the JVM goes on compiling
it for minutes."""

import time

from measure import Bench, busy_samples, cpu_seconds, memory_mib, running

from harness import run_to_end
from runtimes import CHAINS, RUNTIMES, chain, find

WARM_UP_SECONDS = 30
SECONDS = 15

INSPECT = "for (;;) require('util').inspect([require('http'), require('stream')], { depth: 6, showHidden: true })"


def named_percent(dump):
    """Of the samples, those whose stacks are whole and have a name for every frame of a runtime."""
    placeholders = {f"[{program}]" for program in (*RUNTIMES, "javascript")}
    return 100 * sum(stack["count"] for stack in dump["stacks"] if stack["complete"] and not any(
        name in placeholders or name.startswith("[jit]") for name in stack["user_syms"])) / busy_samples(dump)


def measure(bench, argv):
    with bench.daemon("--history", "no") as daemon, running(["taskset", "--cpu-list", 0, *argv]) as (job,):
        time.sleep(WARM_UP_SECONDS)
        before = cpu_seconds(daemon)
        time.sleep(SECONDS)
        percent, mib = 100 * (cpu_seconds(daemon) - before) / SECONDS, memory_mib(daemon)
        assert job.poll() is None, argv
        return percent, mib, daemon.dump("--pid", job.pid, "--last", f"{SECONDS}s")


def main():
    bench = Bench()
    workloads = {
        "native": [bench.programs("spin.c"), 1000],
        "java": [find("java"), CHAINS / "Words.java"],
        "javac": [find("java"), CHAINS / "Compile.java", "-d", bench.folder, *CHAINS.glob("*.java")],
        "node": [find("node"), "-e", INSPECT],
    }
    print(f"{'workload':8} {'samples':>8} {'frames':>7} {'named':>7} {'daemon CPU':>11} {'added memory':>13}")
    native_mib = None
    for name, argv in workloads.items():
        percent, mib, dump = measure(bench, argv)
        native_mib = native_mib or mib
        depth = sum(stack["count"] * len(stack["user_syms"]) for stack in dump["stacks"]) / busy_samples(dump)
        print(f"{name:8} {busy_samples(dump):8} {depth:7.0f} {named_percent(dump):6.1f}% {percent:10.2f}% "
              f"{mib - native_mib:9.1f} MiB", flush=True)
    print(f"{'target':8} {'':24} {1:10.2f}% {20:9.1f} MiB")

    print(f"\n{'brief':8} {'seconds':>8} {'samples':>8} {'named':>7}")
    with bench.daemon("--history", "no") as daemon:
        for program in RUNTIMES:
            argv, start = chain(program, bench.folder), time.monotonic()
            pid, seconds = run_to_end([*argv, 50]), time.monotonic() - start
            dump = daemon.dump("--pid", pid)
            print(f"{program:8} {seconds:8.1f} {busy_samples(dump):8} {named_percent(dump):6.1f}%")


if __name__ == "__main__":
    main()
