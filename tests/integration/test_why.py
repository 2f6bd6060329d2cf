"""why: its words and limits on made-up profiles, and then each finding by causing it. tests/vm has those of cgroups."""

import fcntl
import json
import os
import shlex
import subprocess
import time
from pathlib import Path

import pytest

from harness import ALICE, BOB, Daemon, as_user, wait_until
from synthetic import SECOND, START, Synthetic

# A workload that needs CPU time or the disk gets it by its priority.
URGENT = ["nice", "-n", "-20"]
UTC = {"env": {"TZ": "UTC"}}
XZ = ["_start", "xz+0x10", "liblzma.so.5!lzma_code", "liblzma.so.5!liblzma.so.5+0x20"]


def machine(seconds=range(10), n_cpus=2, **figures):
    profile = Synthetic(seconds, detail=(), **{"pressure_cpu_ns": 1000, **figures})
    for cpu in range(n_cpus):
        profile.idle(1, 0, cpu)
    return profile


def load(profile, percent, stack, kernel=(), seconds=range(10), **process):
    for second in seconds:
        profile.add(1, stack, kernel, second=second, **process)
        sample = profile.entries["samples"][-1]
        sample.update(time_ns=(START + second) * SECOND, count=percent, value=percent * sample["value"])
    return profile


@pytest.fixture
def why(binaries, tmp_path):
    """Returns the findings by their codes. Each of their commands must work."""
    def run(profile, *options):
        path = profile.save(tmp_path / "a b.cpuprof")
        findings = json.loads(binaries.run("why", "--json", "-i", path, *options, **UTC).stdout)["findings"]
        for finding in findings:
            binaries.run(*shlex.split(finding["next"])[1:], **UTC)
        return {finding["code"]: finding for finding in findings}

    return run


def test_the_gravest_finding_comes_first_with_its_evidence(why, binaries, tmp_path):
    profile = machine([*range(-3700, -3600), *range(10)])
    for pid in range(200, 204):
        load(profile, 45, XZ, process="xz", pid=pid, unit="backup.service")
    load(profile, 20, ["main", "serve", "libc.so.6!memcpy"], process="api", unit="api.service")
    for second in range(10):
        profile.total(second, "api", unit="api.service", cgroup="/system.slice/api.service", limit_millicores=500,
                      throttled_ns=410_000_000)

    found = why(profile, "--since", f"@{START}")
    assert list(found) == ["cpu-hog", "throttled", "cpu-rise"]
    assert [found["cpu-hog"][key] for key in ("process", "unit", "function")] == ["xz", "backup.service", "lzma_code"]
    lines = binaries.run("why", "-i", "a b.cpuprof", "--since", f"@{START}", cwd=tmp_path, **UTC).stdout.splitlines()
    assert lines[0] == ("backup.service (xz) used 1.8 of 2 cores, 100% of it in lzma_code. "
                        "An hour earlier it used none.")
    assert lines[1].startswith("    cpuprof report -i 'a b.cpuprof' --unit backup --children --since ")
    assert lines[2] == ("api.service (api) was throttled for 41% of the time by its CPU limit of 0.5 cores. "
                        "100% of its CPU time goes to serve.")
    assert lines[4] == ""
    assert list(why(profile, "--unit", "api")) == ["throttled"]
    assert "throttled" not in why(profile, "--unit", "backup")
    top = binaries.run("top", "--once", "-i", tmp_path / "a b.cpuprof", "--since", f"@{START}").stdout
    assert "\nwhy: backup.service (xz) used 1.8 of 2 cores" in top


def test_a_short_load_is_found_in_a_long_range(why):
    found = why(load(machine(range(60)), 99, ["main", "parse"], seconds=range(20, 24)))["cpu-hog"]
    assert (found["start"], found["end"]) == (START + 20, START + 24)
    assert "1.0 of 2 cores in one thread from 2026-03-01 10:00:20 to 2026-03-01 10:00:24" in found["summary"]


def test_time_that_is_spread_is_named_by_the_deepest_common_caller(why):
    profile = machine()
    for i in range(5):
        load(profile, 19, ["main", "serve", "scan", f"step_{i}"])
    assert why(profile)["cpu-hog"]["function"] == "scan"

    profile = machine()
    for i in range(5):
        load(profile, 17 + i, ["main", "start", "loop", f"handle_{i}", f"decode_{i}", f"step_{i}"])
    assert why(profile)["cpu-hog"]["summary"].endswith(", 22% of it in step_4.")


