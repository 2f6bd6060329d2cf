"""`record`, as an ordinary user unless a test says otherwise."""

import json
import os
import resource
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from harness import ALICE, BOB, FREQUENCY, as_user, wait_until
from shares import assert_share

MIB = 1 << 20
WRITE = "syscalls:sys_enter_pwrite64"


@pytest.fixture
def record(daemon, scratch):
    """Runs it in the scratch folder, and returns what it said."""
    def run(*args, uid=ALICE, **options):
        return daemon.run("record", *args, uid=uid, cwd=scratch, **options).stderr

    return run


@pytest.fixture
def report(binaries, scratch):
    def run(*args, file="profile.cpuprof"):
        return json.loads(binaries.run("report", "--json", "--no-children", "-i", scratch / file, *args).stdout)["rows"]

    return run


@pytest.fixture
def start(daemon, scratch, spawn):
    """Starts a recording of -p or -a, and returns once it runs."""
    def run(*args, uid=ALICE):
        client = spawn([daemon.binaries.client, "--socket", daemon.socket, "--timeout", "60", "record", *args],
                       cwd=scratch, stderr=subprocess.PIPE, text=True, **as_user(uid))
        assert "recording" in client.stderr.readline()
        return client

    return run


def total(found, key="samples"):
    return sum(row[key] for row in found)


def perf_events(daemon):
    count = 0
    for link in Path(f"/proc/{daemon.process.pid}/fd").iterdir():
        try:
            count += "perf_event" in os.readlink(link)
        except FileNotFoundError:
            pass
    return count


def test_command_and_children_at_their_own_rate(daemon, record, report, programs, spawn):
    spin = programs("spin.c")
    spawn([spin, 60, "bystander"], **as_user(ALICE))
    script = f"{spin} 0.3 a; {spin} 0.15 b"
    said = record("-F", 4 * FREQUENCY, "-g", "--call-graph", "dwarf,8192", "--", "sh", "-c", script)

    found = {row["comm"]: row for row in report("--sort", "comm,pid", "--sym", "spin_outer")}
    assert set(found) == {"a", "b"}
    a, b = found["a"]["samples"], found["b"]["samples"]
    assert_share(a, a + b, (0.66, 0.68))
    assert "cpuprof report -i profile.cpuprof" in said and "too few" not in said
    in_window = daemon.dump("--pid", found["a"]["pid"])["samples"]["total"]
    assert_share(in_window, in_window + a, (0.19, 0.21), what="The window goes on at its own rate.")


def test_command_is_seen_from_its_first_instruction(record, report):
    assert "lower -c" in record("-e", "page-faults", "-c", 1, "true")
    assert {row["process"] for row in report("--sort", "process")} == {"true"}
    assert any(row["dso"].startswith("ld-linux") for row in report("--sort", "dso"))


def test_command_runs_as_the_caller_and_gives_its_status(daemon, scratch):
    result = daemon.run("record", "sh", "-c", "read word; echo $word $MARK $(id -u) $PWD; exit 7", input="in\n",
                        env={**os.environ, "MARK": "env"}, uid=ALICE, cwd=scratch, status=7)
    assert result.stdout.split() == ["in", "env", str(ALICE), str(scratch)]
    assert "raise -F, or run longer" in result.stderr


def test_previous_file_is_kept_unless_nothing_was_recorded(record, scratch):
    record("true")
    first = (scratch / "profile.cpuprof").read_bytes()
    assert "no-such-program: command not found" in record("no-such-program", env={"PATH": "/usr/bin"}, status=127)
    assert "did you mean 'page-faults'" in record("-e", "page-fualts", "touch", "ran", status=1)
    assert "cannot write /no/where" in record("-o", "/no/where", "touch", "ran", status=1)
    assert os.listdir(scratch) == ["profile.cpuprof"]

    record("true")
    assert (scratch / "profile.cpuprof.old").read_bytes() == first != (scratch / "profile.cpuprof").read_bytes()


