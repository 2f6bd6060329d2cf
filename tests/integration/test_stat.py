"""`stat` and `list`."""

import json
import os
import re
import shutil
import subprocess

import pytest

from harness import ALICE, BOB, as_user

WRITE = "syscalls:sys_enter_pwrite64"


def values(result):
    return {counter["event"]: counter["value"] for counter in result["counters"]}


@pytest.fixture(scope="module")
def listed(daemon):
    return {event["name"]: event for event in daemon.json("list", "--json", uid=ALICE)["events"]}


@pytest.fixture(scope="module")
def lacking(listed):
    """Every CPU lacks some of the cache events."""
    return next(name for name, event in listed.items() if event["kind"] == "cache" and not event["supported"])


def test_usual_events_with_the_workload_named(daemon, programs):
    text = daemon.run("stat", programs("spin.c"), 0.1, uid=ALICE).stdout
    assert f"Counts for {programs('spin.c')} 0.1:" in text
    milliseconds, n_cpus = map(float, re.search(r"([\d.]+) msec task-clock +# +([\d.]+) CPUs utilized", text).groups())
    assert milliseconds > 95 and n_cpus <= 1.01
    for event in ("context-switches", "cpu-migrations", "page-faults", "cycles", "instructions", "branch-misses"):
        assert re.search(rf"(\d|<not supported>) +{event}\b", text)
    assert "seconds time elapsed" in text and "seconds user" in text


def test_event_that_the_machine_lacks_is_never_zero(daemon, lacking, scratch):
    assert re.search(rf"<not supported> +{lacking}", daemon.run("stat", "-e", lacking, "true").stdout)
    (counter,) = daemon.json("stat", "--json", "-e", lacking, "true")["counters"]
    assert (counter["value"], counter["supported"]) == (None, False)
    assert "not supported on this machine" in daemon.run("record", "-e", lacking, "true", cwd=scratch, status=1).stderr


def test_hardware_counts_where_list_says_that_they_work(daemon, listed, programs):
    counts = values(daemon.json("stat", "--json", "-e", "instructions:u", programs("spin.c"), 0.02, uid=ALICE))
    assert counts["instructions:u"] > 10**6 if listed["instructions"]["supported"] else counts["instructions:u"] is None


def test_runs_are_exact_and_give_the_commands_status(daemon, programs, scratch):
    script = f"echo >> {scratch}/runs; echo | {programs('writers.c')} 2 $(wc -l < {scratch}/runs); exit 4"
    daemon.run("stat", "--json", "-o", scratch / "out", "-r", 3, "-e", f"{WRITE},faults:u,faults:k", "-e", "faults",
               "sh", "-c", script, uid=ALICE, status=4)
    result = json.loads((scratch / "out").read_text())
    counts = values(result)
    assert (result["runs"], counts[WRITE], result["counters"][0]["stddev"]) == (3, 6, 3)
    assert counts["faults:u"] + counts["faults:k"] == pytest.approx(counts["faults"]) and counts["faults:u"] > 100


def test_intervals_of_a_running_process_add_up(daemon, programs, spawn):
    target = spawn([programs("writers.c"), 3, 50], stdin=subprocess.PIPE, stdout=subprocess.PIPE, **as_user(ALICE))
    target.stdout.readline()
    client = spawn([daemon.binaries.client, "--socket", daemon.socket, "--timeout", 60, "stat", "--json", "-I", 20,
                    "-e", WRITE, "-p", target.pid], stdout=subprocess.PIPE, **as_user(ALICE))
    assert values(json.loads(client.stdout.readline())) == {WRITE: 0}
    target.communicate(b"\n")

    intervals = [json.loads(line) for line in client.stdout]
    assert client.wait() == 0
    assert sum(values(interval)[WRITE] for interval in intervals) == 200
    assert intervals[0]["workload"] == f"process {target.pid}"


def test_each_cpu(daemon):
    result = daemon.json("stat", "--json", "-a", "-A", "-e", "cpu-clock", "--duration", 0.2)
    assert {counter["cpu"] for counter in result["counters"]} >= os.sched_getaffinity(0)
    assert all(counter["value"] > 190 for counter in result["counters"])
    assert daemon.run("stat", "-x,", "-C", 0, "-A", "-e", "cs", "true").stdout.startswith("CPU0,")


def test_ordinary_user_counts_only_their_own(daemon, programs, spawn, scratch):
    bobs = spawn([programs("writers.c"), 1, 10**12], stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, **as_user(BOB))
    bobs.stdout.readline()
    own = ["sh", "-c", f"echo | {programs('writers.c')} 1 5 >/dev/null"]
    result = daemon.run("stat", "--json", "-a", "-e", WRITE, *own, uid=ALICE)
    assert values(json.loads(result.stdout)) == {WRITE: 10} and "hidden" in result.stderr
    assert values(daemon.json("stat", "--json", "-a", "-e", WRITE, *own))[WRITE] > 10

    assert "is not yours" in daemon.run("stat", "-p", bobs.pid, "true", uid=ALICE, status=1).stderr
    assert "permission denied" in daemon.run("stat", "-C", 0, "true", uid=ALICE, status=1).stderr


def test_setuid_program_is_not_counted(daemon, programs, scratch):
    raised = shutil.copy(programs("writers.c"), scratch / "raised")
    os.chmod(raised, 0o4755)
    result = daemon.run("stat", "-e", WRITE, raised, 1, 5, input="\n", uid=ALICE)
    assert "<not counted>" in result.stdout and "setuid" in result.stderr
    as_child = ["sh", "-c", f"{raised} 1 5 >/dev/null; true"]
    assert values(daemon.json("stat", "--json", "-e", WRITE, *as_child, input="\n", uid=ALICE)) == {WRITE: 0}


def test_other_pmus_than_the_cores_need_privileges(daemon, listed):
    for name in [name for name, event in listed.items() if not event["allowed"]][:3]:
        assert "work of others" in daemon.run("stat", "-e", name, "true", uid=ALICE, status=1).stderr
    assert all(event["allowed"] for event in daemon.json("list", "pmu", "--json")["events"])


def test_list_narrows_and_marks(daemon, listed, lacking):
    assert {event["kind"] for event in listed.values()} >= {"hw", "cache", "sw", "tracepoint"}
    text = daemon.run("list", "sw", uid=ALICE).stdout
    assert re.search(r"page-faults OR faults +\[available\]", text) and "cycles" not in text and "sched:" not in text
    assert re.search(rf"{lacking} +\[not supported\]", daemon.run("list", "cache").stdout)
    assert "sched:sched_switch" in daemon.run("list", "tracepoint").stdout
    assert "cpu/event=" in daemon.run("list", "pmu").stdout
    assert {event["name"][:6] for event in daemon.json("list", "--json", "sched:*")["events"]} == {"sched:"}
    assert "no event matches" in daemon.run("list", "nonsense-here", status=1).stderr


@pytest.mark.parametrize("args", [
    [], ["-r", 0, "true"], ["-I", 1, "true"], ["-A", "true"], ["-r", 2, "-I", 100, "true"], ["-r", 2, "-a"],
    ["-e", "cs,=5", "true"],
])
def test_wrong_usage(daemon, args):
    assert "--help" in daemon.run("stat", *args, status=2).stderr
