"""History in the real daemon. A clean stop writes a slice at once, which spares most tests the wait for one."""

import os
import shutil
import signal
import struct
import subprocess
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import msgpack
import pytest

from harness import ALICE, BOB, FREQUENCY, ROOT, Daemon, as_user, rows, run_to_end, wait_until
from synthetic import SECOND, START, Synthetic, compress

FOREVER = "history-age = 3650d\n"


def history(daemon):
    return daemon.call("status")["history"]


def slices(daemon):
    return sorted((daemon.state / "history").glob("*.slice"))


def restart(daemon):
    daemon.stop()
    daemon.start()


def codes(found):
    return [warning["code"] for warning in found["warnings"]]


def stacks(found):
    counts = Counter()
    for row in found["stacks"]:
        counts[row["pid"], row["comm"], *row["kernel_syms"], *row["user_syms"]] += row["count"]
    return counts


def spin(daemon, programs, uid=None):
    """Runs a workload. Returns its PID, and its stacks as the window has them for its user."""
    pid = run_to_end([programs("spin.c"), 0.3, "marked-argument-here"], **as_user(uid))
    found = stacks(daemon.dump("--pid", pid, uid=uid))
    assert sum(found.values()) > 5
    return pid, found


def recalled(daemon, pid, **options):
    return stacks(daemon.dump("--pid", pid, "--last", "1h", **options))


def saved_until(daemon, moment):
    wait_until(lambda: history(daemon)["end_ns"] >= moment * SECOND, "a slice to be written")


def write_slice(daemon, number, start, counts, version=1, level="10s", seconds=10):
    """One slice, written from docs/history.md alone."""
    profile = Synthetic([start - START], detail=())
    profile.header["end_ns"] += (seconds - 1) * SECOND
    profile.entries["spans"][0].update(end_ns=profile.header["end_ns"], covered_ns=seconds * SECOND)
    for name, count in counts.items():
        profile.add(count, ["main", name], second=start - START, process=name, cpu=2**32 - 1)
    for sample in profile.entries["samples"]:
        sample["time_ns"] = start * SECOND

    full = compress(msgpack.packb(profile.message()))
    path = daemon.state / "history" / (
        f"{level}-{number:010}-{number:010}-{start * SECOND}-{(start + seconds) * SECOND}.slice")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"CPUPHIST" + struct.pack("<3I", version, 0, len(full)) + full)


@pytest.fixture
def unstarted(root, binaries, public):
    daemon = Daemon(binaries, public)
    yield daemon
    daemon.stop()


def on_own_disk(binaries, public, script):
    """A daemon whose state directory is a small file system that only it has mounted."""
    daemon = Daemon(binaries, public, "--window", "10m")
    daemon.state.mkdir()
    daemon.argv[:0] = ["unshare", "--mount", "sh", "-ec", f'mount -t tmpfs -o size=2m state "$0"; {script}; exec "$@"',
                       daemon.state]
    return daemon


@pytest.fixture(scope="module", autouse=True)
def slow(root, binaries, public, programs):
    """The daemons whose tests wait for the clock start together, and those tests come last."""
    with ExitStack() as stack:
        daemons = SimpleNamespace(
            killed=stack.enter_context(Daemon(binaries, public)),
            brief=stack.enter_context(Daemon(binaries, public, "--window", "2s")),
            full=stack.enter_context(on_own_disk(binaries, public, 'fallocate -l 2m "$0/filler"')))
        daemons.killed_work, daemons.full_work = spin(daemons.killed, programs), spin(daemons.full, programs)
        daemons.worked = time.time()
        yield daemons