def test_running_process_with_all_its_threads_and_new_children(start, report, programs, spawn):
    target, other = (spawn([programs("writers.c"), 3, 50], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                           **as_user(ALICE)) for _ in range(2))
    target.stdout.readline()
    client = start("-p", target.pid, "-e", f"cpu-clock,{WRITE},=1")
    other.communicate(b"\n")
    target.communicate(b"\n")
    assert client.wait() == 0

    assert [row["samples"] for row in report("--sort", "tid", "--event", WRITE, "--sym", "write_often")] == [50] * 4
    assert len(report("--sort", "tid", "--event", "cpu-clock", "--sym", "write_often")) == 4


def test_two_recordings_share_a_tracepoint_with_a_count(start, report, programs, spawn, daemon, scratch):
    target = spawn([programs("writers.c"), 1, 50], stdin=subprocess.PIPE, stdout=subprocess.PIPE, **as_user(ALICE))
    target.stdout.readline()
    clients = [start("-p", target.pid, "-e", WRITE, "-c", period, "-o", period) for period in (1, 10)]
    counted = daemon.json("stat", "--json", "-e", WRITE, "sh", "-c", f"echo | {programs('writers.c')} 1 7 >/dev/null")
    target.communicate(b"\n")

    assert [client.wait() for client in clients] == [0, 0]
    assert counted["counters"][0]["value"] == 14
    assert total(report(file="1")) == 100
    assert 10 - os.cpu_count() < total(report(file="10")) <= 10


def test_page_faults_show_growth_in_bytes(record, report, programs):
    assert "MiB" in record("-e", "page-faults", programs("grow.c"), 48, 32)
    for function, size in (("grow_much", 36), ("grow_little", 12), ("grow_huge", 32)):
        assert total(report("--sym", function), "bytes") == pytest.approx(size * MIB, rel=0.05), function


def test_frequent_event_is_thinned_but_keeps_its_weight(record, report, programs):
    record("-e", WRITE, "-F", 100, programs("writers.c"), 0, 30000, input="\n")
    assert total(report()) < 5000
    assert total(report(), "value") == pytest.approx(30000, rel=0.1)


def test_ctrl_c_ends_it_with_a_whole_file(start, binaries, programs, spawn, scratch):
    client = start("-p", spawn([programs("spin.c"), 60], **as_user(ALICE)).pid)
    client.send_signal(signal.SIGINT)
    assert client.wait() == 0
    assert "partial" not in binaries.run("report", "-i", scratch / "profile.cpuprof").stderr


def test_duration_ends_the_command_too(record, report, programs):
    record("--duration", "0.3", programs("spin.c"), 600)
    assert not any(Path(f"/proc/{row['pid']}").exists() for row in report("--sort", "pid"))


def test_recording_outlasts_the_window_and_ends_with_its_client(start_daemon, binaries, programs, spawn, scratch):
    daemon = start_daemon("--window", "1s", "--history", "no")
    idle = perf_events(daemon)
    target = spawn([programs("spin.c"), 600])
    path = scratch / "killed.cpuprof"
    client = spawn([binaries.client, "--socket", daemon.socket, "record", "-q", "-p", target.pid, "-o", path])

    def seconds():
        result = binaries.run("dump", "--json", "-i", path, status=None)
        return result.returncode == 0 and json.loads(result.stdout)["window"]["covered_seconds"]

    wait_until(lambda: seconds() > 1.5, "more than the window holds")
    client.kill()
    wait_until(lambda: perf_events(daemon) == idle, "the daemon to close the events")
    result = binaries.run("report", "-i", path)
    assert "spin_inner" in result.stdout and "partial" in result.stderr


def test_full_disk_leaves_a_partial_file_and_lets_the_command_finish(daemon, binaries, programs, scratch):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2048, 2048))

    result = daemon.run("record", "-F", 5000, "sh", "-c", f"{programs('spin.c')} 0.3; echo done", cwd=scratch,
                        preexec_fn=limit, status=1)
    assert "File too large" in result.stderr and "partial" in result.stderr and result.stdout == "done\n"
    assert "partial" in binaries.run("report", "-i", scratch / "profile.cpuprof").stderr


