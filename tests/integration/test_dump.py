"""dump's formats, selection, warnings and files: exactly on made-up profiles, and then on a real daemon."""

import json
import os
import re
import resource
import signal
import subprocess

import pytest

from harness import run_to_end, wait_until
from synthetic import START, Synthetic, shop

HOSTILE = b'a;b "\\\n\x1b[2J\xff\xc2\x9b\xe2\x80\xae'


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    return shop().save(tmp_path_factory.mktemp("dump") / "shop.cpuprof")


@pytest.fixture
def dump(binaries, saved):
    return lambda *args, file=saved: json.loads(binaries.run("dump", "-i", file, *args).stdout)


def codes(found):
    return [warning["code"] for warning in found["warnings"]]


def jq(recipe, text):
    return json.loads(subprocess.run(["jq", recipe], input=text, text=True, capture_output=True, check=True).stdout)


def test_json(dump):
    found = dump("--json")
    assert (found["version"], found["host"], found["event"], found["frequency"]) == (1, "db1", "cpu-clock", 100)
    assert found["window"] == {"start": START, "end": START + 10, "seconds": 10, "covered_seconds": 10,
                               "resolution_seconds": 0}
    assert found["samples"] == {"total": 2000, "user": 950, "kernel": 50, "idle": 1000, "hidden": 0, "lost": 0,
                                "incomplete": 100}
    assert found["cpus"] == [{"cpu": 0, "user": 650, "kernel": 50, "idle": 0, "hidden": 0},
                             {"cpu": 1, "user": 300, "kernel": 0, "idle": 1000, "hidden": 0}]
    assert found["processes"][1].items() >= {
        "pid": 200, "ppid": 1, "uid": 61001, "process": "postgres", "cmdline": "postgres -x", "container": "",
        "unit": "postgresql.service", "kernel_thread": False, "user": 300, "kernel": 0, "cores": 0.3}.items()
    assert [(t["tid"], t["comm"], t["user"], t["kernel"], t["cores"]) for t in found["threads"]] == [
        (100, "app", 550, 50, 0.6), (200, "postgres", 300, 0, 0.3), (101, "loader", 100, 0, 0.1)]
    assert found["symbols"][2] == {"symbol": "walk", "qualified": "walk", "module": "app", "in_kernel": False,
                                   "self": 150, "total": 150}
    assert found["symbols"][4] == {"symbol": "vfs_read", "qualified": "vfs_read", "module": "[kernel]",
                                   "in_kernel": True, "self": 50, "total": 50}
    assert found["stacks"][-1] == {"pid": 100, "tid": 100, "comm": "app", "count": 50, "complete": True,
                                   "kernel_syms": ["vfs_read", "do_syscall_64"], "user_syms": ["read", "serve", "main"],
                                   "user_qualified": ["read", "serve", "main"]}
    assert [stack["reason"] for stack in found["stacks"] if not stack["complete"]] == ["stack-too-large"]
    assert (found["system"]["load"], found["system"]["pressure_percent"]["io"]) == (3, 25)


@pytest.mark.parametrize("selection, total", [
    ("-p 100", 700), ("-p 100,200", 1000), ("--pid 100 --pid 200", 1000), ("--tid 101", 100), ("--tree 1", 1000),
    ("--process app", 700), ("--comm app", 600), ("--comm app --comm loader", 700), ("--comm app -p 200", 0),
    ("--comm load", 0), ("--user root", 700), ("--user 61001", 300), ("--unit postgresql", 300), ("--unit post*", 300),
    ("--cgroup /system.slice", 300), ("--cgroup /sys/fs/cgroup/system.slice/", 300), ("--cpu 1-3,8", 1300),
    ("--dso [kernel]", 50), ("--sym ser*", 450), ("--kernel-only", 50), ("--user-only", 950),
    ("--event cycles,cpu-clock", 2000), ("--event cycles", 0), ("--last 2s", 300),
    (f"--since @{START + 2} --until @{START + 8}", 300),
])
def test_selection(dump, selection, total):
    found = dump(*selection.split())
    assert found["samples"]["total"] == total and ("no-match" in codes(found)) == (total == 0)


def test_a_range_is_widened_to_whole_spans_and_says_so(dump):
    window = dump("--since", f"@{START + 1}.5", "--until", f"@{START + 2}.5")["window"]
    assert (window["start"], window["end"], window["resolution_seconds"]) == (START + 1, START + 3, 1)


