"""cpuprof memory: sizes, growth and the stacks that first touched what is resident. tests/vm has the OOM killer."""

import gzip
import json
import os
import re
import shutil
import subprocess
import time
from pathlib import Path

import pytest

import runtimes
from harness import ALICE, BOB, ROOT, Daemon, as_user, wait_until
from stacks import tool
from synthetic import SECOND, START, Synthetic
from terminal import Terminal
from touched import MIB, assert_parts_add_up, assert_touched, touched

SOURCES = ROOT / "tests/programs/memory"
# Each CPU keeps up to this much of each size to itself, which /proc adds up and the daemon cannot.
UNCOUNTED_BYTES = max(32, 2 * os.cpu_count()) * 4096 * os.cpu_count()


class Pages:
    """Drives tests/programs/memory/pages.c."""

    def __init__(self, spawn, programs, *actions, uid=None):
        self.process = spawn([programs("memory/pages.c")], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True,
                             bufsize=1, **as_user(uid))
        self.pid = self.process.pid
        self.do("start", *actions)

    def do(self, *actions):
        for action in actions:
            print(action, file=self.process.stdin)
            answer = int(self.process.stdout.readline())
        return answer


def status_bytes(pid, key):
    return int(re.search(rf"^{key}:\s+(\d+) kB", Path(f"/proc/{pid}/status").read_text(), re.M)[1]) * 1024


def look(daemon, pid, *options, **settings):
    return assert_parts_add_up(daemon.json("memory", "--json", "--pid", pid, *options, **settings))


@pytest.fixture(scope="module")
def daemon(root, binaries, public):
    with Daemon(binaries, public, "--history", "no", "--memory-stacks", "yes") as running:
        yield running


@pytest.fixture
def pages(spawn, programs):
    """Each is a file of its own, as all processes of a program share its allowance of stacks."""
    def start(*actions, uid=None):
        def copy(source):
            return shutil.copy(programs(source), programs.folder / f"pages-{time.monotonic_ns()}")
        return Pages(spawn, copy, *actions, uid=uid)

    return start


def test_sizes_and_stacks_of_an_idle_process(daemon, pages, scratch):
    program = pages("first 128", "read 64", "shared 16", uid=ALICE)
    found = look(daemon, program.pid, uid=ALICE)
    (process,) = found["processes"]

    for ours, theirs in (("anon_bytes", "RssAnon"), ("file_bytes", "RssFile"), ("shmem_bytes", "RssShmem")):
        assert abs(process[ours] - status_bytes(program.pid, theirs)) <= UNCOUNTED_BYTES
    assert process["growth_bytes"] == process["rss_bytes"]
    assert_touched(found, "touch_first", 128)
    assert_touched(found, "touch_in_kernel", 64)
    assert touched(found, "touch_shared") == 0

    text = daemon.run("memory", "--pid", program.pid).stdout
    assert re.search(r"first touched: .*\n +touch_first\n", text) and "cpuprof heap" in text

    report = daemon.json("report", "--json", "--event", "memory", "--pid", program.pid, "--sort", "sym")
    assert report["rows"][0]["sym"] == "touch_first"

    for command in ("dump", "memory"):
        daemon.run(command, "-o", scratch / "saved.cpuprof", "--pid", program.pid)
        saved = look(daemon, program.pid, "-i", scratch / "saved.cpuprof")
        assert saved["processes"] == found["processes"]
        assert touched(saved, "touch_first") == touched(found, "touch_first")
        if command == "dump":
            assert daemon.json("dump", "-i", scratch / "saved.cpuprof")["event"] == "cpu-clock"

    with daemon.connect(BOB) as connection:
        connection.call("memory")
        assert b"pages-" not in connection.received and b"touch_first" not in connection.received


def test_other_commands_and_formats(daemon, pages, scratch):
    program = pages("first 32", "read 32", uid=ALICE)
    only = ("--pid", program.pid)
    before, after = scratch / "before.cpuprof", scratch / "after.cpuprof"
    daemon.run("memory", "-o", before, *only)
    program.do("second 128")
    daemon.run("memory", "-o", after, *only)

    culprit = daemon.json("diff", "--json", before, after)["culprit"]
    found = look(daemon, program.pid, "-i", after)
    assert (culprit["symbol"], culprit["delta"]) == ("touch_second", touched(found, "touch_second"))
    assert re.search(r" 0 B +[\d.]+ MiB +\+[\d.]+ MiB +new +touch_second", daemon.run("diff", before, after).stdout)

    def written(name):
        daemon.run("memory", "-i", after, "-o", scratch / name)
        return (scratch / name).read_bytes()

    assert f";touch_second {touched(found, 'touch_second')}\n" in written("stacks.folded").decode()
    assert re.search(rb"<title>touch_second \([\d.]+ MiB", written("flame.svg"))
    assert b"inuse_space" in gzip.decompress(written("stacks.pb.gz"))
    assert f",{found['processes'][0]['anon_bytes']},".encode() in written("processes.csv")
    assert "no single samples" in daemon.run("script", "-e", "memory", *only, status=1).stderr
    assert "picks no format" in daemon.run("memory", "-i", after, "-o", scratch / "sizes.xyz").stderr
    assert "--every applies to" in daemon.run("memory", "--every", "1s", "--svg", status=2).stderr

    found = daemon.json("memory", "--json", "--sym", "touch_second", *only)
    assert found["processes"] == [] and touched(found) == culprit["delta"]

    # The C library's read() has touched pages for its caller.
    assert re.search(r"first touched: .*\n +touch_in_kernel\n", daemon.run("memory", *only).stdout)
    assert re.search(r"read\w*\n +touch_in_kernel\n", daemon.run("memory", "--unfold", *only).stdout)


