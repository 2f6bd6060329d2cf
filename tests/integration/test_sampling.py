"""Every sample that was due is user, kernel or idle time, or is counted as lost."""

import os
import signal
import time
from pathlib import Path

import pytest

from harness import FREQUENCY, PATIENCE_SECONDS, rows, run_to_end, stat_ticks, wait_until
from shares import assert_share
from stacks import system_caller

pytestmark = pytest.mark.alone


def lost(profile):
    return sum(span["lost_throttle"] for span in rows(profile, "spans"))


def assert_all_accounted(dump):
    due = len(dump["cpus"]) * dump["frequency"] * dump["window"]["covered_seconds"]
    assert dump["samples"]["total"] + dump["samples"]["lost"] == pytest.approx(due, rel=0.02)


def test_samples_count_cpu_time(start_daemon, programs):
    spin, frequency, seconds = programs("spin.c"), 4999, 0.6
    daemon = start_daemon("--history", "no", "--frequency", frequency)
    start = time.monotonic()
    pid = run_to_end([spin, seconds])
    elapsed = time.monotonic() - start

    samples, n_cpus = daemon.dump("--pid", pid)["samples"], max(os.cpu_count(), 2)
    share = seconds / (elapsed * n_cpus)  # of the machine's ticks
    assert_share(samples["total"], round(frequency * elapsed * n_cpus), (0.98 * share, 1.02 * share))
    assert_share(samples["kernel"], samples["total"], (0, 0.1))


def test_idle_time_agrees_with_proc_stat(daemon, programs):
    spin = programs("spin.c")
    since, before = time.time_ns(), stat_ticks()
    run_to_end([spin, 0.7])
    time.sleep(3)  # the idle time to be measured
    early, profile, late = stat_ticks(), daemon.call("profile", since_ns=since), stat_ticks()

    cpus, ticks = rows(profile, "cpus"), (profile["end_ns"] - since) / 10**9 * os.sysconf("SC_CLK_TCK")
    assert {cpu["cpu"] for cpu in cpus} == set(late)
    for cpu in cpus:
        least, most = early[cpu["cpu"]][0] - before[cpu["cpu"]][0], sum(late[cpu["cpu"]]) - sum(before[cpu["cpu"]])
        # /proc/stat rounds to its ticks, and may count the interrupts of an idle CPU as idle.
        expected = max(least / ticks - 0.04, 0), min(most / ticks + 0.02, 1)
        assert_share(cpu["idle"], cpu["user"] + cpu["kernel"] + cpu["idle"], expected)


def test_ticks_that_a_tracepoint_takes_are_lost_and_not_idle(start_daemon, spawn, scratch):
    """The kernel runs no sampler while it is in a BPF program on a tracepoint. This CPU is idle only when stolen."""
    daemon, cpu = start_daemon("--history", "no", "--frequency", 1999), min(os.sched_getaffinity(0))
    caller = spawn(["nice", "-n", -20, "taskset", "-c", cpu, "dd", "if=/dev/zero", "of=/dev/null", "bs=1"])
    wait_until(lambda: Path(f"/proc/{caller.pid}/comm").read_text() == "dd\n", "the CPU to be busy")
    events = [{"name": "cpu-clock", "frequency": 1999}, {"name": "raw_syscalls:sys_enter", "frequency": 10}]

    since, before = time.time_ns(), stat_ticks()
    with daemon.connect() as connection:
        connection.call("record", interval_ns=PATIENCE_SECONDS * 10**9, events=events, cpus=[cpu])
        wait_until(lambda: lost(daemon.call("profile", since_ns=since)) > 500, "lost ticks")
        connection.send("unsubscribe", subscription=connection.last_id)
        recording = connection.receive()["update"]
    window = daemon.call("profile", since_ns=since)
    stolen_seconds = (stat_ticks()[cpu][1] - before[cpu][1] + 1) / os.sysconf("SC_CLK_TCK")

    for profile in (recording, window):
        idle = sum(row["idle"] for row in rows(profile, "cpus") if row["cpu"] == cpu)
        assert idle - stolen_seconds * 1999 < lost(profile) / 4 and lost(profile) > 250, rows(profile, "spans")


def test_kernel_time_goes_to_the_user_stack_that_entered_it(daemon):
    dump = daemon.profile(["dd", "if=/dev/urandom", "of=/dev/null", "bs=1M", "count=400", "status=none"])
    reading = [stack for stack in dump["stacks"] if "vfs_read" in stack["kernel_syms"]]

    in_read = sum(stack["count"] for stack in reading if system_caller(stack) == "read" and stack["complete"])
    assert_share(in_read, dump["samples"]["total"], (0.95, 1))


def test_kernel_threads_are_marked_and_complete(daemon):
    def cleanup_sampled():
        run_to_end(["sh", "-c", "for i in $(seq 20); do unshare --net true; done"])
        dump = daemon.dump("--sym", "cleanup_net")
        return dump["stacks"] and dump

    dump = wait_until(cleanup_sampled, "a kernel thread to free our network namespaces")

    assert all(process["kernel_thread"] and process["process"].startswith("kworker") for process in dump["processes"])
    assert all(stack["complete"] and not stack["user_syms"] for stack in dump["stacks"])


def test_the_window_rolls(start_daemon, programs):
    daemon = start_daemon("--history", "no", "--window", "1s", "--frequency", FREQUENCY)
    pid = run_to_end([programs("spin.c"), 0.1])

    wait_until(lambda: daemon.dump("--pid", pid)["samples"]["total"] == 0, "the samples to leave")

    assert daemon.dump()["window"]["seconds"] == pytest.approx(1)


def test_a_full_buffer_sheds_stacks_first_and_then_counts_losses(start_daemon, programs):
    daemon = start_daemon("--history", "no")
    daemon.config.write_text("frequency = 4999")  # the buffer keeps the size that 99 Hz gave it
    daemon.call("reload")
    tall = programs("tall.c")

    with daemon.paused():
        pid = run_to_end([tall, min(0.4 * max(2, os.cpu_count()), 8)])

    dump, ours = daemon.dump(), daemon.dump("--pid", pid)
    assert dump["losses"]["buffer"] > 0
    assert ours["samples"]["incomplete"] > ours["samples"]["total"] / 2
    assert {"lost", "overload"} <= {warning["code"] for warning in ours["warnings"]}
    assert_all_accounted(dump)


def test_killing_the_resolver_loses_at_most_a_second(start_daemon, programs, spawn):
    daemon = start_daemon("--history", "no", "--frequency", 199)
    spin = spawn([programs("spin.c"), 100])

    def named(*selection):
        stacks = daemon.dump("--pid", spin.pid, *selection)["stacks"]
        return sum(stack["count"] for stack in stacks if "spin_outer" in stack["user_syms"])

    before = wait_until(named, "a named sample")
    resolver = daemon.call("status")["resolver"]["pid"]
    os.kill(resolver, signal.SIGKILL)
    wait_until(lambda: named() > before + 100, "new named samples")

    dump, status = daemon.dump(), daemon.call("status")
    assert status["resolver"]["restarts"] == 1 and status["resolver"]["pid"] != resolver
    assert dump["samples"]["lost"] <= 199 * len(dump["cpus"])
    assert_all_accounted(dump)