def test_a_reversed_range_says_what_is_held(binaries, saved):
    result = binaries.run("dump", "-i", saved, "--since", f"@{START + 5}", "--until", f"@{START}", status=2,
                          env={**os.environ, "TZ": "UTC"})
    assert "holds 2026-03-01 10:00:00 to 2026-03-01 10:00:10" in result.stderr


@pytest.mark.parametrize("profile, selection, code", [
    (shop(), ["--comm", "none"], "no-match"),
    (shop(), ["--last", "1m"], "gap"),
    (shop(), ["--since", f"@{START + 100}"], "gap"),
    (Synthetic([0, 5]).add(1, ["main"]), [], "gap"),
    (Synthetic(lost_buffer=2).add(1, ["main"]), [], "lost"),
])
@pytest.mark.parametrize("command", ["dump", "report", "script"])
def test_missing_data_warns_and_fails_when_strict(binaries, tmp_path, command, profile, selection, code):
    argv = [command, "-i", profile.save(tmp_path / "f"), *selection]
    assert f"warning: {code}: " in binaries.run(*argv).stderr
    assert f"warning: {code}: " in binaries.run(*argv, "--strict", status=1).stderr


def test_losses_by_cause(dump, tmp_path):
    found = dump(file=Synthetic(lost_buffer=2, lost_resolver=1).add(1, ["main"]).save(tmp_path / "f"))
    assert (found["samples"]["lost"], found["losses"]["buffer"], found["losses"]["resolver"]) == (30, 20, 10)


def test_unnamed_frames_and_cut_stacks_are_listed_by_share(dump, tmp_path):
    profile = shop().add(250, ["main", "libz.so!libz.so+0x10", "libz.so!libz.so+0x20"])
    warnings = dump("--strict", file=profile.save(tmp_path / "f"))["warnings"]
    assert [(w["code"], w["percent"]) for w in warnings] == [
        ("no-symbols", 20), ("stack-too-large", 8), ("no-symbols", 8)]
    assert "/bin/libz.so" in warnings[0]["message"] and warnings[0]["fix"]


def test_folded(binaries, saved):
    assert binaries.run("dump", "--folded", "-i", saved, "--comm", "app").stdout == (
        "app;main;serve;parse 400\napp;main;walk;walk;walk 150\napp;main;serve;read;do_syscall_64;vfs_read 50\n")


def test_one_of_several_events_is_shown_and_bytes_weigh_it(binaries, dump, tmp_path):
    file = shop().add(3, ["grow"], event="page-faults").save(tmp_path / "f")
    assert dump(file=file)["samples"]["total"] == 2000 and "more-events" in codes(dump(file=file))
    assert binaries.run("dump", "--folded", "-i", file, "-e", "page-faults").stdout == "app;grow 12288\n"


def test_the_jq_recipes(binaries, saved):
    events = binaries.run("dump", "--events", "-i", saved).stdout
    assert jq(".[0]", events).items() >= {"time": START + 1, "cpu": 0, "pid": 100, "tid": 100, "comm": "app",
                                          "kernel_syms": [], "user_syms": ["parse", "serve", "main"]}.items()
    assert jq("[.[].comm] | unique", events) == ["app", "loader", "postgres"]
    hottest = jq("[.[].kernel_syms[]] | group_by(.) | map({sym: .[0], count: length}) | sort_by(-.count) | .[0:10]",
                 events)
    assert hottest == [{"sym": "do_syscall_64", "count": 50}, {"sym": "vfs_read", "count": 50}]


@pytest.mark.parametrize("command", ["dump --json", "dump --events", "dump --folded", "script", "report -g",
                                     "report --json", "report --every 1s", "report --callers leaf"])
def test_no_name_breaks_a_format_or_steers_the_terminal(binaries, tmp_path, command):
    file = Synthetic().add(3, [HOSTILE, "leaf"], comm=HOSTILE, process=HOSTILE.decode("latin-1")).save(tmp_path / "f")
    output = binaries.run(*command.split(), "-i", file, text=False).stdout.decode()
    assert not re.search("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202e]", output) and "[2J" in output
    if command == "dump --json":
        assert json.loads(output)["threads"][0]["comm"] == HOSTILE.decode(errors="replace")
    if command == "dump --folded":
        assert re.fullmatch(r"[^;\n]+;[^;\n]+;leaf 3\n", output)