def test_a_unit_sums_its_processes_beside_their_one_limit(binaries, scratch):
    profile, saved = Synthetic([0], detail=()), scratch / "units.cpuprof"
    for pid, unit, mib, limit_mib in (10, "web", 30, 128), (11, "web", 40, 128), (12, "db", 50, 0):
        thread = profile.row("threads", process=profile.process("app", pid, 1, 0, f"{unit}.service"), tid=pid)
        for event, size in ("rss-anon", mib * MIB), ("memory-limit", limit_mib * MIB):
            profile.entries["samples"].append({
                "time_ns": START * SECOND, "event": profile.row("events", name=event, unit="bytes", is_gauge=1),
                "thread": thread, "count": 1, "value": size, "max_value": size})
    profile.save(saved)

    units = json.loads(binaries.run("memory", "--json", "-i", saved).stdout)["units"]
    assert [(unit["unit"], unit["processes"], unit["rss_bytes"], unit["limit_bytes"]) for unit in units] == [
        ("web.service", 2, 70 * MIB, 128 * MIB), ("db.service", 1, 50 * MIB, None)]
    assert re.search(r"70\.0 MiB .* 128\.0 MiB  web.service\n.* none  db.service",
                     binaries.run("memory", "-i", saved).stdout)


def test_the_viewer_leads_from_a_process_to_its_stacks(daemon, pages):
    others = pages("second 16", uid=BOB)
    program = pages("first 64", uid=ALICE)
    with Terminal([daemon.binaries.client, "--socket", daemon.socket, "--timeout", 60, "top", "--view", "memory",
                   "--delay", 0.2], width=140, uid=ALICE) as screen:
        screen.wait(rf"^ *6\d\.\d MiB +\+6\d\.\d MiB .* {program.pid} pages", absent=f" {others.pid} pages")
        screen.press("Enter")
        screen.wait(r"MiB .* touch_first ← act ← main")
        program.do("unmap", "second 64")
        screen.wait(r"MiB .* touch_second ← act", absent="touch_first")


def test_huge_pages_weigh_their_size(daemon, pages):
    """Where the kernel gives none, these are ordinary pages. tests/vm makes sure of them."""
    program = pages("huge 128")
    assert_touched(look(daemon, program.pid), "touch_huge", 128)
    program.do("halve")
    assert_touched(look(daemon, program.pid), "touch_huge", 64)


def test_unmapped_and_exited_memory_leaves(daemon, pages):
    program = pages("first 32", "second 128", "halve")
    assert_touched(look(daemon, program.pid), "touch_second", 64)

    program.do("unmap", "churn 64")
    found = look(daemon, program.pid)
    assert touched(found, "touch_second") == touched(found, "touch_scratch") == 0
    assert_touched(found, "touch_first", 32)

    program.process.kill()
    program.process.wait()
    found = daemon.json("memory", "--json", "--pid", program.pid)
    assert found["processes"] == found["stacks"] == []


def test_a_fork_counts_nothing_twice(daemon, pages):
    parent = pages("first 64", "second 64")
    child = parent.do("fork")
    assert touched(look(daemon, child), "touch_") == 0  # it has copied a few pages of its own
    assert_touched(look(daemon, parent.pid), "touch_second", 64)

    # The pages that were copied live on in the child.
    parent.do("again")
    found = look(daemon, parent.pid)
    assert_touched(found, "touch_first", 64)
    assert_touched(found, "touch_again", 64)
    assert touched(found, "touch_second") <= 6 * (128 / 2) ** 0.5 * MIB


def test_growth_follows_the_range_and_the_steps(daemon, pages):
    def is_kept():
        """A reading that is not the last is one that was kept."""
        steps = look(daemon, program.pid, "--every", "1s")["intervals"]
        sizes = [step["processes"][0]["anon_bytes"] for step in steps]
        return next((step["end"] for step, size in zip(steps[:-1], sizes) if size == sizes[-1]), None)

    program = pages("dumpable 0", "first 32", uid=ALICE)
    since = wait_until(is_kept, "a reading")
    program.do("unmap", "second 8", "dumpable 1")

    # Until now it was root's.
    found = look(daemon, program.pid, uid=ALICE)
    assert found["processes"][0]["growth_bytes"] == found["processes"][0]["rss_bytes"]
    assert touched(found, "touch_second") == 0

    (process,) = look(daemon, program.pid, "--since", f"@{since + 0.0001:.6f}")["processes"]
    assert abs(process["growth_bytes"] + 24 * MIB) <= 3 * UNCOUNTED_BYTES
    assert touched(look(daemon, program.pid, "--until", f"@{since - 0.0001:.6f}"), "touch_first") > 0

    found = look(daemon, program.pid, "--every", "1s")
    steps = [step["processes"][0] for step in found["intervals"]]
    assert sum(step["growth_bytes"] for step in steps) == steps[-1]["rss_bytes"] == found["processes"][0]["rss_bytes"]


