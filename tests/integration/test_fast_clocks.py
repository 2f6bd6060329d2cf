"""Clocks whose period is shorter than it takes to copy a deep stack."""

import json
import os
from statistics import median

import pytest

from harness import stat_ticks

pytestmark = pytest.mark.serial

FREQUENCY = 19999
SECONDS = 0.2
DUE = FREQUENCY * SECONDS
RUNS = range(5)  # one pause of the kernel's timers can be half of a run
CPU = min(os.sched_getaffinity(0))
ON_ONE_CPU = ["taskset", "-c", CPU]


def accounted(samples):
    return samples["total"] + samples["lost"]


def typical(count):
    """Time that a hypervisor steals from a running thread is on that thread's clock, and may have no ticks."""
    def run():
        before, n = stat_ticks()[CPU][1], count()
        return min(max(n, DUE), n + (stat_ticks()[CPU][1] - before) / os.sysconf("SC_CLK_TCK") * FREQUENCY)

    return median(run() for _ in RUNS)


@pytest.fixture
def tall(programs):
    return [*ON_ONE_CPU, programs("tall.c"), SECONDS]


@pytest.fixture
def record(binaries, scratch):
    def run(daemon, *args):
        daemon.run("record", "-F", FREQUENCY, "-o", scratch / "profile", *args)
        return json.loads(binaries.run("dump", "--json", "-i", scratch / "profile").stdout)["samples"]

    return run


def test_a_deep_stack_keeps_its_share_of_the_window(start_daemon, tall):
    daemon = start_daemon("--history", "no", "--frequency", FREQUENCY)
    assert typical(lambda: daemon.profile(tall)["samples"]["total"]) == pytest.approx(DUE, rel=0.1)


@pytest.mark.parametrize("event", ["cpu-clock", "task-clock"])
def test_a_deep_stack_keeps_its_share_of_a_recording(start_daemon, record, tall, event):
    daemon = start_daemon("--history", "no")
    assert typical(lambda: record(daemon, "-e", event, *tall)["total"]) == pytest.approx(DUE, rel=0.1)


def test_time_off_the_cpu_is_not_made_up(start_daemon, record, tall, programs, spawn):
    daemon = start_daemon("--history", "no")
    spawn([*ON_ONE_CPU, programs("spin.c"), 100])
    assert typical(lambda: accounted(record(daemon, *tall))) == pytest.approx(DUE, rel=0.15)


def test_ticks_that_cannot_be_made_up_are_lost_and_not_idle(start_daemon, record, programs, spawn):
    """With two such clocks and other timers besides, the kernel stops them all now and then, for up to 0.1 s. No tick
    tells of a stop during which the program ends, so it runs for twenty times as long."""
    daemon, seconds = start_daemon("--history", "no", "--frequency", FREQUENCY), 2
    for microseconds in (200, 310):
        spawn([*ON_ONE_CPU, programs("napper.c"), microseconds])

    recorded = record(daemon, *ON_ONE_CPU, programs("tall.c"), seconds)

    assert accounted(recorded) > 0.9 * FREQUENCY * seconds
    assert accounted(daemon.dump("--process", "tall")["samples"]) > 0.9 * FREQUENCY * seconds
