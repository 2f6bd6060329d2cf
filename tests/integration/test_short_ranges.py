"""A spike is found in the window and in history, and a brief process is measured against its own life."""

import math
import re
import time
from collections import Counter
from types import SimpleNamespace

import pytest

from harness import FREQUENCY, Daemon, run_to_end, wait_until

ROUNDING_SECONDS = 0.01  # between this clock and the daemon's


@pytest.fixture(scope="module")
def spike(root, binaries, public, programs):
    """Work on both sides of a whole second, and what the window knew of it before the daemon was restarted."""
    program = programs("spin.c")
    with Daemon(binaries, public, "--frequency", FREQUENCY) as daemon:
        pids = []

        def burst():
            pids.append(run_to_end([program, 0.15]))
            return int(time.time())

        second = burst()
        wait_until(lambda: time.time() > second + 1.1, "the next second")
        burst()
        one = SimpleNamespace(began=time.time(), pid=run_to_end([program, 0.1]), ended=time.time())
        selection = "--pid", ",".join(map(str, pids))
        found = SimpleNamespace(
            daemon=daemon, selection=selection, one=one,
            times=[event["time"] for event in daemon.json("dump", "--events", *selection)],
            fine=daemon.json("report", "--json", "--every", "100ms", *selection)["rows"],
            fine_text=daemon.run("report", "--every", "100ms", *selection).stdout,
            life=daemon.json("report", "--json", "--sort", "pid", "--pid", one.pid),
            short=daemon.run("report", "--since", f"{second + 1}.025", "--until", f"{second + 1}.075").stdout)
        # So that no second has both history and the new daemon's window.
        wait_until(lambda: time.time() > math.ceil(one.ended), "the end of that second")
        daemon.stop()
        daemon.start()
        yield found


def assert_series(rows, times):
    """JSON has microseconds, so a sample that is nearer than that to a row's end may be in either."""
    assert sum(row["samples"] for row in rows) == len(times) > 100
    for row in rows:
        inner, outer = (sum(row["time"] - slack <= at < row["time"] + row["seconds"] + slack for at in times)
                        for slack in (-1e-5, 1e-5))
        assert inner <= row["samples"] <= outer


def test_the_window_has_steps_below_a_second(spike):
    assert_series(spike.fine, spike.times)
    assert {round(row["seconds"], 4) for row in spike.fine[1:-1]} == {0.1}
    assert re.search(r"^\S+ \d\d:\d\d:\d\d\.100 ", spike.fine_text, re.M)


def test_a_short_range_has_its_fractions(spike):
    assert re.search(r"Range: .*:\d\d\.025 to .*:\d\d\.075, 0.050 s sampled", spike.short)


def test_history_has_steps_of_a_second(spike):
    rows = spike.daemon.json("report", "--json", "--every", "1s", "--last", "15m", *spike.selection)["rows"]
    assert_series(rows, spike.times)
    assert max(row["covered_seconds"] for row in rows) <= 1


def test_a_range_in_history_grows_only_to_whole_seconds(spike):
    for second, count in Counter(map(math.floor, spike.times)).items():
        found = spike.daemon.dump("--since", f"{second}.000001", "--until", f"{second}.999", *spike.selection)
        assert second <= found["window"]["start"] < found["window"]["end"] <= second + 1
        assert abs(found["samples"]["total"] - count) <= sum(abs(at - round(at)) < 1e-5 for at in spike.times)


def test_a_report_on_a_process_is_of_its_life(spike):
    window, [row] = spike.life["window"], spike.life["rows"]
    assert spike.one.began - ROUNDING_SECONDS <= window["start"] and window["end"] <= spike.one.ended + ROUNDING_SECONDS
    assert row["cores"] == pytest.approx(row["samples"] / FREQUENCY / window["seconds"], rel=0.01)


def test_a_range_before_all_data_is_printed_as_it_was_asked_for(spike):
    result = spike.daemon.run("report", "--until", "2001-02-03 15:00")
    assert "Range:  2001-02-03 15:00:00 to 2001-02-03 15:00:00" in result.stdout and "is empty" in result.stderr