def test_history_outlives_the_daemon(start_daemon, pages):
    old = pages("second 16", uid=ALICE)
    since = f"@{time.time():.6f}"
    daemon = start_daemon("--memory-stacks", "yes")
    found = look(daemon, old.pid)
    assert touched(found) == found["processes"][0]["growth_bytes"] == 0

    new = pages("first 64", uid=ALICE)
    before = look(daemon, new.pid)
    daemon.stop()
    until = f"@{time.time():.6f}"
    new.do("unmap")
    daemon.argv[daemon.argv.index("yes")] = "no"
    daemon.start()

    after = look(daemon, new.pid, "--since", since, "--until", until, uid=ALICE)
    assert after["processes"] == before["processes"]
    assert touched(after, "touch_first") == touched(before, "touch_first") > 0
    assert daemon.json("memory", "--json", "--since", since, "--until", until, uid=BOB)["processes"] == []

    # Both runs of the daemon tell of one process.
    (process,) = daemon.json("memory", "--json", "--since", since, "--pid", new.pid)["processes"]
    assert process["growth_bytes"] == before["processes"][0]["growth_bytes"] > 0

    new.do("first 16")
    found = daemon.json("memory", "--json", "--pid", new.pid)
    assert found["stacks"] == [] and "no-memory-stacks" in [warning["code"] for warning in found["warnings"]]
    assert found["processes"][0]["anon_bytes"] >= 16 * MIB - UNCOUNTED_BYTES


def test_a_reload_turns_stacks_on_and_off(start_daemon, pages):
    daemon = start_daemon(config="memory-stacks = no")
    for wanted in ("yes", "no", "yes"):
        daemon.config.write_text(f"memory-stacks = {wanted}")
        daemon.call("reload")
        assert_touched(daemon.json("memory", "--json", "--pid", pages("first 64").pid), "touch_first",
                       64 if wanted == "yes" else 0)


def test_a_daemon_on_demand_has_sizes(start_daemon, pages):
    program = pages("first 16")
    (process,) = start_daemon("--on-demand").json("memory", "--json", "--pid", program.pid)["processes"]
    assert abs(process["anon_bytes"] - status_bytes(program.pid, "RssAnon")) <= UNCOUNTED_BYTES


@pytest.mark.matrix
def test_more_pages_than_the_small_map_holds(daemon, pages):
    program = pages("huge 2560", "second 128")
    found = look(daemon, program.pid)
    assert touched(found, "touch_huge") == pytest.approx(2560 * MIB, rel=0.1)
    assert touched(found, "touch_second") > 0
    program.do("unmap", "first 8")
    assert touched(look(daemon, program.pid), "touch_second") == 0


@pytest.mark.matrix
def test_a_storm_of_faults_is_thinned_without_bias(daemon, pages):
    program = pages("first 256", "churn 2048", "second 1024")
    found = look(daemon, program.pid)
    for function, mib in ("touch_first", 256), ("touch_second", 1024):
        (stack,) = [stack for stack in found["stacks"] if function in stack["user_syms"]]
        assert abs(stack["bytes"] - mib * MIB) <= 3 * stack["error_bytes"] < mib * MIB
    assert stack["error_bytes"] > 2 * (stack["bytes"] * MIB / 2) ** 0.5


@pytest.mark.parametrize("language", ("c", "python", "go", "java"))
def test_stacks_come_to_the_anonymous_size(language, daemon, programs, spawn, scratch):
    if language == "go":
        tool("go", "build", "-o", scratch / "hold", SOURCES / "hold.go",
             env={"GOCACHE": str(scratch.parent / "go-cache"), **os.environ})
    elif language == "java":
        tool(runtimes.find("java", tool="javac"), "-J-XX:TieredStopAtLevel=1", "-d", scratch, SOURCES / "Hold.java")
    argv, request, function = {
        "c": lambda: ([programs("memory/pages.c")], b"first 384\n", "touch_first"),
        "python": lambda: (["/usr/bin/python3", SOURCES / "hold.py"], b"\n", "fill_cache"),
        "go": lambda: ([scratch / "hold"], b"\n", "main.fillCache"),
        "java": lambda: ([runtimes.find("java"), "-Xms1g", "-Xmn600m", "-XX:-UsePerfData", "-cp", scratch, "Hold"],
                         b"\n", "Hold.fillCache"),
    }[language]()
    program = spawn(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
    program.stdin.write(request)
    program.stdout.readline()

    found = look(daemon, program.pid)
    assert touched(found) == pytest.approx(status_bytes(program.pid, "RssAnon"), rel=0.2)
    assert touched(found, function) >= 128 * MIB, found["stacks"][:3]