@pytest.mark.parametrize("command", ["dump --json", "dump --events", "dump --folded", "script", "report"])
def test_a_reader_that_leaves_ends_it_quietly(binaries, saved, command):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as pipe:
        assert binaries.run(*command.split(), "-i", saved, capture_output=False, stdout=pipe,
                            stderr=subprocess.PIPE).stderr == ""


def test_a_full_disk_is_an_error(binaries, saved):
    with open("/dev/full", "wb") as full:
        result = binaries.run("dump", "-i", saved, capture_output=False, stdout=full, stderr=subprocess.PIPE, status=1)
    assert "No space left" in result.stderr and result.stderr.count("\n") == 1


@pytest.mark.parametrize("name, start", [("a.json", b"{"), ("a.events.json", b"["), ("a.folded", b"app;"),
                                         ("a.cpuprof", b"CPUPROF"), ("a", b"{")])
def test_the_extension_picks_the_format(binaries, saved, tmp_path, name, start):
    binaries.run("dump", "-i", saved, "-o", tmp_path / name)
    assert (tmp_path / name).read_bytes().startswith(start) and os.listdir(tmp_path) == [name]


def test_a_failed_write_leaves_the_old_file(binaries, saved, tmp_path):
    (tmp_path / "f").write_text("old")
    result = binaries.run("dump", "--events", "-i", saved, "-o", tmp_path / "f", status=1,
                          preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000)))
    assert "File too large" in result.stderr
    assert (tmp_path / "f").read_text() == "old" and os.listdir(tmp_path) == ["f"]


def test_replacing_keeps_the_mode_and_follows_a_link(binaries, saved, tmp_path):
    (tmp_path / "f").touch(0o600)
    (tmp_path / "link").symlink_to("f")
    binaries.run("dump", "-i", saved, "-o", tmp_path / "link")
    assert (tmp_path / "link").is_symlink() and (tmp_path / "f").stat().st_mode & 0o777 == 0o600
    assert json.loads((tmp_path / "f").read_text())["host"] == "db1"


def test_live_formats_agree(daemon, programs, scratch):
    name = b'x;"\n\x1b\xff'
    selection = ["--pid", run_to_end([programs("spin.c"), 0.3, os.fsdecode(name)])]
    daemon.run("dump", "-o", scratch / "live.cpuprof", *selection)
    found = daemon.dump(*selection)
    total = found["samples"]["total"]

    assert total > 50 and found["threads"][0]["comm"] == name.decode(errors="replace")
    assert found["stacks"][0]["user_syms"][:3] == ["spin_inner", "spin_outer", "main"]
    for source in (selection, ["-i", scratch / "live.cpuprof"]):
        times = [event["time"] for event in daemon.json("dump", "--events", *source)]
        folded = daemon.run("dump", "--folded", *source).stdout.splitlines()
        assert len(times) == total and times == sorted(times)
        assert sum(int(line.rsplit(" ", 1)[1]) for line in folded) == total
        assert daemon.run("script", *source).stdout.count("\n\n") == total
        assert sum(row["samples"] for row in daemon.json("report", "--json", "--every", "1s", *source)["rows"]) == total


def test_more_than_the_daemon_holds_is_a_gap(daemon):
    assert re.search("gap: .*the daemon holds", daemon.run("dump", "--last", "1h", "--strict", status=1).stderr)


def test_watch_replaces_the_file_and_outlasts_a_restart(start_daemon, binaries, spawn, scratch):
    daemon, file = start_daemon("--history", "no"), scratch / "now.json"
    watcher = spawn([binaries.client, "--socket", daemon.socket, "dump", "--watch", "--delay", "0.05", "-o", file])

    def window():
        return json.loads(file.read_text())["window"]

    wait_until(file.exists, "the first dump")
    first = window()
    wait_until(lambda: window()["end"] > first["end"], "a second dump")
    daemon.stop()
    daemon.start()
    wait_until(lambda: window()["start"] > first["end"], "a dump from the new daemon")
    watcher.send_signal(signal.SIGINT)
    assert watcher.wait() == 0 and os.listdir(scratch) == ["now.json"]