def test_time_with_no_name_is_given_to_its_file(why):
    worker = ["libc.so.6!start_thread", "liblzma.so.5!liblzma.so.5+0x10"]
    found = why(load(load(machine(), 98, worker, process="xz"), 2, XZ, process="xz"))["cpu-hog"]
    assert found["function"] is None and found["summary"].endswith(", 98% of it in unnamed code of liblzma.so.5.")


def test_a_function_with_part_of_the_time_has_its_caller_and_a_runaway_process_its_pid(why):
    profile = load(machine(), 48, ["main", "call", "keys", "next"], pid=7)
    load(load(profile, 42, ["main", "call", "keys"], pid=7), 10, ["main", "call", "get"], pid=8)
    found = why(profile)["cpu-hog"]
    assert (found["function"], found["pid"]) == ("next", 7)
    assert found["summary"].endswith("48% of it in next and 90% under keys. PID 7 (app) has 90% of the time.")


def test_before_means_just_before_the_rise(why):
    profile = load(machine(range(-20, 20)), 1, ["main"], seconds=range(-20, 0))
    load(load(profile, 20, ["main"], seconds=range(15)), 70, ["main"], seconds=range(15, 20))
    assert why(profile, "--since", f"@{START}")["cpu-rise"]["summary"].endswith("Before that it used 0.2.")
    assert why(profile, "--since", f"@{START + 15}")["cpu-rise"]["summary"].endswith("10:00:15 it used 0.09.")


def test_a_rise_is_against_the_program_s_own_past(why):
    profile = load(machine(range(20)), 10, ["main", "poll"], seconds=range(15))
    found = why(load(profile, 60, ["main", "retry"], seconds=range(15, 20)))
    assert list(found) == ["cpu-rise"] and found["cpu-rise"]["function"] == "retry"
    assert found["cpu-rise"]["summary"].endswith("Before that it used 0.1.")
    assert why(load(machine(range(20)), 60, ["main"], seconds=range(15, 20), process="cpuprofd")) == {}


