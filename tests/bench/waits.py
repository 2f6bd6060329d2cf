"""The slowdown of two workloads that do little but block: while nobody looks, under cpuprof, and under bpftrace
collecting the same stacks. bpftrace only walks frame pointers, so its user stacks are mostly a frame or two."""

import contextlib
import math
import re
import signal
import statistics
import subprocess

from measure import QUIET, Bench, cpu_seconds
from harness import wait_until

ROUNDS = 5
MUTEX_ROUNDS = 30

# As bcc's offwaketime: the stacks of each sleeper and of its waker, with the time between.
BPFTRACE = """
tracepoint:sched:sched_waking /@since[args->pid]/ {
    @waker_kernel[args->pid] = kstack; @waker_user[args->pid] = ustack;
}
tracepoint:sched:sched_switch {
    if (comm == "%s") { @since[tid] = nsecs; @kernel[tid] = kstack; @user[tid] = ustack; }
    $next = args->next_pid;
    if (@since[$next]) {
        @ns[@kernel[$next], @user[$next], @waker_kernel[$next], @waker_user[$next]] = sum(nsecs - @since[$next]);
        delete(@since[$next]);
    }
}
interval:ms:100 /!@ready/ { @ready = 1; printf("ready\\n"); }
END { clear(@ns); clear(@since); clear(@kernel); clear(@user); clear(@waker_kernel); clear(@waker_user); }
"""


def seconds_of(argv):
    """As the workload measures it."""
    output = subprocess.run(argv, check=True, stdout=subprocess.PIPE, text=True).stdout
    found = re.search(r"Total time: ([\d.]+)", output)
    return float(found[1]) if found else int(output.split()[-1]) / 1e9


@contextlib.contextmanager
def until_interrupted(argv, **options):
    with subprocess.Popen([*map(str, argv)], **{**QUIET, **options}) as tool:
        try:
            yield tool
        finally:
            tool.send_signal(signal.SIGINT)


@contextlib.contextmanager
def under_cpuprof(daemon, command, comm):
    with until_interrupted([daemon.binaries.client, "--socket", daemon.socket, command, "--comm", comm,
                            "--duration", "1h"]):
        wait_until(lambda: daemon.call("status")["tracing"]["attached"], "the trace to start")
        daemon.call("profile", last_ns=1)  # by its answer, the threads that were asleep have been dealt with
        yield
    wait_until(lambda: not daemon.call("status")["tracing"]["attached"], "the trace to end")


@contextlib.contextmanager
def under_bpftrace(comm):
    """It needs tracefs, which it gets in a mount namespace of its own."""
    script = 'mountpoint -q /sys/kernel/tracing || mount -t tracefs none /sys/kernel/tracing; exec bpftrace -q -e "$0"'
    with until_interrupted(["unshare", "--mount", "sh", "-c", script, BPFTRACE % comm], stdout=subprocess.PIPE) as tool:
        assert tool.stdout.readline() == b"ready\n", "bpftrace did not start"
        yield


def measure(bench, argv, comm, command):
    """The tools take turns, so that a drift in the machine's speed falls on all alike."""
    times, daemon_cores = {"alone": [], "idle": [], "cpuprof": [], "bpftrace": []}, []
    for _ in range(ROUNDS):
        times["alone"].append(seconds_of(argv))
        with bench.daemon("--history", "no") as daemon:
            with under_cpuprof(daemon, command, comm):
                before = cpu_seconds(daemon)
                times["cpuprof"].append(seconds_of(argv))
                daemon_cores.append((cpu_seconds(daemon) - before) / times["cpuprof"][-1])
            times["idle"].append(seconds_of(argv))
        with under_bpftrace(comm):
            times["bpftrace"].append(seconds_of(argv))
    alone, *others = map(statistics.median, times.values())
    spread = (max(times["alone"]) - min(times["alone"])) / alone / 2
    return [f"{alone:.2f} s ±{spread:.0%}", *(f"{time / alone - 1:+.1%}" for time in others),
            f"{statistics.median(daemon_cores):.1%}"]


def measure_mutex(bench):
    """Many short runs, each traced one between two that are not. Returns the slowdown with its 95% interval."""
    argv = [bench.programs("waiter.c"), "hammer", "25000"]
    ratios = []
    with bench.daemon("--history", "no") as daemon:
        before = seconds_of(argv)
        for _ in range(MUTEX_ROUNDS):
            with under_cpuprof(daemon, "locks", "waiter"):
                seconds_of(argv)  # a storm's first thousand waits each get a stack
                traced = seconds_of(argv)
            after = seconds_of(argv)
            ratios.append(math.log(traced / math.sqrt(before * after)))
            before = after
    _, blocked, _, elapsed_ns = subprocess.run(argv, check=True, stdout=subprocess.PIPE).stdout.split()
    return (f"{math.expm1(statistics.mean(ratios)):+.1%} ±{2 * statistics.stdev(ratios) / math.sqrt(len(ratios)):.1%}, "
            f"at {int(blocked) / int(elapsed_ns) * 1e9:,.0f} sleeps a second")


def print_row(label, cells):
    print(f"{label:42}", *(f"{cell:>14}" for cell in cells), flush=True)


def main():
    bench = Bench()
    print("a contended mutex under locks:", measure_mutex(bench), flush=True)
    pipe = ["perf", "bench", "sched", "pipe", "--loop"]
    print_row("", ["alone", "nobody looks", "cpuprof", "bpftrace", "daemon's CPU"])
    print_row("perf bench sched pipe, offcpu", measure(bench, [*pipe, "100000"], "sched-pipe", "offcpu"))
    print_row("the same on one CPU", measure(bench, ["taskset", "-c", "0", *pipe, "300000"], "sched-pipe", "offcpu"))


if __name__ == "__main__":
    main()