def test_machine_is_only_ones_own_work(record, report, programs, spawn):
    spawn([programs("spin.c"), 60, "bobs"], **as_user(BOB))
    spawn(["dd", "if=/dev/zero", "of=/dev/null"], **as_user(BOB))
    events = "cpu-clock,page-faults,raw_syscalls:sys_enter"
    said = record("-a", "-F", 5000, "-e", events, programs("spin.c"), 0.2, "hers")
    assert "hidden" in said and "1000 Hz, not at 5000" in said
    assert {row["user"] for row in report("--sort", "user")} == {str(ALICE)}
    assert {row["event"] for row in report("--comm", "hers")} >= {"cpu-clock", "raw_syscalls:sys_enter"}

    record("-a", programs("spin.c"), 0.2, uid=None)
    assert report("--comm", "bobs")


def test_setuid_child_is_not_sampled(record, report, programs, scratch):
    raised = shutil.copy(programs("writers.c"), scratch / "raised")
    os.chmod(raised, 0o4755)
    record("-e", f"cpu-clock,{WRITE}", "sh", "-c", f"{raised} 1 5; {programs('writers.c')} 1 3", input="\n")
    assert total(report("--event", WRITE)) == 6
    assert {row["process"] for row in report("--sort", "process", "--sym", "write_often")} == {"writers"}


def test_process_that_is_gone_or_not_ones_own(record, programs, spawn):
    bobs = spawn(["sleep", 60], **as_user(BOB))
    undumpable = spawn([programs("marked.c", "-DMARK=m"), "undumpable"], stdout=subprocess.PIPE, **as_user(ALICE))
    undumpable.stdout.readline()
    for option, pid in (("-p", bobs.pid), ("-t", bobs.pid), ("-p", undumpable.pid), ("-p", os.getpid())):
        assert f"{pid} is not yours" in record(option, pid, status=1)
    assert "no process 2147483647" in record("-p", 2**31 - 1, status=1)


def test_command_in_a_pid_namespace(daemon, programs, report, scratch):
    subprocess.run(["unshare", "--pid", "--fork", daemon.binaries.client, "--socket", daemon.socket, "--timeout", "60",
                    "record", "-q", programs("spin.c"), "0.1"], cwd=scratch, check=True)
    assert report("--sym", "spin_inner")


def test_rate_and_number_are_limited_for_each_user(daemon, record, spawn):
    assert "Hz, not at 99999" in record("-F", 99999, "true")
    assert "not of 5" in record("-c", 5, "true")

    aim = {"events": ["cpu-clock"], "pids": [spawn(["sleep", 60], **as_user(BOB)).pid]}
    with daemon.connect(BOB) as connection:
        replies = [connection.request("record" if i % 2 else "count", **aim) for i in range(9)]
        assert ["result" in reply for reply in replies] == [True] * 8 + [False]
        assert replies[-1]["error"]["code"] == "limit"
        record("true")
        connection.call("unsubscribe", subscription=replies[0]["id"])
        connection.call("record", **aim)


@pytest.mark.parametrize("params", [
    {}, {"events": "cs"}, {"events": [5]}, {"events": ["x" * 999]}, {"events": [{"name": "cs", "period": 0}]},
    {"events": ["cs"], "pids": []}, {"events": ["cs"], "pids": [0]}, {"events": ["cs"], "pids": [-1]},
    {"events": ["cs"], "pids": 1}, {"events": ["cs"], "command": 1, "pids": [1]},
    {"events": ["cs"], "cpus": [0], "pids": [1]}, {"events": ["cs"], "interval_ns": 1},
])
def test_bad_requests(daemon, params):
    with daemon.connect() as connection:
        for method in ("record", "count"):
            assert connection.request(method, **params)["error"]["code"] == "bad-request"


@pytest.mark.parametrize("args", [
    [], ["-F", 0, "true"], ["-F", 9, "-c", 9, "true"], ["-a", "-p", 1], ["-p", "x"], ["-e", "cs,", "true"],
    ["--host", "elsewhere", "true"],
])
def test_wrong_usage(record, args):
    assert "--help" in record(*args, status=2)
