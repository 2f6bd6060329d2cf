"""What one user does, holds or waits for costs another nothing, and tells them nothing."""

import re
import shutil
import subprocess

from harness import ALICE, BOB, FREQUENCY, as_user, rows, run_to_end, wait_until

WATCHERS = 61100


def total(profile, table, column):
    return sum(row[column] for row in rows(profile, table))


def test_only_the_user_who_fills_the_window_loses_samples(start_daemon, programs):
    """Her command lines are four times the window's size, and her recorders never read. His samples are older."""
    daemon = start_daemon("--frequency", FREQUENCY, "--window", "10m", "--window-size", "512K", "--history", "no")
    with daemon.connect(BOB) as bob, daemon.connect(ALICE) as alice:
        his = {"pid": run_to_end([programs("spin.c"), 0.1], **as_user(BOB)), "user_only": True}
        n_before = total(bob.call("profile", **his), "samples", "count")

        script = 'read go; for i in $(seq 512); do "$0" 0.001 "$i$1"; done'
        with subprocess.Popen(["sh", "-c", script, programs("spin.c"), "x" * 4000], stdin=subprocess.PIPE,
                              **as_user(ALICE)) as flood:
            for _ in range(2):
                alice.call("record", events=["cpu-clock"], pids=[flood.pid], interval_ns=3600 * 10**9)
            flood.communicate(b"\n")

        assert total(alice.call("profile"), "spans", "lost_memory") > 0
        after = bob.call("profile", **his)
        assert total(after, "samples", "count") == n_before > 0
        assert total(after, "spans", "lost_memory") == 0
        assert abs(total(after, "spans", "covered_ns") - (after["end_ns"] - after["start_ns"])) < 10**7
    assert "daemon was down" not in daemon.run("dump", "--json", uid=ALICE).stderr


def test_a_kept_trace_has_no_count_of_another_users_waits(start_daemon, programs):
    daemon = start_daemon("--keep-tracing", "--window", "10m", "--history", "no")

    def past(uid, **query):
        with daemon.connect(uid) as connection:
            return connection.call("trace", offcpu=True, locks=True, past=True, detail=["cpu"], **query)

    def hidden(profile):
        texts = [[profile["strings"][text] for text in warning.values()] for warning in rows(profile, "warnings")]
        return [warning for warning in texts if "hidden" in warning]

    before = past(BOB)
    pid = run_to_end([programs("waiter.c"), "storm", 2000], **as_user(ALICE))
    assert total(past(ALICE, pid=pid), "samples", "count") > 0
    his = past(BOB)
    assert rows(his, "cpus") == rows(his, "samples") == []
    assert hidden(his) == hidden(before) and not re.search(r"\d", str(hidden(his)))
    assert "Hidden" not in daemon.run("offcpu", "--last", "1m", uid=BOB).stdout


def test_rights_that_are_taken_away_end_what_runs_on_them(start_daemon):
    daemon = start_daemon("--history", "no", config=f"group = {WATCHERS}")
    rarely = {"interval_ns": 3600 * 10**9}
    with daemon.connect(BOB, [WATCHERS]) as watcher, daemon.connect(ALICE) as alice:
        assert not watcher.call("count", events=["task-clock"], **rarely)["own_only"]
        watcher.call("record", events=["cpu-clock"], **rarely)
        watcher.call("trace", locks=True, **rarely)
        own = alice.request("trace", locks=True, **rarely)["id"]

        daemon.config.write_text("")
        daemon.call("reload")
        assert {reply["id"]: reply["error"]["code"] for reply in (watcher.receive() for _ in range(3))} == \
            {1: "denied", 2: "denied", 3: "denied"}
        assert alice.call("unsubscribe", subscription=own) == {}


def test_nothing_is_kept_for_a_runtime_once_its_process_has_gone(start_daemon, spawn, scratch):
    """The sampler needs a hint for an interpreter that is not called by its usual name."""
    daemon = start_daemon("--frequency", FREQUENCY, "--history", "no")

    def n_hints():
        daemon.call("profile", last_ns=1)
        return daemon.call("status")["resolver"]["hints"]

    child = spawn([shutil.copy("/usr/bin/python3", scratch / "worker"), "-c", "while True: pass"])
    wait_until(lambda: "<module>" in daemon.call("profile", pid=child.pid)["strings"], "its frames")
    n_with_it = n_hints()
    child.kill()
    wait_until(lambda: n_hints() < n_with_it, "its hint to go")