def test_a_clean_stop_loses_nothing_and_downtime_is_a_gap(start_daemon, programs):
    daemon = start_daemon()
    pid, expected = spin(daemon, programs)
    daemon.stop()
    time.sleep(1)  # the downtime, which can only be longer
    daemon.start()
    assert recalled(daemon, pid) == expected
    assert daemon.dump("--pid", pid)["stacks"] == []

    found = daemon.dump("--last", "1h")
    window, status = found["window"], daemon.call("status")
    downtime = (status["window"]["start_ns"] - status["history"]["end_ns"]) / SECOND
    assert window["seconds"] - window["covered_seconds"] >= max(downtime - 0.01, 1)
    assert found["samples"]["idle"] <= (window["covered_seconds"] * 99 + 5) * len(status["cpus"])
    assert window["resolution_seconds"] == 1 and found["system"]["load"] is not None
    assert any("not sampled" in warning["message"] for warning in found["warnings"] if warning["code"] == "gap")
    daemon.run("report", "--since", f"@{window['start'] + 0.01:.3f}", "--strict", status=1)

    gap = [f"@{status['history']['end_ns'] / SECOND + offset:.3f}" for offset in (0.1, 0.2)]
    assert daemon.dump("--since", gap[0], "--until", gap[1])["host"] == status["host"]

    assert status["history"]["start_ns"] / SECOND == pytest.approx(window["start"], abs=0.001)
    assert history(daemon)["size_bytes"] >= slices(daemon)[0].stat().st_size
    assert " KiB" in daemon.run("status").stdout.split("History")[1]

    for needs, words in ((["--events"], "single samples"), (["--tid", pid], "thread IDs"),
                         (["--cpu", 0], "CPU of each"), (["--lines"], "source lines")):
        result = daemon.run("dump", "--last", "1h", *needs, status=1)
        assert words in result.stderr and result.stdout == ""
    for works in (["dump", "--pprof"], ["dump", "--cpuprof"], ["dump", "--html"], ["report"], ["top", "--once"]):
        assert daemon.run(*works, "--since", "1 hour ago", "--pid", pid, text=False).stdout

    with daemon.connect() as connection:
        first = connection.call("subscribe", last_ns=3600 * SECOND, pid=pid, interval_ns=SECOND // 10)
        assert sum(row["count"] for row in rows(first, "samples")) == sum(expected.values())
        assert connection.receive()["update"]["start_ns"] == first["end_ns"]


def test_who_sees_what_holds_for_the_past(start_daemon, programs):
    daemon = start_daemon()
    pid, expected = spin(daemon, programs, ALICE)
    restart(daemon)
    assert recalled(daemon, pid, uid=ALICE) == expected

    # Before Bob runs a client, whose own samples may be in a spinlock.
    with daemon.connect(BOB) as connection:
        found = connection.call("profile", last_ns=3600 * SECOND)
        assert sum(row["hidden"] for row in rows(found, "cpus")) >= sum(expected.values())
        probe = connection.call("profile", last_ns=3600 * SECOND, sym="spin_inner")
        assert sum(row["hidden"] + row["user"] for row in rows(probe, "cpus")) == 0
        assert b"marked" not in connection.received and b"spin" not in connection.received
    assert recalled(daemon, pid, uid=BOB) == {}
    for path in (daemon.state / "history", *slices(daemon)):
        assert path.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("setting", ["no", "yes"])
def test_command_lines_are_written_only_if_configured(start_daemon, programs, spawn, setting):
    child = spawn([programs("spin.c"), 600, "name", "--password=hunter2"])
    daemon = start_daemon(config="history-cmdlines = yes" if setting == "yes" else "")
    wait_until(lambda: "hunter2" in str(daemon.dump("--pid", child.pid)["processes"]), "the command line")
    child.kill()
    child.wait()
    restart(daemon)
    (process,) = daemon.dump("--pid", child.pid, "--last", "1h")["processes"]
    assert process["process"] == "spin" and ("hunter2" in process["cmdline"]) == (setting == "yes")


@pytest.mark.parametrize("damage", [lambda data: data[:len(data) // 2], lambda data: bytes(len(data)),
                                    lambda data: data[:-9] + bytes([data[-9] ^ 0x55]) + data[-8:]])
def test_a_damaged_slice_is_skipped_and_reported(start_daemon, programs, damage):
    daemon = start_daemon()
    daemon.stop()
    victim = slices(daemon)[0]
    victim.write_bytes(damage(victim.read_bytes()))
    (victim.parent / "unfinished").write_bytes(b"CPUP")
    daemon.start()
    pid, expected = spin(daemon, programs)
    restart(daemon)

    found = daemon.dump("--pid", pid, "--last", "1h")
    assert stacks(found) == expected and "history-damaged" in codes(found)
    assert history(daemon)["damaged"] == 1 and "damaged" in daemon.run("status").stdout
    assert victim.name in daemon.log.read_text()


def test_finding_the_spike(unstarted):
    daemon, start = unstarted, (int(time.time()) // 600 - 3) * 600
    for i in range(30):
        if i // 6 != 1:
            write_slice(daemon, i + 1, start + 10 * i, {"serve": 100, "backup": 800 * (i // 6 == 3)})
    write_slice(daemon, 31, start + 300, {"future": 1}, version=3)
    daemon.start()
    assert "another release" in daemon.log.read_text()

    selection = "--since", f"@{start}", "--until", f"@{start + 300}"
    series = daemon.json("report", "--json", "--every", "1m", *selection)["rows"]
    assert [(row["time"] - start, row["covered_seconds"], row["cores"]) for row in series] == [
        (0, 60, 0.1), (60, 0, None), (120, 60, 0.1), (180, 60, 0.9), (240, 60, 0.1)]

    found = daemon.json("diff", "--json", f"@{start}..@{start + 180}", f"@{start + 183}..@{start + 236}")
    assert [(row["symbol"], row["delta"]) for row in found["symbols"] if row["significant"]] == [("backup", 0.8)]
    assert (found["after"]["window"]["start"], found["after"]["window"]["end"]) == (start + 180, start + 240)

    held = time.strftime("holds %Y-%m-%d %H:%M:%S", time.localtime(start))
    assert held in daemon.run("report", "--since", "-1m", "--until", "-2m", status=2).stderr
    assert held in daemon.run("report", "--since", "-3d", "--until", "-2d").stderr


def test_queries_wait_their_turn_and_callers_may_leave(unstarted):
    daemon, start = unstarted, int(time.time()) // 10 * 10 - 3000
    for i in range(200):
        write_slice(daemon, i + 1, start + 10 * i, {"serve": 3})
    daemon.start()

    with ExitStack() as stack:
        connections = [stack.enter_context(daemon.connect(uid)) for uid in (None, ALICE) * 15]
        for connection in connections:
            connection.send("profile", since_ns=start * SECOND, until_ns=(start + 2000) * SECOND)
        for connection in connections[:10]:
            connection.socket.close()
        for connection in connections[10:]:
            totals = rows(connection.receive()["result"], "cpus")
            assert sum(row["user"] + row["hidden"] for row in totals) == 600


def test_starting_with_a_clock_far_ahead_expires_nothing_at_once(unstarted):
    daemon, then = unstarted, int(time.time()) // 10 * 10 - 400 * 86400
    write_slice(daemon, 1, then, {"serve": 1})
    (old,) = slices(daemon)
    daemon.start()
    daemon.stop()
    assert old in slices(daemon)

    daemon.start()  # the last run has left a slice of today
    wait_until(lambda: old not in slices(daemon), "history to expire")


def test_limits_and_turning_it_off(unstarted):
    daemon, now = unstarted, int(time.time()) // 10 * 10
    for i, age in enumerate([8 * 86400, *range(4000, 3500, -10)]):
        write_slice(daemon, i + 1, now - age, {"serve": 1})
    daemon.start()
    assert wait_until(lambda: history(daemon)["start_ns"], "history to open") == (now - 4000) * SECOND

    def reload(config):
        daemon.config.write_text(config)
        daemon.call("reload")

    reload("history-size = 64K")
    wait_until(lambda: history(daemon)["size_bytes"] <= 64 << 10 and len(slices(daemon)) <= 16, "history to shrink")
    reload("history-age = 10m")
    wait_until(lambda: not 0 < history(daemon)["start_ns"] < (now - 600) * SECOND, "history to expire")
    reload("history = no")
    before = slices(daemon)
    assert "History   off" in daemon.run("status").stdout
    daemon.stop()
    assert slices(daemon) == before


def test_a_new_frequency_loses_nothing(start_daemon, programs):
    daemon = start_daemon()
    first, before = spin(daemon, programs)
    daemon.config.write_text(f"frequency = {FREQUENCY}")
    daemon.call("reload")
    second, after = spin(daemon, programs)
    found = daemon.dump("--pid", f"{first},{second}", "--last", "1h")
    assert stacks(found) == before + after and "mixed-frequency" in codes(found)


def test_a_new_frequency_waits_for_the_samples_in_the_ring(start_daemon, programs):
    daemon, program = start_daemon(config=f"frequency = {FREQUENCY}"), programs("spin.c")
    daemon.config.write_text("frequency = 99")

    with daemon.paused():
        pid = run_to_end([program, 0.3])
        daemon.process.send_signal(signal.SIGHUP)
    wait_until(lambda: daemon.call("status")["frequency"] == 99, "the new frequency")

    named = sum(count for stack, count in recalled(daemon, pid).items() if "spin_inner" in stack)
    assert named > 0.3 * FREQUENCY / 2


def test_a_second_daemon_leaves_the_first_ones_history_alone(start_daemon, programs):
    first = start_daemon()
    second = start_daemon("--state-dir", first.state)
    assert "another cpuprofd" in history(second)["problem"]
    pid, expected = spin(first, programs)
    spin(second, programs)
    second.stop()
    restart(first)
    assert recalled(first, pid) == expected


def test_a_read_only_disk(root, binaries, public, programs):
    with on_own_disk(binaries, public, 'mount -o remount,ro "$0"') as daemon:
        assert "paused: cannot create" in daemon.run("status").stdout and "Read-only" in history(daemon)["problem"]
        spin(daemon, programs)


def test_format_version_1_still_opens(unstarted):
    daemon = unstarted
    shutil.copytree(ROOT / "tests/data/history-version-1", daemon.state / "history")
    daemon.config.write_text(FOREVER)
    daemon.start()
    found = daemon.dump("--until", f"@{START + 10}")
    assert found["window"]["covered_seconds"] == 10 and found["samples"]["user"] == 100
    assert [(row["process"], row["unit"]) for row in found["processes"]] == [("app", "app.service")]


def test_format_version_2_opens_and_rolls_up_to_version_1(unstarted):
    daemon = unstarted
    shutil.copytree(ROOT / "tests/data/history-version-2", daemon.state / "history")
    daemon.config.write_text(FOREVER)
    daemon.start()
    series = daemon.json("report", "--json", "--every", "1s", "--since", f"@{START}", "--until", f"@{START + 10}")
    assert [row["samples"] for row in series["rows"]] == [5, 5, 5, 40, 5, 5, 5, 5, 5, 5]
    restart(daemon)
    minutes = wait_until(lambda: [path for path in slices(daemon) if path.name.startswith("1m-")], "a roll-up")
    assert minutes[0].read_bytes()[8:12] == struct.pack("<I", 1)


def test_kill_loses_at_most_one_slice(slow):
    daemon, (pid, expected) = slow.killed, slow.killed_work
    saved_until(daemon, slow.worked)
    daemon.kill()
    daemon.start()
    assert recalled(daemon, pid) == expected and history(daemon)["damaged"] == 0


def test_a_slice_in_steps_is_not_passed_off_as_version_1(slow):
    wait_until(lambda: struct.pack("<I", 2) in [path.read_bytes()[8:12] for path in slices(slow.brief)], "version 2")


def test_a_full_disk_pauses_history_and_not_profiling(slow, programs):
    daemon = slow.full
    wait_until(lambda: "No space left" in history(daemon)["problem"], "history to pause")
    spin(daemon, programs)
    os.unlink(f"/proc/{daemon.process.pid}/root{daemon.state}/filler")


def test_history_joins_the_window_with_no_gap_and_nothing_twice(slow, programs, spawn):
    daemon = slow.brief
    child = spawn(["sh", "-c", 'read line; exec "$0" 600', programs("spin.c")], stdin=subprocess.PIPE)
    wait_until(lambda: time.time() % 10 > 8.5, "the end of a slice to come near")
    with daemon.connect() as connection:
        connection.call("subscribe", pid=child.pid, process="spin", interval_ns=SECOND // 5)
        child.stdin.close()
        saved_until(daemon, time.time() + 0.3)
        unsaved = "--pid", child.pid, "--since", f"@{history(daemon)['end_ns'] / SECOND:.3f}"
        wait_until(lambda: daemon.dump(*unsaved)["stacks"], "samples beyond the slice")
        child.send_signal(signal.SIGKILL)
        child.wait()
        connection.send("unsubscribe", subscription=1)
        live = 0
        while "update" in (message := connection.receive()):
            live += sum(row["count"] for row in rows(message["update"], "samples"))

    found = daemon.dump("--pid", child.pid, "--process", "spin", "--last", "1h")
    assert sum(stacks(found).values()) == live > 0
    assert found["window"]["covered_seconds"] == pytest.approx(found["window"]["seconds"], abs=1e-5)


def test_history_catches_up_once_the_disk_has_room(slow):
    daemon, (pid, expected) = slow.full, slow.full_work
    saved_until(daemon, slow.worked)
    assert not history(daemon)["paused"] and "written again" in daemon.log.read_text()

    copy = Daemon(daemon.binaries, daemon.folder.parent)
    shutil.copytree(Path(f"/proc/{daemon.process.pid}/root{daemon.state}/history"), copy.state / "history",
                    ignore=shutil.ignore_patterns("unfinished"))
    with copy:
        assert recalled(copy, pid) == expected