@pytest.mark.parametrize("figures, code, words", [
    ({"steal_ns": SECOND * 6 // 10}, "steal", "took 30% of this machine's CPU time"),
    ({"pressure_io_ns": SECOND // 2}, "io-wait", "for 50% of the time"),
    ({"iowait_ns": SECOND}, "io-wait", "for 50% of the time"),
    ({"pressure_memory_ns": SECOND // 4}, "memory-pressure", "for 25% of the time"),
    ({"runnable_ns": SECOND * 45 // 10, "pressure_cpu_ns": SECOND}, "run-queue", "4 threads waited for a CPU"),
])
def test_figures_of_the_machine(why, figures, code, words):
    found = why(load(machine(**figures), 50, ["main"]))
    assert list(found) == [code] and words in found[code]["summary"]


def test_a_recording_of_a_command_is_not_taken_for_the_machine(why):
    queue = {"runnable_ns": SECOND * 45 // 10, "pressure_cpu_ns": SECOND}
    assert "0.5 of 2 cores were in use" in why(load(machine(**queue), 50, ["main"]))["run-queue"]["summary"]
    assert "in use" not in why(load(machine(n_cpus=0, **queue), 50, ["main"]))["run-queue"]["summary"]


def test_an_idle_machine_and_a_healthy_busy_one_raise_no_alarm(why, binaries, tmp_path):
    assert why(machine()) == {}
    busy = machine(n_cpus=8, runnable_ns=7 * SECOND, pressure_cpu_ns=SECOND // 10, steal_ns=SECOND // 20,
                   iowait_ns=SECOND // 5, pressure_io_ns=SECOND // 20)
    for pid in range(8):
        load(busy, 50, ["main", "query"], process="postgres", pid=200 + pid)
        load(busy, 20, ["main", "serve"], process="nginx", pid=300 + pid)
    load(busy, 100, ["main"], seconds=[4], process="cron", pid=400)
    for second in range(10):
        busy.total(second, "postgres", forks=30).total(second, "nginx", cgroup="/web", throttled_ns=SECOND // 50)
    assert why(busy) == {}

    text = binaries.run("why", "-i", tmp_path / "a b.cpuprof").stdout
    assert text.startswith("Nothing stands out. The machine used 5.7 of 8 cores; the busiest was postgres, with 4.0")
    assert "# Checked: CPU hogs, rises," in text and "# Not seen: locks and sleeps" in text


@pytest.mark.parametrize("lost, counted", [(1, True), (10, False)])
def test_a_slight_loss_is_counted_and_a_greater_one_warned_of(binaries, tmp_path, lost, counted):
    path = load(machine(lost_buffer=lost), 100, ["main"]).save(tmp_path / "p")
    result = binaries.run("why", "-i", path)
    assert ("# Lost samples: 10\n" in result.stdout, "warning: lost" in result.stderr) == (counted, not counted)
    assert "warning: lost" in binaries.run("why", "--strict", "-i", path, status=1).stderr


@pytest.mark.parametrize("option", ["--cpu=0", "--event=page-faults", "--sym=main", "--kernel-only"])
def test_a_part_of_a_program_s_samples_is_refused(binaries, tmp_path, option):
    assert "cpuprof report" in binaries.run("why", "-i", machine().save(tmp_path / "p"), option, status=2).stderr


def test_names_cannot_steer_a_terminal_or_a_shell(why, binaries, tmp_path):
    name = "a'; $(b)\x1b[2J"
    assert name in shlex.split(why(load(machine(), 99, ["main"], process=name))["cpu-hog"]["next"])
    assert "\x1b" not in binaries.run("why", "-i", tmp_path / "a b.cpuprof").stdout


@pytest.fixture(scope="module")
def daemon(root, binaries, public):
    """With history, which all but the last seconds come from."""
    with Daemon(binaries, public, "--window", "10s") as running:
        yield running


def await_finding(daemon, code, *options, uid=None, **expected):
    def find():
        time.sleep(0.3)
        findings = daemon.json("why", "--json", *options, uid=uid)["findings"]
        return next((found for found in findings if {"code": code, **expected}.items() <= found.items()), None)

    return wait_until(find, code)


def test_a_fork_storm_is_shown_to_its_owner_alone(daemon, programs, spawn, scratch):
    storm = spawn([programs("culprit.c", name="secret-storm"), "forks"], **as_user(ALICE))
    found = await_finding(daemon, "fork-storm", uid=ALICE, pid=storm.pid)
    storm.kill()
    assert found["process"] == "secret-storm"

    daemon.run("dump", "-o", scratch / "saved.cpuprof")
    assert "secret-storm, PID" in daemon.binaries.run("why", "-n", 99, "-i", scratch / "saved.cpuprof").stdout
    with daemon.connect(BOB) as connection:
        connection.call("profile")
        assert b"secret-storm" not in connection.received
    for selection in [], ["--since", "-100s"], ["--process", "secret-storm", "--no-trace"]:
        assert "fork-storm" not in daemon.run("why", "--json", *selection, uid=BOB).stdout


@pytest.mark.parametrize("fault, code, function, words, command", [
    ("lock", "lock-wait", "audit_ledger", "waits for mutex ledger_lock", "locks"),
    ("sleep", "sleep", "back_off", "sleeps on a timer", "offcpu"),
])
def test_a_process_that_is_not_busy_is_traced(daemon, programs, spawn, fault, code, function, words, command):
    slow = spawn([programs("culprit.c"), fault], **as_user(ALICE))
    found = await_finding(daemon, code, "-p", slow.pid, uid=ALICE, function=function)
    assert words in found["summary"] and found["next"] == f"cpuprof {command} --socket {daemon.socket} -p {slow.pid}"


def kernel_s_figures():
    """For each finding on the machine: the kernel's own count of seconds, and the least rate at which it is true."""
    def pressure(resource):
        path = Path("/proc/pressure", resource)
        return int(path.read_text().split()[4].removeprefix("total=")) / 1e6 if path.exists() else 0

    user, nice, system, _, iowait, irq, softirq, steal = (
        int(ticks) / 100 / os.cpu_count() for ticks in Path("/proc/stat").read_text().split()[1:9])
    busy = user + nice + system + irq + softirq
    return {"run-queue": (pressure("cpu") or busy, 0.25), "io-wait": (pressure("io") + iowait, 0.2),
            "memory-pressure": (pressure("memory"), 0.1), "steal": (steal, 0.1), "hidden-load": (busy + steal, 0.6)}


def await_seconds(daemon, seconds):
    end_ns = time.time_ns() + seconds * SECOND
    wait_until(lambda: time.time_ns() > end_ns and daemon.call("profile")["end_ns"] > end_ns, "samples")


def test_healthy_servers_raise_no_alarm_busy_or_idle_but_one_that_stalls_does(daemon, programs, spawn, scratch):
    """Other tests may load the machine meanwhile. What is said of that must be borne out by /proc."""
    def alarms():
        findings = daemon.json("why", "--json", "--since", f"@{start}")["findings"]
        for found in findings:
            if found["code"] in before:
                (earlier, rate), (later, _) = before[found["code"]], kernel_s_figures()[found["code"]]
                assert later - earlier > rate * (found["end"] - found["start"]) / 2, found
        return [found for found in findings if found["code"] not in before and found["process"] in faults]

    faults = {"web": "serve", "cache": "serve", "store": "serve", "logger": "stall"}
    paths = {name: programs("culprit.c", name=name) for name in faults}
    with open(scratch / "log", "w") as log:
        fcntl.flock(log, fcntl.LOCK_EX)
        before = kernel_s_figures()
        start = int(time.time()) + 2
        servers = [spawn([*URGENT, paths[name], faults[name]], stdin=subprocess.PIPE, cwd=scratch) for name in faults]
        await_seconds(daemon, 5)
        assert alarms() == []

        for server in servers:
            server.stdin.close()
        await_seconds(daemon, 3)
        (found,) = alarms()
    assert (found["code"], found["process"], found["function"]) == ("lock-wait", "logger", "rotate_log")
    assert f"waits for file-lock {scratch}/log" in found["summary"] and f"PID {os.getpid()} " in found["summary"]
    assert "Its CPU use has fallen from 0." in found["summary"]
    assert daemon.json("why", "--json", "-p", servers[0].pid)["context"] == "web waits for work, in await_requests."


@pytest.mark.matrix
def test_history_keeps_findings_for_their_owner(daemon, programs, spawn):
    storm = spawn([programs("culprit.c", name="old-storm"), "forks"], **as_user(ALICE))
    await_seconds(daemon, 5)  # a new daemon takes a shorter storm for one than history does
    found = await_finding(daemon, "fork-storm", pid=storm.pid)
    storm.kill()
    wait_until(lambda: daemon.call("status")["history"].get("end_ns", 0) > (found["end"] + 10) * SECOND, "history")
    past = "--since", f"@{found['start'] - 1}", "--until", f"@{found['end'] + 1}"
    await_finding(daemon, "fork-storm", *past, uid=ALICE, process="old-storm")
    with daemon.connect(BOB) as connection:
        connection.call("profile", since_ns=int(found["start"] - 1) * SECOND)
        assert b"old-storm" not in connection.received


@pytest.mark.matrix
def test_a_hog_is_summed_by_program_and_others_wait(daemon, programs, spawn):
    for _ in range(3 * os.cpu_count()):
        spawn([programs("spin.c", name="secret-hog"), 100], preexec_fn=lambda: (os.nice(-20), os.setuid(ALICE)))
    assert await_finding(daemon, "cpu-hog", process="secret-hog")["function"] == "spin_inner"
    await_finding(daemon, "run-queue", process="secret-hog")
    await_finding(daemon, "hidden-load", uid=BOB)
    assert "secret" not in daemon.run("why", "--json", uid=BOB).stdout
    assert "\nwhy: secret-hog uses" in daemon.run("top", "--once").stdout


@pytest.mark.matrix
def test_a_rise(daemon, programs, spawn):
    sleeper = spawn([*URGENT, programs("culprit.c"), "rise"], stdin=subprocess.PIPE)
    await_seconds(daemon, 5)
    sleeper.stdin.close()
    await_finding(daemon, "cpu-rise", process="culprit", function="wake_up")


@pytest.mark.matrix
def test_time_in_the_kernel_is_explained(daemon, programs, spawn):
    spawn([*URGENT, programs("zeroes.c"), 100])
    found = await_finding(daemon, "kernel-time", process="zeroes")
    assert daemon.run("dict", "show", found["function"]).stdout
    assert f"of that in {found['function']}: " in found["summary"]


@pytest.mark.matrix
def test_io_wait(daemon, programs, spawn, build):
    writer = spawn([*URGENT, programs("culprit.c"), "io"], cwd=build)
    try:
        await_finding(daemon, "io-wait")
    finally:
        writer.kill()
        (build / "written").unlink()


def test_memory_growth(daemon, programs, spawn):
    leak = spawn([programs("culprit.c"), "leak"], **as_user(ALICE))
    await_finding(daemon, "memory-growth", "--since", "-100s", "--no-trace", uid=ALICE, pid=leak.pid,
                  function="leak_entries")
    assert "culprit" not in daemon.run("why", "--json", uid=BOB).stdout
