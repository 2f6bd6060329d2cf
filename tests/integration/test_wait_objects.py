"""What a wait is on, and whether it is rest: file locks, semaphores, files, sockets, timers and CPU limits."""

import contextlib
import csv
import fcntl
import json
import os
import re
import sqlite3
import subprocess
from pathlib import Path

import pytest

from harness import ALICE, BOB, as_user, wait_until
from synthetic import Synthetic
from waits import all_asleep, codes, measured, pairs_of, stacks_of, total, whole

N_THREADS = 14
OWN_SEMAPHORES = ["unshare", "--ipc", "setpriv", f"--reuid={ALICE}", f"--regid={ALICE}", "--clear-groups"]


@pytest.fixture(scope="module")
def waiter(programs):
    return programs("waiter.c")


def check_locks(found, folder, server, outcome):
    pairs = {"pairs": [pair for pair in found["pairs"] if not pair["kind"].startswith("kernel")]}
    for function, kind, lock in [("on_flock", "file-lock", f"{folder}/whole"),
                                 ("on_record", "file-lock", f"{folder}/records"),
                                 ("on_system_v", "semaphore", "semid 0[1]"),
                                 ("on_shared_semaphore", "semaphore", "0x"),
                                 ("on_shared_futex", "futex", "0x"),
                                 ("ProcSleep", "lock", "")]:
        pair = pairs_of(pairs, function)[0]
        assert (pair["kind"], pair["outcome"], pair["rest"]) == (kind, outcome, False) and pair["lock"].startswith(lock)
        if kind == "file-lock" or outcome == "acquired":
            assert pair["holder_pid"] == server and (outcome == "ongoing" or "serve" in pair["holder_syms"])
    assert len(pairs_of(pairs, "on_events")) == len(pairs_of(pairs, "ProcSleep"))
    assert not pairs_of(pairs, "on_fifo") and "condvar" not in {pair["kind"] for pair in pairs["pairs"]}


def check_sleeps(found, folder, port):
    for function, name, rests in [("on_flock", f"{folder}/whole", False), ("on_fifo", f"{folder}/fifo", False),
                                  ("on_reply", f"tcp 127.0.0.1:{port}", False), ("ProcSleep", "", False),
                                  ("on_unix_reply", "unix service", False), ("on_request", r"tcp 127.0.0.1:\d+", True),
                                  ("on_accept", f"tcp port {port}", True), ("sleeper", "", True)]:
        stack = [stack for stack in stacks_of(found, function)
                 if stack["kind"] not in ("preempted", "uninterruptible", "mutex")][0]
        assert re.fullmatch(name, stack["object"]) and stack["rest"] == rests, function


def test_waits_that_began_before_the_trace(daemon, waiter, spawn, scratch):
    child = spawn([*OWN_SEMAPHORES, waiter, "objects"], cwd=scratch, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                  text=True)
    own = measured(child.stdout.readline() + child.stdout.readline())
    wait_until(lambda: all_asleep(child.pid, N_THREADS), "the threads to block")
    selection = ["--duration", 0.1, "-p", child.pid]
    check_locks(whole(daemon, "locks", *selection), scratch, own["server"], "ongoing")

    saved = scratch / "saved.cpuprof"
    wait_until(lambda: "partial" not in daemon.run("offcpu", *selection, "-o", saved).stderr, "a whole answer")
    found = daemon.json("offcpu", "--json", "-i", saved)
    check_sleeps(found, scratch, own["port"])
    assert found["rest_ns"] == total([stack for stack in found["stacks"] if stack["rest"]])

    work, rest = daemon.run("offcpu", "-i", saved).stdout.split("# At rest")
    assert f"sleep on {scratch}/fifo" in work and f"still asleep; its peer is waiter {own['server']}" in work
    assert all(name in rest and name not in work for name in ("sleeper", "on_accept", "on_request"))
    screen = daemon.run("top", "-i", saved, "--view", "waits").stdout
    assert screen.index("on_fifo") < screen.index("rest: ") < screen.index("on_accept")

    daemon.run("offcpu", "-i", saved, "-o", scratch / "out.csv")
    table = list(csv.DictReader((scratch / "out.csv").read_text().splitlines()))
    assert [(row["object"], int(row["wait_ns"])) for row in table] == [(stack["object"], stack["wait_ns"])
                                                                       for stack in found["stacks"]]


@pytest.mark.parametrize("command", ["locks", "offcpu"])
def test_waits_that_end_in_the_trace(daemon, waiter, scratch, command):
    result = daemon.run(command, "-o", scratch / "out.json", *OWN_SEMAPHORES, waiter, "objects", cwd=scratch, input="")
    found, own = json.loads((scratch / "out.json").read_text()), measured(result.stdout)
    if command == "locks":
        check_locks(found, scratch, own["server"], "acquired")
    else:
        check_sleeps(found, scratch, own["port"])


def test_the_holder_of_a_file_lock_is_named_only_to_those_who_may_see_it(daemon, spawn, scratch):
    (scratch / "lock").touch(0o644)
    holder = spawn(["flock", scratch / "lock", "sh", "-c", "echo; exec cat"], stdin=subprocess.PIPE,
                   stdout=subprocess.PIPE)
    holder.stdout.readline()
    blocked = spawn(["flock", scratch / "lock", "true"], **as_user(ALICE))
    wait_until(lambda: all_asleep(blocked.pid, 1), "flock to block")
    for uid, expected in (None, holder.pid), (ALICE, None):
        [pair] = whole(daemon, "locks", "--duration", 0.05, "-p", blocked.pid, uid=uid)["pairs"]
        assert (pair["lock"], pair["holder_pid"]) == (str(scratch / "lock"), expected)


def test_a_queue_is_one_entry_and_no_all_clear_for_those_who_cannot_see_it(daemon, spawn, scratch):
    (scratch / "lock").touch(0o644)
    with open(scratch / "lock") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        queue = [spawn(["flock", scratch / "lock", "true"], **as_user(ALICE)) for _ in range(3)]
        wait_until(lambda: all(all_asleep(child.pid, 1) for child in queue), "all to block")
        saved, selection = scratch / "saved.cpuprof", ["--duration", 0.05, "--process", "flock"]
        wait_until(lambda: "partial" not in daemon.run("locks", *selection, "-o", saved, uid=ALICE).stderr, "an answer")
        assert "hidden" in codes(daemon.json("locks", "--json", *selection, uid=BOB))

    result = daemon.run("locks", "-i", saved, "--process", "flock", "--user-only")
    assert re.findall(r"%\)  (.*), mean", result.stdout) == [f"file-lock {scratch}/lock  3 waits"]
    assert "and others" in result.stdout and "hidden" not in result.stderr
    assert "__libc_start_main" not in result.stdout
    assert "__libc_start_main" in daemon.run("locks", "-i", saved, "--unfold").stdout
    assert len(daemon.json("locks", "--json", "-i", saved, "--user-only")["pairs"]) == 3


def test_sqlite_waits_for_a_lock_on_a_timer(daemon, scratch):
    """Through the shared library, which exports the names that tell. Some builds of sqlite3 have a stripped copy."""
    waiter = f"import sqlite3; sqlite3.connect('{scratch}/db', timeout=0.1).execute('create table t(a)')"
    with contextlib.closing(sqlite3.connect(scratch / "db")) as holder:
        holder.execute("begin exclusive")
        assert "database is locked" in daemon.run("locks", "-o", scratch / "out.json", "/usr/bin/python3", "-c", waiter,
                                                  status=None).stderr
    pairs = pairs_of(json.loads((scratch / "out.json").read_text()), "sqlite3PagerSharedLock")
    assert "lock" in {pair["kind"] for pair in pairs}


def test_a_trace_leaves_out_the_client_and_accounts_for_the_time_after_wake_ups(daemon, scratch):
    assert daemon.json("offcpu", "--json", "--duration", 0.05, "--process", "cpuprof", uid=BOB)["stacks"] == []
    text = daemon.run("offcpu", "--limit", 0, "sh", "-c", "sleep 0.01; sleep 0.01; sleep 0.01").stdout
    section = text.split("# Waiting for a CPU:")[1].split("\n#")[0]
    shares = [float(share) for share in re.findall(r"\(([\d.]+)%\)", section)]
    assert "after being woken" in section and sum(shares) == pytest.approx(100, abs=0.05 * len(shares) + 0.01)


def test_an_older_trace_says_which_locks_it_lacks(binaries, scratch):
    for purpose, is_old in (0, True), (2, False):
        profile = Synthetic().add(1, ["main"])
        profile.entries["samples"][0].update(event=profile.row("events", name="lock-wait", unit="nanoseconds"),
                                             wait=profile.row("waits", kind="mutex", purpose=purpose))
        saved = profile.save(scratch / "locks.cpuprof")
        assert ("file locks" in binaries.run("locks", "-i", saved).stderr) == is_old
        assert "file locks" in binaries.run("locks", "-i", saved, "--process", "none").stderr


def test_no_lock_seen_is_no_all_clear_and_a_timer_is_one_for_everyone(daemon, spawn):
    script = "import select\nprint(flush=True)\nwhile True: select.select([0], [], [], 0.005)"
    child = spawn(["/usr/bin/python3", "-Sc", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE, **as_user(ALICE))
    child.stdout.readline()
    selection = ["--duration", 0.1, "-p", child.pid]
    assert "unseen-locks" in codes(daemon.json("locks", "--json", *selection))
    assert "'cpuprof offcpu' shows every sleep" in daemon.run("locks", *selection).stdout

    def causes(uid):
        stacks = daemon.json("offcpu", "--json", *selection, uid=uid)["stacks"]
        return {waker["cause"] for stack in stacks for waker in stack["wakers"]}

    for uid in None, ALICE:
        wait_until(lambda: "timeout" in causes(uid), "a timer to end a sleep")


@pytest.fixture
def limited():
    """The file by which to join a cgroup that may use a tenth of a core."""
    first, second = Path("/sys/fs/cgroup/cpu"), Path("/sys/fs/cgroup")
    is_first = (first / "cpu.cfs_quota_us").exists()
    group = (first if is_first else second) / f"cpuprof-test-{os.urandom(4).hex()}"
    try:
        group.mkdir()
        (group / ("cpu.cfs_quota_us" if is_first else "cpu.max")).write_text("10000")
    except OSError as error:
        if group.exists():
            group.rmdir()
        pytest.skip(f"no cgroup with a CPU limit can be made: {error}")
    yield group / "cgroup.procs"
    group.rmdir()


@pytest.mark.matrix
def test_a_throttled_thread_is_not_preempted(daemon, programs, limited):
    found = daemon.json("offcpu", "--json", "sh", "-c", f"echo $$ >{limited}; exec {programs('spin.c')} 0.1 >&2")
    throttled = [stack for stack in found["stacks"] if stack["kind"] == "throttled"]
    assert total(throttled) == 0 and total(throttled, "runqueue_ns") == found["throttled_ns"] > 0.2e9
